# shellcheck shell=bash
# `./dev fuzz`: the libFuzzer targets of tests/fuzz, under ASan and UBSan.

# fuzz SECONDS TARGET...
fuzz() {
  local seconds=$1 target corpus
  shift
  # Another compiler needs a Bazel server of its own.
  local -x MUSTER_CC=/usr/bin/clang MUSTER_OUTPUT_ROOT=$CACHE/bazel-fuzz
  for target; do bazel build --config=fuzz "//tests/fuzz:${target}_fuzzer"; done
  bazel shutdown
  for target; do
    corpus=$CACHE/fuzz/$target
    mkdir -p "$corpus"
    ".bazel/fuzz-bin/tests/fuzz/${target}_fuzzer" -max_total_time="$seconds" -timeout=10 \
      -print_final_stats=1 -verbosity=0 -print_funcs=0 -artifact_prefix="$corpus-" "$corpus"
    echo "$target: nothing found in $seconds s"
  done
}

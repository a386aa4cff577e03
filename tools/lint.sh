# shellcheck shell=bash
# The linters behind `./dev lint`.

LINT=$ENVS/lint/bin
# Bazel 7 has the C++ and shell rules built in, and Debian's rules_cc cannot stand in.
BUILDIFIER_WARNINGS=-warnings=-native-cc-binary,-native-cc-import,-native-cc-info,-native-cc-library,-native-cc-test,-native-sh-test

# sources PATTERN...: the files that git tracks or would.
sources() {
  git ls-files --cached --others --exclude-standard -- "$@" | sort -u | while read -r file; do
    if [[ -f $file ]]; then echo "$file"; fi
  done
}

find_sources() {
  mapfile -t CPP < <(sources '*.c' '*.cc' '*.h' '*.js')
  mapfile -t STARLARK < <(sources '*BUILD' '*WORKSPACE' '*.bzl')
  mapfile -t PYTHON < <(sources '*.py')
  mapfile -t SHELL_SCRIPTS < <(sources '*.sh' dev .ci/run)
  export RUFF_CACHE_DIR=$CACHE/ruff MYPY_CACHE_DIR=$CACHE/mypy
}

format_sources() {
  find_sources
  clang-format -i "${CPP[@]}"
  "$LINT/buildifier" -lint=fix "$BUILDIFIER_WARNINGS" "${STARLARK[@]}"
  "$LINT/buf" format --write
  "$LINT/ruff" check --quiet --select I --fix "${PYTHON[@]}"
  "$LINT/ruff" format --quiet "${PYTHON[@]}"
}

# Runs every linter, also after one has failed.
check_sources() {
  local failed=()
  check() {
    echo "== $1"
    "${@:2}" || failed+=("$1")
  }
  find_sources
  check clang-format clang-format --dry-run --Werror "${CPP[@]}"
  check buildifier "$LINT/buildifier" -mode=check -lint=warn "$BUILDIFIER_WARNINGS" "${STARLARK[@]}"
  check "buf lint" "$LINT/buf" lint
  check "buf format" "$LINT/buf" format --diff --exit-code
  check "ruff check" "$LINT/ruff" check --quiet "${PYTHON[@]}"
  check "ruff format" "$LINT/ruff" format --quiet --diff "${PYTHON[@]}"
  check mypy "$LINT/mypy" --no-error-summary bench client/python examples tools
  check shellcheck "$LINT/shellcheck" --external-sources "${SHELL_SCRIPTS[@]}"
  # The two packages that are left out have no C++, and would make Bazel install PyTorch.
  check clang-tidy bazel build --keep_going --noshow_progress --show_result=0 \
    --aspects_parameters="clang_tidy=$ENVS/clang-tidy/bin/clang-tidy" \
    --aspects=//tools:clang_tidy.bzl%clang_tidy --output_groups=clang_tidy \
    -- //... //bench/programs:mpi -//tests/python/... -//tools/...
  if ((${#failed[@]})); then
    echo "lint failed: ${failed[*]}" >&2
    return 1
  fi
  echo "lint is clean"
}

#!/usr/bin/env bash
# What `./dev demo` shows.
#
#   demo.sh MUSTER FOLDER_OF_EXAMPLES
set -euo pipefail
muster=$1
examples=$2

# As a rank: train, and once all have, show the ledger before it goes with the
# private coordinator.
if [[ ${3:-} == --as-rank ]]; then
  "$examples/train"
  "$muster" store barrier trained "$WORLD_SIZE"
  if ((RANK == 0)); then
    printf '\n== The ledger: muster works demo --summary\n'
    "$muster" works demo --summary
  fi
  exit
fi

unset MUSTER_WORKER
printf '\n== Training on Fashion-MNIST: 4 ranks on 2 workers\n'
"$muster" run -n 4 --workers 2 --job demo -- "$0" "$muster" "$examples" --as-rank
printf '\n== Now rank 2 calls the wrong collective\n'
"$muster" run -n 4 --workers 2 -- "$examples/mistake"

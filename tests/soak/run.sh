#!/usr/bin/env bash
# Runs the soak in namespaces of its own, so that it needs no privileges, cannot touch the machine's
# network, and leaves no process behind.
PATH=$PATH:/usr/sbin exec unshare --map-root-user --net --mount --pid --fork --kill-child \
  --mount-proc /usr/bin/python3 -B "$(dirname "${BASH_SOURCE[0]}")/soak.py" "$@"

#!/usr/bin/env bash
# In namespaces of its own, it needs no privileges and cannot touch the machine's network.
PATH=$PATH:/usr/sbin exec unshare --map-root-user --net --mount --pid --fork --kill-child \
  --mount-proc tests/replicas/failover

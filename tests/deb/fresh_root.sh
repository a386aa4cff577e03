#!/usr/bin/env bash
# Installs the package in a new Debian 12 root, from this machine's package sources, and uses it.
set -euo pipefail
as_root=()
((EUID == 0)) || as_root=(sudo)
mapfile -t sources < <(grep -ls debian-archive-keyring /etc/apt/sources.list.d/*.sources ||
  echo /etc/apt/sources.list)

# The package comes before the compiler, so that it must bring all that it needs.
# shellcheck disable=SC2016
"${as_root[@]}" mmdebstrap --quiet --variant=apt --format=null \
  --customize-hook="upload $1 /tmp/muster.deb" \
  --chrooted-customize-hook='apt-get install -qq --no-install-recommends /tmp/muster.deb >/dev/null' \
  --chrooted-customize-hook='useradd --create-home user' \
  --chrooted-customize-hook='runuser -u user -- muster run -n 2 -- muster store add count 1' \
  --chrooted-customize-hook='apt-get install -qq --no-install-recommends g++ pkgconf systemd >/dev/null' \
  --chrooted-customize-hook='systemd-analyze verify /lib/systemd/system/muster-*.service' \
  --customize-hook='copy-in examples/hello.cc examples/hello_c.c tests/deb/use.sh /home/user' \
  --chrooted-customize-hook='cd /home/user && runuser -u user -- ./use.sh' \
  --chrooted-customize-hook='apt-get purge -qq muster >/dev/null' \
  bookworm /dev/null "${sources[@]}"
echo "the package works in a fresh Debian 12"

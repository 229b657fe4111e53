#!/bin/sh
# Gets the programs that `make test-targets` runs, besides those of `make test`.
set -eu

if [ "$(id -u)" != 0 ] || [ "$(uname -m)" != x86_64 ] || ! command -v apt-get >/dev/null; then
    echo "These checks need root, on Debian or Ubuntu for x86-64." >&2
    exit 1
fi
if ! command -v micromamba >/dev/null; then
    echo "These checks get their Pythons with micromamba. Install it, and run this again." >&2
    exit 1
fi

PATH="$PATH:/usr/sbin"
missing=""
for pair in qemu-aarch64-static:qemu-user-static buildah:buildah debootstrap:debootstrap; do
    command -v "${pair%%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ]; then
    apt-get update -qq
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
fi

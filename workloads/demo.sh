#!/bin/bash
# Mounts a scratch directory, uses a plain and an encrypted file, and prints the statistics.
# Then runs a short experiment, whose report it leaves in the build directory.
# usage: demo.sh BUILD_DIRECTORY [BENCH_OPTION...]
set -euo pipefail

build=$(realpath "$1")
shift
(($#)) || set -- --runs 8 --duration 0.5
scratch=$(mktemp -d)
export XDG_DATA_HOME=$scratch/home PATH=$build:$PATH

clean_up() {
    cd /
    if mountpoint -q "$scratch/mnt"; then
        fusermount3 -u -z "$scratch/mnt"
    fi
    rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

show() {
    printf '\n$ %s\n' "$1"
    eval "$1"
}

cd "$scratch"
mkdir data mnt
show 'mount.measfs data mnt -o cache=none'
show 'mkdir mnt/secret && setfattr -n user.measfs.encrypt -v 1 mnt/secret'
show 'yes "attack at dawn" | head -c 64M | tee mnt/plain > mnt/secret/file || true'
show 'cmp mnt/plain mnt/secret/file && head -qn1 mnt/plain mnt/secret/file'
show 'grep -c attack data/plain data/secret/file'
show 'measfs status -r mnt'
show 'head -n 64 mnt/.measfs/stats'
show 'fusermount3 -u mnt'

rm -rf "$build/demo"
show "measfs bench hdd-vs-nvme$(printf ' %q' "$@" --out "$build/demo")"

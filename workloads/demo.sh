#!/bin/bash
# Mounts a scratch directory, uses a plain and an encrypted file, and prints the statistics.
# Then ranks the schemes that this machine has, and measures a modelled hard disk and NVMe drive.
# The report of that last experiment stays in the build directory.
# usage: demo.sh BUILD_DIRECTORY [BENCH_OPTION...]
set -euo pipefail

build=$(realpath "$1")
shift
(($#)) || set -- --workload seq-read,seq-write --runs 6 --duration 1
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
show 'echo "attack at dawn" | tee mnt/plain > mnt/secret/file'
show 'cat mnt/plain mnt/secret/file'
show 'grep -c attack data/plain data/secret/file'
show 'measfs status -r mnt'
show 'dd if=/dev/zero of=mnt/secret/large bs=1M count=128 status=none'
show 'echo reset > mnt/.measfs/control'
show 'dd if=mnt/secret/large of=/dev/null bs=1M status=none'
show 'cat mnt/.measfs/stats'
show 'fusermount3 -u mnt'

rm -rf data "$build/demo"
show 'measfs cost . --with all --workload seq-write,rand-read --threads 1 --seconds 8'
printf '\n$ measfs bench hdd-vs-nvme %s\n' "$* --out $build/demo"
measfs bench hdd-vs-nvme "$@" --out "$build/demo"

#!/busybox sh
# The first process of a guest. It puts the host's files under a layer in memory, runs the command
# there and ends the machine. guest.py writes /settings.
# shellcheck shell=dash disable=SC1091,SC2154
set -e
. /settings
/busybox mkdir /bin /host /layer /merged
/busybox --install /bin
for module in $boot_modules; do
    modprobe "$module"
done

mount -t 9p -o ro,trans=virtio,msize=262144,cache=loose host /host
mount -t tmpfs layer /layer
mkdir -m 755 /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /merged
mount -t 9p -o trans=virtio results "/merged$results"

cd /merged
mkdir -p usr/lib/modules
mount --bind ".$kernel/lib/modules" usr/lib/modules
for each in proc:proc sysfs:sys tracefs:sys/kernel/tracing cgroup2:sys/fs/cgroup devtmpfs:dev \
    devpts:dev/pts tmpfs:dev/shm tmpfs:run; do
    mkdir -p "${each#*:}"
    mount -t "${each%:*}" "${each%:*}" "${each#*:}"
done
for link in fd:/proc/self/fd stdin:fd/0 stdout:fd/1 stderr:fd/2; do
    ln -s "${link#*:}" "dev/${link%:*}"
done
ip link set lo up

# shellcheck disable=SC2016
exec switch_root /merged /usr/bin/env HOME=/root TMPDIR=/run/tmp LANG=C.UTF-8 \
    PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin /bin/sh -c '
    modprobe --all fuse loop nvme ext4 xfs btrfs crc32c_generic quota_v2
    chmod 666 /dev/fuse
    until [ -e /dev/nvme0n1 ]; do sleep 0.1; done
    mkfs.ext4 -q -b 4096 /dev/nvme0n1 && mount --mkdir /dev/nvme0n1 "$TMPDIR" && chmod 1777 "$TMPDIR"
    (eval "$0") </dev/null 2>&1 | cat
    busybox poweroff -f' "$command"

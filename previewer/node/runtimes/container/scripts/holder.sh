# shellcheck shell=bash
# Holds a container's mounts and console, in namespaces that end with it. It follows mount.sh.
# Arguments: its disk, `on` or `off` for that disk's direct I/O, its cgroup, the first of its ids and
# their number, the text of its configuration, then crun's command line.

# With both ends kept open here, the guest outlasts the node, and the next one finds the console.
exec 202<>/proc/self/fd/2
disk=$1 direct_io=$2 cgroup=$3 first_id=$4 ids=$5 configuration=$6
shift 6
umask 022

# A root with little in it. bubblewrap cannot make it, because it would disable the guest's sudo.
# It is built over /dev/pts, which holds nothing that is needed meanwhile.
mount --no-mtab --types tmpfs --options mode=755 holder /dev/pts
cd /dev/pts || exit
mkdir -p usr dev proc sys tmp run
ln -s usr/{bin,sbin,lib,lib64} .
: >disk
mount --no-mtab --bind --options ro /usr usr
mount --no-mtab --bind /dev dev
mount --no-mtab --bind "$disk" disk
mount --no-mtab --types proc proc proc
mount --no-mtab --types sysfs sysfs sys
mount --no-mtab --bind "$cgroup" sys/fs/cgroup
pivot_root . .
umount --no-mtab --no-canonicalize --lazy .
cd /

mount_disk /disk "$direct_io"
# Docker's `init: true` fails on a `nodev` root. So the image's device files go, since the guest
# would own them and one is the host's console. The guest cannot make others.
[[ ! -d /run/root/dev ]] || find /run/root/dev -xdev -type b,c -delete
: >/run/userns
map_ids "$first_id" "$ids" /run/userns
stop_at_failed_write
printf %s "$configuration" >/run/config.json
# crun hands its standard streams to the guest's root, so none may be the host's /dev/null.
: | (
    echo 0 >/sys/fs/cgroup/cgroup.procs
    exec "$@" 202<&-
)
exit

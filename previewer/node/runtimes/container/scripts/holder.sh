# shellcheck shell=bash
# Holds a container's mounts and console, in namespaces that end with it.
# Arguments: its disk, `on` or `off` for that disk's direct I/O, its cgroup, the first of its ids and
# their number, the text of root.pl and of its configuration, then crun's command line.
set -e
# `kill -1` below must reach only this machine, so this is the first process of a pid namespace.
(($$ == 1))
# With both ends kept open here, the guest outlasts the node, and the next one finds the console.
exec 202<>/proc/self/fd/2
disk=$1 direct_io=$2 cgroup=$3 first_id=$4 ids=$5 root_pl=$6 configuration=$7
shift 7
umask 022

# A root with little in it. bubblewrap cannot make it, because it would disable the guest's sudo.
# It is built over /dev/pts, which holds nothing that is needed meanwhile.
mount --no-mtab --types tmpfs --options mode=755 holder /dev/pts
cd /dev/pts
mkdir -p usr dev proc sys tmp run/disk run/root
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

# Only `mount` makes a loop device that is sure to go when this is killed, so one is borrowed from it.
options=discard,noatime,noinit_itable,commit=1,errors=remount-ro,data_err=abort
mount --no-mtab --types ext4 --options "loop,$options" /disk /run/disk
device=$(findmnt --noheadings --output SOURCE /run/disk)
exec {borrowed}<"$device"
umount --no-mtab /run/disk
# Past the pool's cache, so that ext4 hears of each write that fails, and commits nothing after it.
{ losetup --sector-size 4096 "$device" && losetup --direct-io="$direct_io" "$device"; } || true
mount --no-mtab --types ext4 --options "$options" "$device" /run/disk
exec {borrowed}<&-
# Docker's `init: true` fails on a `nodev` root. So the image's device files go, since the guest
# would own them and one is the host's console. The guest cannot make others.
[[ ! -d /run/disk/dev ]] || find /run/disk/dev -xdev -type b,c -delete
: >/run/userns
perl -e "$root_pl" map_ids /run/disk /run/root /run/userns "$first_id" "$ids"
umount --no-mtab /run/disk

# The kernel drops such a write, so the guest ends as in a power cut, which its programs can survive.
{
    perl -e "$root_pl" keep_syncing /run/root || true
    echo "previewer: the machine was stopped, as a write to its disk failed" >&2
    kill -KILL -1
} &
printf %s "$configuration" >/run/config.json
# crun hands its standard streams to the guest's root, so none may be the host's /dev/null.
: | (
    echo 0 >/sys/fs/cgroup/cgroup.procs
    exec "$@" 202<&-
)
exit

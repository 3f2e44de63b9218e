# shellcheck shell=bash
# Holds a gVisor machine's mounts and pipes, in namespaces that end with it.
# Arguments: the numbers of the guest's input and output pipes, `on` or `off` for its disk's direct
# I/O, the program that maps the disk's ids and its two numbers or else three empty words, then
# runsc's command line.
set -e
# `kill -1` below must reach only this machine, so this is the first process of a pid namespace.
(($$ == 1))
# With both ends of each kept open here, the guest outlasts the node, and the next one finds them.
exec 200<>"/proc/self/fd/$1" 201<>"/proc/self/fd/$2" 202<>/proc/self/fd/2
for inherited in "$1" "$2"; do exec {inherited}<&-; done
direct_io=$3 map_ids=$4 first_id=$5 ids=$6
shift 6
mkdir /run/root
cp /machine/config.json /run/
# The pool is mounted noexec. A copy would cost each machine the program's size in memory.
: >/run/runsc
mount --no-mtab --bind --options ro,exec,nodev,nosuid /machine/runsc /run/runsc
# Only `mount` makes a loop device that is sure to go when this is killed, so one is borrowed from it.
options=discard,noatime,nodev,nosuid,noinit_itable,commit=1,errors=remount-ro,data_err=abort
mount --no-mtab --types ext4 --options "loop,$options" /machine/disk /run/root
device=$(findmnt --noheadings --output SOURCE /run/root)
exec {borrowed}<"$device"
umount --no-mtab /run/root
# Past the pool's cache, so that ext4 hears of each write that fails, and commits nothing after it.
# Where that is not safe, ext4 hears of the failure at the flush that precedes its commit.
{ losetup --sector-size 4096 "$device" && losetup --direct-io="$direct_io" "$device"; } || true
# The guest reaches these files only through system calls, so it cannot forge the file system.
mount --no-mtab --types ext4 --options "$options" "$device" /run/root
exec {borrowed}<&-
[[ -z $map_ids ]] || /usr/bin/python3 -ISc "$map_ids" /run/root "$first_id" "$ids"
# The kernel drops such a write, so the guest ends as in a power cut, which its programs can survive.
{
    while sync --file-system /run/root; do sleep 5; done
    echo "previewer: the machine was stopped, as a write to its disk failed" >&2
    kill -KILL -1
} &
"$@" </proc/self/fd/200 >/proc/self/fd/201 200<&- 201<&- 202<&-
exit

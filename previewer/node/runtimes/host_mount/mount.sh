# shellcheck shell=bash
# The start of every holder's script, with the functions that mount and watch the guest's disk.
# It takes the first argument, which is the text of mount.pl.
set -e
# `kill -1` below must reach only this machine, so this is the first process of a pid namespace.
(($$ == 1))
mount_pl=$1
shift
root=/run/root

# Arguments: the disk, `on` or `off` for its direct I/O, and any further mount options.
# The guest reaches these files only through system calls, so it cannot forge the file system.
mount_disk() {
    local disk=$1 direct_io=$2 device borrowed
    local options=discard,noatime,noinit_itable,commit=1,errors=remount-ro,data_err=abort${3:+,$3}
    mkdir "$root"
    # Only `mount` makes a loop device that is sure to go when this is killed, so one is borrowed.
    mount --no-mtab --types ext4 --options "loop,$options" "$disk" "$root"
    device=$(findmnt --noheadings --output SOURCE "$root")
    exec {borrowed}<"$device"
    umount --no-mtab "$root"
    # Past the pool's cache, so that ext4 hears of each write that fails, and commits nothing after
    # it. Where that is not safe, ext4 hears of the failure at the flush that precedes its commit.
    { losetup --sector-size 4096 "$device" && losetup --direct-io="$direct_io" "$device"; } || true
    mount --no-mtab --types ext4 --options "$options" "$device" "$root"
    exec {borrowed}<&-
}

# Arguments: the host's id for the guest's root, the number of ids, and optionally a file on which
# to keep their user namespace.
map_ids() {
    perl -e "$mount_pl" map_ids "$root" "$@"
}

# The kernel drops a write that fails, so the guest then ends as in a power cut, which its programs
# can survive.
stop_at_failed_write() {
    {
        if perl -e "$mount_pl" keep_syncing "$root"; then
            echo "previewer: the machine was stopped, as a write to its disk failed" >&2 || true
        fi
        kill -KILL -1
    } &
}

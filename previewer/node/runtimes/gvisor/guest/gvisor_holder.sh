# shellcheck shell=bash
# Holds a gVisor machine's mounts and pipes, in namespaces that end with it. It follows mount.sh.
# Arguments: the numbers of the guest's input and output pipes, `on` or `off` for its disk's direct
# I/O, the first of its ids and their number or else two empty words, then runsc's command line.

# With both ends of each kept open here, the guest outlasts the node, and the next one finds them.
exec 200<>"/proc/self/fd/$1" 201<>"/proc/self/fd/$2" 202<>/proc/self/fd/2
for inherited in "$1" "$2"; do exec {inherited}<&-; done
direct_io=$3 first_id=$4 ids=$5
shift 5
cp /machine/config.json /run/
# The pool is mounted noexec. A copy would cost each machine the program's size in memory.
: >/run/runsc
mount --no-mtab --bind --options ro,exec,nodev,nosuid /machine/runsc /run/runsc
mount_disk /machine/disk "$direct_io" nodev,nosuid
[[ -z $first_id ]] || map_ids "$first_id" "$ids"
stop_at_failed_write
"$@" </proc/self/fd/200 >/proc/self/fd/201 200<&- 201<&- 202<&-
exit

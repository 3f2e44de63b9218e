# shellcheck shell=bash
# Holds a gVisor machine's mounts and pipes, in namespaces that end with it.
# Arguments: the numbers of the guest's input and output pipes, then runsc's command line.
set -e
# With both ends of each kept open here, the guest outlasts the node, and the next one finds them.
exec 200<>"/proc/self/fd/$1" 201<>"/proc/self/fd/$2" 202<>/proc/self/fd/2
for inherited in "$1" "$2"; do exec {inherited}<&-; done
shift 2
mkdir /run/root
cp /machine/config.json /run/
# The pool is mounted noexec.
install /machine/runsc /run/
# The guest reaches these files only through system calls, so it cannot forge the file system.
mount --no-mtab --types ext4 --options loop,discard,noatime,nodev,nosuid,commit=1 /machine/disk /run/root
while sleep 5; do sync --file-system /run/root; done &
"$@" </proc/self/fd/200 >/proc/self/fd/201 200<&- 201<&- 202<&-
exit

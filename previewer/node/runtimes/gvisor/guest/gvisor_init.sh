# shellcheck shell=sh
# The guest's first process under gVisor. $1 is the network of fake addresses, $2 and $3 the relay.
mkdir -m 1777 /run/lock /run/tmp
# gVisor puts an empty /tmp in memory, where a boot would lose the data of an app that keeps it there.
umount /tmp 2>/dev/null
# Programs keep deleted temporary files open, and only those in memory can be saved.
export TMPDIR=/run/tmp
echo "export TMPDIR=$TMPDIR JAVA_TOOL_OPTIONS=-Djava.io.tmpdir=$TMPDIR" >/run/runtime.env
mkdir /run/relay
printf %s "$2" >/run/relay/channel.py
printf %s "$3" >/run/relay/relay.py
exec 3<&0 4>&1 </dev/null >&2
while :; do python3 -B /run/relay/relay.py "$1" <&3 >&4 3<&- 4>&-; sleep 1; done &
exec 3<&- 4>&-
ln -s /proc/1/fd/2 /dev/console

read -r name </etc/hostname
hostname "$name"
printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$name" >/etc/hosts
echo "nameserver 127.0.0.53" >/etc/resolv.conf

cp -R /etc/previewer/service /run/service
rm -r /run/service/agent

# gVisor ignores the setuid bit, so a service that is root already runs the real sudo.
mkdir /run/service/sudo
cat >/run/service/sudo/run <<'END'
#!/bin/sh
exec s6-ipcserver -a 0666 /run/sudo.socket s6-sudod sh -c 'cd "$0" && exec /usr/bin/sudo "$@"'
END
cat >/usr/local/bin/sudo <<'END'
#!/bin/sh
exec s6-sudo /run/sudo.socket "$PWD" "$@"
END
chmod 755 /run/service/sudo/run /usr/local/bin/sudo

if [ -e /opt/previewer/previewer-guest ]; then
    timeout --kill-after=5 60 /opt/previewer/previewer-guest boot
fi
exec s6-svscan /run/service

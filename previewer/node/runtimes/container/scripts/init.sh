# shellcheck shell=sh disable=SC3045 # dash has `ulimit -n`
# The guest's first process in a container. $1 is its address, and $2 its gateway.
exec </dev/null
mkdir -m 1777 /run/lock
ln -sf /proc/1/fd/2 /dev/console

read -r name </etc/hostname
hostname "$name"
printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$name" >/etc/hosts
echo "nameserver $2" >/etc/resolv.conf

# The node dials 127.0.0.1 through eth0, to reach processes that listen only there.
echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet
[ ! -e /proc/sys/net/ipv6 ] || echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
ip -batch - <<END
link set lo up
address add $1 dev eth0
link set eth0 up
route add default via $2
END
ulimit -n 65536 2>/dev/null # unless the host's limit is lower

cp -R /etc/previewer/service /run/service
rm -r /run/service/agent

if [ -e /opt/previewer/previewer-guest ]; then
    timeout --kill-after=5 60 /opt/previewer/previewer-guest boot
    # Every wake is a boot. An app that began before its database would crash at each one.
    for app in /run/service/app-*; do [ ! -d "$app" ] || : >"$app/down"; done
    mkdir /run/service/boot
    mkfifo /run/service/boot/silence # the helper waits for as long as its input is open
    cat >/run/service/boot/run <<'END'
#!/bin/sh
s6-svc -O .
timeout 60 /opt/previewer/previewer-guest await_services <>silence
for down in /run/service/app-*/down; do
    rm "$down" 2>/dev/null && [ ! -e "${down%down}stopping" ] && s6-svc -u "${down%down}"
done
END
    chmod 755 /run/service/boot/run
fi
exec s6-svscan /run/service

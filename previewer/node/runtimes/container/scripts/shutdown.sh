# shellcheck shell=sh
# Ends a guest's app and then its services, so that they write what they hold only in memory.
# $1 is the most milliseconds that each of the two may take.
milliseconds=$1

stop() {
    [ -d "$1" ] || return 0
    for service; do
        : >"$service/stopping" # so that its exit does not count as a crash
        s6-svc -d "$service"
    done
    s6-svwait -d -t "$milliseconds" "$@"
}

stop /run/service/app-*
stop /run/service/*
exit 0

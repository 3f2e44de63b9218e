#!/bin/sh
[ "$REQUEST_METHOD" = POST ] && step=1 || step=0
count=$(printf 'INCRBY count %s\r\nQUIT\r\n' $step | nc db 6379 | sed -n 's/^:\([0-9]*\).*/\1/p')
[ -n "$count" ] || printf 'Status: 503 No database\r\n'
printf 'Content-Type: text/plain\r\n\r\nCount: %s\n' "$count"

#!/bin/sh
# Make the image `debian` from this machine's own Python, uv and PostgreSQL, without a registry.
set -e
cd /
sudo tar -c bin lib lib64 etc usr/bin usr/lib64 usr/local/bin usr/lib/locale usr/lib/ssl \
    usr/lib/postgresql usr/lib/python3* usr/lib/*-linux-gnu usr/share/postgresql \
    usr/share/zoneinfo usr/share/ca-certificates --no-recursion tmp var/lib/postgresql |
    docker import - debian

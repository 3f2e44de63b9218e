#!/bin/bash
# Like real tools, it goes by file names, and so never notices that an applied file was edited.
set -e
applied=$(bash sql.sh 'CREATE TABLE IF NOT EXISTS applied (name TEXT); SELECT name FROM applied')
for file in migrations/*.sql; do
    [[ $applied == *"$file"* ]] || bash sql.sh "$(<"$file") INSERT INTO applied VALUES ('$file');"
done

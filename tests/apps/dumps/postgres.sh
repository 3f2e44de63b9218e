#!/bin/bash
# Makes a dump in each form, and prints its name if load-dump then gives the same rows.
set -euo pipefail
export PGUSER=preview PGHOST=127.0.0.1 PGOPTIONS=--client-min-messages=warning
cd "$(mktemp -d)"
psql -q -v ON_ERROR_STOP=1 postgres <<'SQL'
CREATE ROLE "Shop's"; CREATE ROLE reader;
CREATE DATABASE shop OWNER "Shop's";
\connect shop
CREATE SCHEMA app AUTHORIZATION "Shop's";
CREATE TABLE app.notes (id serial PRIMARY KEY, body text);
ALTER TABLE app.notes OWNER TO "Shop's";
GRANT SELECT ON app.notes TO reader;
ALTER DEFAULT PRIVILEGES FOR ROLE "Shop's" GRANT SELECT ON TABLES TO reader;
CREATE POLICY own ON app.notes TO reader USING (true);
CREATE FUNCTION app.f() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
GRANT SELECT ON app.notes TO PUBLIC;
RETURN new; END$$;
CREATE TRIGGER t BEFORE UPDATE ON app.notes FOR EACH ROW EXECUTE FUNCTION app.f();
CREATE TABLE lines (body text);
INSERT INTO lines VALUES ('GRANT ALL ON x TO y;'), ('\.'), ('\connect other');
INSERT INTO app.notes (body) VALUES (E'é;\r\nGRANT ALL ON x TO y;\nALTER TABLE a OWNER TO b;\\');
SELECT lo_from_bytea(4711, 'large') \gset
SQL
rows() {
    psql -At "$1" -c 'TABLE app.notes' -c 'TABLE lines' -c 'SELECT lo_get(4711)' -c '\sf app.f' \
        -c 'SELECT polname FROM pg_policy' -c 'SELECT last_value FROM app.notes_id_seq'
}
rows shop >../expected
pg_dump shop >plain
pg_dump shop -Fc >custom
pg_dump shop -Ft >tar
pg_dump shop -Fd -f directory
tar czf directory.tgz directory
pg_dump shop --create --clean | zstd -q >create.zst
pg_dump shop --clean --inserts --use-set-session-authorization | xz >inserts.xz
bzip2 <custom >custom.bz2
pg_dumpall --clean | gzip >all.gz
# Written to a file, this format can end with a second table of contents, which nothing reads.
pg_dump shop -Fc | cat >../piped
dropdb shop
for each in *; do
    psql -q postgres -c 'DROP DATABASE preview' -c 'CREATE DATABASE preview' \
        -c $'DROP ROLE IF EXISTS reader, "Shop\'s"'
    load-dump "$each" >/dev/null
    rows preview | cmp - ../expected
    echo "$each"
done

# A dump that fails leaves what was there, even one that begins by dropping it.
{ xz -dc inserts.xz && echo 'SELECT nonsense;'; } | sed 's/é/e/' >../bad
load-dump ../bad || echo refused
rows preview | cmp - ../expected

dropdb preview && createdb preview
head -c -40 ../piped | load-dump - || echo refused
[[ -z $(psql -At preview -c "SELECT 1 FROM pg_tables WHERE tablename = 'lines'") ]]

#!/bin/bash
# Makes a dump in each form, and prints its name if load-dump then gives the same rows.
set -euo pipefail
cd "$(mktemp -d)"
mariadb <<'SQL'
CREATE USER shop@'10.%'; GRANT ALL ON *.* TO shop@'10.%';
CREATE DATABASE shop CHARACTER SET latin1; USE shop;
CREATE TABLE notes (body text CHARACTER SET utf8mb4, raw blob) COLLATE utf8mb4_0900_ai_ci;
INSERT INTO notes VALUES ('é'';\r\nUSE mysql;\n/*!50017 DEFINER=`a`@`b`*/ \\', x'00ff0d0a275c');
CREATE DEFINER=shop@'10.%' VIEW seen AS SELECT body FROM notes;
CREATE DEFINER=shop@'10.%' TRIGGER t BEFORE INSERT ON notes FOR EACH ROW SET new.raw = 'DEFINER=a@b';
CREATE DEFINER=shop@'10.%' EVENT e ON SCHEDULE EVERY 1 DAY DO DO 1;
DELIMITER //
CREATE DEFINER=shop@'10.%' FUNCTION f() RETURNS text BEGIN
DO 1; RETURN 'a;;
DELIMITER b'; END//
DELIMITER ;
ALTER DATABASE shop CHARACTER SET utf8mb4;
SQL
rows() {
    mariadb --database="$1" -Ne "BEGIN; INSERT INTO notes VALUES ('', '');
        SELECT hex(body), hex(raw), f() FROM notes; SELECT * FROM seen; ROLLBACK"
}
rows shop >../expected
dump=(mariadb-dump --routines --events)
"${dump[@]}" shop >plain
"${dump[@]}" --databases --add-drop-database shop | gzip >databases.gz
"${dump[@]}" --all-databases --flush-privileges >all
"${dump[@]}" --compact --skip-extended-insert shop >compact
mariadb -e "DROP DATABASE shop; DROP USER shop@'10.%'"
for each in *; do
    mariadb -e 'DROP DATABASE preview; CREATE DATABASE preview'
    load-dump "$each" >/dev/null
    rows preview | cmp - ../expected
    echo "$each"
done
[[ -z $(mariadb -Ne "SELECT 1 FROM mysql.user WHERE user = 'shop'; SHOW DATABASES LIKE 'shop'") ]]

# This one fails after it has replaced a table and made another.
{ cat plain && echo 'DELETE FROM notes; CREATE TABLE half (a int); SELECT nonsense;'; } >../bad
load-dump ../bad || echo refused
rows preview | cmp - ../expected
[[ -z $(mariadb -Ne "SHOW TABLES FROM preview LIKE 'half'") ]]

head -n 30 plain | load-dump - || echo refused
rows preview | cmp - ../expected

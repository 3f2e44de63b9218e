"""Comparisons of databases in containers. Their images borrow the guest's own programs."""

from tests.support.cli import Checkout
from tests.support.comparing import losses_in

PROJECT = """
[machine]
memory = "1536MiB"
services = ["docker"]
[steps.images]
run = "for i in postgres mariadb; do sudo tar -cC / bin lib lib64 etc | docker import - $i; done"
watch = []
[steps.migrate]
run = "sh migrate.sh"
[processes.web]
run = "python3 -m http.server $PORT"
port = 8000
"""
COMPOSE = """
x-borrowed: &borrowed
  volumes: ["/usr:/usr:ro"]
  tmpfs: ["/var/run/postgresql:mode=777", "/run/mysqld:mode=777", /tmp]
  network_mode: none
services:
  db:
    <<: *borrowed
    image: postgres
    user: postgres
    init: true
    environment: {POSTGRES_USER: shop}
    volumes: ["/usr:/usr:ro", "folder:/folder"]
    command: [sh, -c, "initdb -N -U shop /folder/db && exec postgres -D /folder/db"]
  legacy:
    <<: *borrowed
    image: mariadb
    environment: {MARIADB_USER: preview, MARIADB_PASSWORD: preview}
    volumes: ["/usr:/usr:ro", "/var/lib/mysql:/var/lib/mysql"]
    command: [mariadbd, --user=mysql]
  notes:
    image: postgres
    volumes: ["/usr:/usr:ro"]
    network_mode: none
    command: [sleep, infinity]
  stopped:
    <<: *borrowed
    image: postgres
    command: [sh, -c, "install -do postgres /db && runuser -u postgres -- initdb -N /db"]
volumes:
  folder:
    driver_opts: {type: none, o: bind, device: /app/folder}
"""
MIGRATE = """set -e
mkdir -p -m 777 folder
docker compose up --detach
newest=$(ls migrations/* | tail -1)
for client in "db psql -U shop postgres" "legacy mariadb -upreview -ppreview preview"; do
    tries=0
    until echo "SELECT 1" | docker exec -i app-${client%% *}-1 ${client#* } >/dev/null 2>&1; do
        [ $((tries += 1)) -lt 60 ] || { docker compose logs; exit 1; }
        sleep 2
    done
    docker exec -i app-${client%% *}-1 ${client#* } <"$newest"
done
docker exec app-notes-1 python3 -c \\
    "import sqlite3; sqlite3.connect('/notes.db').execute('CREATE TABLE IF NOT EXISTS t (a)')"
docker wait app-stopped-1
"""
SCHEMA = """CREATE TABLE users (id int PRIMARY KEY, phone text, name text);
INSERT INTO users VALUES (1, '555-1', 'Robin'), (2, '555-2', 'Sam'), (3, NULL, 'Kim');"""


def test_databases_inside_compose_are_found_and_measured(world, tmp_path):
    checkout = Checkout(tmp_path / "shop")
    files = {"previewer.toml": PROJECT, "compose.yaml": COMPOSE, "migrate.sh": MIGRATE}
    checkout.commit(files | {"migrations/1_a.sql": SCHEMA})
    world.cli("up", checkout.path)
    change = "ALTER TABLE users DROP COLUMN phone; UPDATE users SET name = NULL WHERE id = 1;"
    checkout.commit({"migrations/2_b.sql": change})
    world.cli("up", checkout.path)
    comparison = world.cli.json("diff", "shop")
    databases = comparison["databases"]
    found = {each["name"]: each["unmeasured"] or losses_in(each["tables"]) for each in databases}
    lost = {"users.phone": {"dropped": 2}, "users.name": {"nulled": 1}}
    assert "cannot" in found.pop("stopped")
    assert found == {"db/postgres": lost, "legacy/preview": lost}
    assert comparison["skipped"] == ["notes's other files"]

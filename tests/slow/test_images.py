"""What a machine can be given besides the default: an operator's image, services, languages."""

from tests.support.cli import NOTES, NOTES_TOML, Checkout
from tests.support.world import running_world

PLAYBOOK = """
- hosts: all
  tasks:
    - ansible.builtin.apt: {name: jq}
    - ansible.builtin.copy: {src: greeting.json, dest: /etc/greeting.json}
"""
MACHINE = 'image = "own"\npython = "3.12"\nservices = ["mariadb", "redis"]'


def test_an_operators_image_with_mariadb_redis_and_another_python(tmp_path):
    (tmp_path / "own.yml").write_text(PLAYBOOK)
    (tmp_path / "files").mkdir()
    (tmp_path / "files/greeting.json").write_text('"hello"')
    checkout = Checkout(tmp_path / "notes", NOTES)
    toml = NOTES_TOML.replace('memory = "512MiB"', MACHINE)
    prepare = "CREATE TABLE t (n INT); INSERT INTO t VALUES (1)"
    toml = toml.replace(
        "[steps]", f"""[steps]\nfirst = "mariadb -e '{prepare}'; redis-cli set n 1\""""
    )
    checkout.commit({"previewer.toml": toml, "sql.sh": 'sqlite3 notes.db "$1"'})
    with running_world(tmp_path, {"images.own.playbook": "own.yml"}) as world:
        cli = world.cli
        variables = world.get(cli.json("up", checkout.path)["url"])["env"]
        assert variables["DATABASE_URL"] == "mysql://preview:preview@127.0.0.1:3306/preview"
        assert cli.shell("notes", "jq -r . /etc/greeting.json; python3 -V").startswith(
            "hello\nPython 3.12."
        )
        cli("checkpoint", "save", "notes", "one")
        cli.shell("notes", "mariadb -e 'UPDATE t SET n = 2'; redis-cli -u $REDIS_URL incr n")
        cli("checkpoint", "restore", "notes", "one", "--yes")
        read = "mariadb -h $PREVIEW_DB_HOST -Ne 'SELECT n FROM t'; redis-cli get n"
        assert cli.shell("notes", read).split() == ["1", "1"]

import pytest

from previewer.server.deploy.database_hosts import database_hosts

HOST = "shop.abc.example.com"


@pytest.mark.parametrize(
    "line",
    [
        *("RDS_HOSTNAME=H", "SQL_HOST=H", "TYPEORM_HOST=H", "DB_WRITE_HOST=H", "DB_HOST_WRITE=H"),
        *("DB_ADDRESS=H:5432", "DB_ENDPOINT=H", "DATABASE__HOST= H ", "PGHOST=H", "DB_HOSTS=H,H"),
        "database__connection__host=H",
        "ConnectionStrings__Default=Host=H;Database=a",
        "A=Server=tcp:H,1433;Initial Catalog=a;Password=p.q",
        r"A=Data Source=H\SQLEXPRESS;Initial Catalog=a",
        "DB_CONNECTION_STRING=host=H user=first.last",
        "DSN=u:p.q@tcp(H:3306)/db",
        "A=jdbc:oracle:thin:@H:1521:x",
        "A=jdbc:sqlserver://H:1433;database=x.y",
        "A=postgres://first.last:ab/cd@H/db",
        "A=postgres://u:p@ss.word@H",
        "A=postgresql:///shop?host=H",
    ],
)
def test_the_forms_of_real_env_files_give_their_host(line):
    name, _, value = line.partition("=")
    assert database_hosts(name, value.replace("Host", "host").replace("H", HOST.upper())) == {HOST}


def test_a_replica_set_gives_each_host():
    found = database_hosts("A", "mongodb://u:p@a.example.com:27017,b.example.com/x")
    assert found == {"a.example.com", "b.example.com"}


@pytest.mark.parametrize(
    "line",
    [
        *("DATABASE_URL=data/app.duckdb", "DATABASE_URL=app.db?cache=shared", "DB_HOST=db"),
        *("DB_HOST=host.docker.internal", "DB_CONNECTION=mysql", "DB_PASSWORD=a.b"),
        *("SITE_URL=https://example.com", "SMTP_HOST=mail.example.com", "DB_NAME=shop.main"),
    ],
)
def test_what_leads_to_no_outside_database_gives_none(line):
    assert database_hosts(*line.split("=", 1)) == set()

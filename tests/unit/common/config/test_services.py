import pytest
import yaml

from previewer.common.config.project import MAIL, parse_project
from previewer.common.config.services import S3, SERVICES, service_variables
from previewer.common.errors import Invalid
from previewer.node.images.recipes import PLAYBOOKS


@pytest.mark.parametrize("name", [each for each in SERVICES if each not in (MAIL, S3)])
def test_the_default_image_offers_each_service(name):
    (play,) = yaml.safe_load((PLAYBOOKS / "image_default.yml").read_text())
    assert f"guest_{name}" in play["roles"]
    scripts = PLAYBOOKS.glob(f"roles/guest_{name}/files/{name}/*")
    assert {"run", "ready"} <= {each.name for each in scripts}


def test_each_service_sets_its_variables_and_the_first_database_wins():
    assert service_variables(["mariadb", "docker", "redis", "postgres", "mail"]) == {
        "DATABASE_URL": "mysql://preview:preview@127.0.0.1:3306/preview",
        "PREVIEW_DB_HOST": "127.0.0.1",
        "PREVIEW_DB_PORT": "3306",
        "PREVIEW_DB_NAME": "preview",
        "PREVIEW_DB_USER": "preview",
        "PREVIEW_DB_PASSWORD": "preview",
        "REDIS_URL": "redis://127.0.0.1:6379/0",
        "SMTP_HOST": "self.previewer.internal",
        "SMTP_PORT": "1025",
    }


def project_with(services, more=""):
    return parse_project(f"machine.services = {services}\nprocesses.web.port = 80\n{more}".encode())


@pytest.mark.parametrize(
    ("services", "names", "version"),
    [
        (["postgres=16", "s3"], ("postgres", "s3"), 16),
        ([" Postgres == 18 "], ("postgres",), 18),
        (["redis", "postgres"], ("redis", "postgres"), 17),
        (["mariadb"], ("mariadb",), None),
    ],
)
def test_postgres_can_have_a_major_version(services, names, version):
    machine = project_with(services).machine
    assert (machine.service_names, machine.postgres_version) == (names, version)


@pytest.mark.parametrize(
    ("services", "more", "words"),
    [
        (["postgres=16.2"], "", "needs a major version from 12 on"),
        (["postgres=11"], "", "needs a major version from 12 on"),
        (["postgres="], "", "needs a major version"),
        (["redis=7"], "", "only postgres can have a version"),
        (["minio"], "", "must be one of postgres, mariadb"),
        (["postgres", "postgres=16"], "", "asks for postgres twice"),
        (["s3"], "processes.s3.port = 81", "s3 needs that name"),
        (["s3"], "processes.api.port = 3900", "s3 needs port 3900"),
        (["s3"], "processes.api = {port = 81, path = '/preview.s3/a'}", "s3 needs the path"),
    ],
)
def test_a_service_that_cannot_run_is_refused(services, more, words):
    with pytest.raises(Invalid, match=words):
        project_with(services, more)

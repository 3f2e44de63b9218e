"""What the services `postgres=N` and `s3` mean for a deploy's plan."""

import pytest

from previewer.common.config.settings import Settings
from previewer.server.deploy.plan import BUCKET_SETUP, plan_deploy, preview_variables
from previewer.server.deploy.service_secrets import outside_databases, unused_secrets
from previewer.server.deploy.start_point import StartPoint, check_data
from previewer.server.model import Secret
from previewer.server.runloop.deadline import DeployFailed
from previewer.server.source.commit import Commit
from tests.support.records import KEYS, A, preview, project


def deploy_in_turn(*services):
    """Returns the steps that the last deploy runs."""
    release = None
    for each in services:
        wanted = project(f'machine.services = ["{each}"]\nsteps.seed = "load-dump"')
        check_data(StartPoint(release), wanted, "shop")
        plan = plan_deploy(Commit.of(A, wanted, {}), {}, release)
        release = plan.release
    return [each.name for each in plan.steps if not each.skip]


@pytest.mark.parametrize(
    ("services", "held"),
    [
        (["postgres=16", "postgres"], 16),
        (["postgres", "postgres=16"], 17),
        (["postgres=16", "redis", "mariadb", "postgres=18"], 16),
    ],
)
def test_another_version_is_refused_on_existing_data(services, held):
    with pytest.raises(DeployFailed, match=rf'put "postgres={held}" .* `previewer reset shop`'):
        deploy_in_turn(*services)


def test_a_database_that_moves_out_of_docker_does_not_start_empty_in_silence():
    with pytest.raises(DeployFailed, match=r"Docker's volumes.*`previewer reset shop`"):
        deploy_in_turn("docker", "postgres")
    assert deploy_in_turn("docker", "redis") == []


def test_only_another_version_than_the_images_is_installed_and_only_once():
    assert deploy_in_turn("redis", "postgres=16") == ["install PostgreSQL 16", "seed"]
    assert deploy_in_turn("postgres=16", "postgres=16") == []
    assert deploy_in_turn("postgres", "postgres=17") == []


def test_a_database_that_comes_back_is_not_seeded_again():
    assert deploy_in_turn("postgres", "redis", "postgres") == []
    assert deploy_in_turn("postgres", "redis", "mariadb") == ["seed"]


def test_each_preview_has_its_own_key_and_a_clone_takes_it_on():
    wanted = project('machine.services = ["s3"]\nenv.KEY = "${PREVIEW_S3_SECRET_KEY}"')
    owners = preview(), preview(keys=KEYS.model_copy(update={"random": "other"}))
    first, clone = (preview_variables(Settings(), each, A, wanted, {}) for each in owners)
    assert first["KEY"] == first["AWS_SECRET_ACCESS_KEY"] != clone["AWS_SECRET_ACCESS_KEY"]
    assert first["AWS_ENDPOINT_URL"] == first["PREVIEW_URL_S3"] == first["PREVIEW_URL"]
    commit = Commit.of(A, wanted, {})
    release = plan_deploy(commit, first, None).release
    for variables, steps in ((first, []), (clone, [BUCKET_SETUP])):
        planned = plan_deploy(commit, variables, release).steps
        assert [each.name for each in planned if not each.skip] == steps


@pytest.mark.parametrize("name", ["AWS_REGION", "AWS_DEFAULT_REGION"])
def test_the_region_is_the_apps_own(name):
    def regions(value, secrets):
        wanted = project(f'machine.services = ["s3"]\nenv.{name} = "{value}"')
        variables = preview_variables(Settings(), preview(), A, wanted, secrets)
        return {value for key, value in variables.items() if key.endswith("REGION")}

    assert regions("eu-west-1", {}) == {"eu-west-1"}
    assert regions("eu-west-1", {name: "eu-north-1"}) == {"eu-north-1"}
    assert regions("${PREVIEW_S3_REGION}", {}) == {"us-east-1"}


@pytest.mark.parametrize(
    ("service", "env", "unused"),
    [
        ("postgres", {}, ["DATABASE_URL", "PGHOST"]),
        ("mariadb", {"DB_HOST": "${PREVIEW_DB_HOST}"}, ["DATABASE_URL", "DB_HOST"]),
        ("redis", {"BROKER": "redis://127.0.0.1:6379/1"}, ["BROKER", "REDIS_URL"]),
        ("redis", {"REDIS_HOST": "127.0.0.1", "DB_HOST": "127.0.0.1"}, ["REDIS_HOST", "REDIS_URL"]),
        ("s3", {"KEY": "${PREVIEW_S3_SECRET_KEY}"}, ["AWS_ACCESS_KEY_ID", "KEY"]),
        ("mail", {"KEY": "a default"}, []),
        ("docker", {"DATABASE_URL": "sqlite:///db"}, []),
    ],
)
def test_a_repositorys_secret_gives_way_to_whatever_leads_to_a_service(service, env, unused):
    lines = [f'machine.services = ["{service}"]', *(f'env.{k} = "{v}"' for k, v in env.items())]
    names = {"DATABASE_URL", "PGHOST", "REDIS_URL", "AWS_ACCESS_KEY_ID", "AWS_REGION", "SMTP_HOST"}
    secrets = [Secret(origin="github-1", name=each, sealed="") for each in {*names, *env}]
    assert unused_secrets("p", project("\n".join(lines)), secrets, {}) == unused


@pytest.mark.parametrize(
    ("values", "unused"),
    [
        ({"DATABASE_URL": "postgresql+asyncpg://a:b@localhost/shop"}, []),
        ({"PGPASSWORD": "of a server that seed copies from"}, []),
        ({"PGHOST": "db.example.com", "PGPASSWORD": "hush"}, ["PGHOST", "PGPASSWORD"]),
        ({"DATABASE_URL": "postgres://a:b@localhost.example.com/shop"}, ["DATABASE_URL"]),
    ],
)
def test_one_that_leads_nowhere_else_is_used(values, unused):
    secrets = [Secret(origin="github-1", name=each, sealed="") for each in values]
    wanted = project('machine.services = ["postgres"]')
    assert unused_secrets("p", wanted, secrets, values) == unused


def test_an_outside_database_is_known_by_its_name_or_its_address():
    outside = {
        "A_DB_HOST": "filedb.example.com",
        "B_DB_URL": "postgresql:///shop?host=db.example.com",
        "C_DB_DSN": "root:p@tcp(db.example.com:3306)/shop",
        "DB_HOST": "db.example.com",
        "DIRECT_URL": "postgresql+psycopg://a:b@10.1.2.3:5432/shop",
        "MONGODB_URI": "mongodb+srv://a:b@cluster.example.com",
        "SPRING_DATASOURCE_URL": "jdbc:mysql://db.example.com:3306/shop",
        "TURSO_DATABASE_URL": "https://shop.example.com",
    }
    others = (
        {
            "DATABASE_URL": "postgres://a:b.c@db:5432/shop",
            "PGHOST": "127.0.0.1",
            "SQLALCHEMY_DATABASE_URI": "sqlite:///shop.db",
            "DB_PASSWORD": "a.b",
        }
        | {
            f"N{number}_DATABASE_URL": each
            for number, each in enumerate(
                [
                    *(
                        "dev.db",
                        ":memory:",
                        "jdbc:h2:mem:test",
                        "::1",
                        "0.0.0.0",
                        "${PREVIEW_DB_HOST}",
                    ),
                    *("host=localhost user=a.b dbname=y", "root:p.q@tcp(127.0.0.1:3306)/d"),
                    "sqlserver://localhost:1433;database=x.y",
                ]
            )
        }
        | {
            "SENTRY_DSN": "https://key@sentry.example.com/1",
        }
    )
    assert outside_databases(outside | others) == list(outside)

"""How an app finds the servers that run beside it. Each is a role in playbooks/."""

from collections.abc import Sequence

# Each one's URL scheme and port.
DATABASES = {"postgres": ("postgresql", 5432), "mariadb": ("mysql", 3306)}


def service_variables(services: Sequence[str]) -> dict[str, str]:
    """Only the machine itself can reach a service, so its password guards nothing."""
    variables = {"REDIS_URL": "redis://127.0.0.1:6379/0"} if "redis" in services else {}
    if database := next((DATABASES[each] for each in services if each in DATABASES), None):
        scheme, port = database
        variables |= {
            "DATABASE_URL": f"{scheme}://preview:preview@127.0.0.1:{port}/preview",
            "PREVIEW_DB_HOST": "127.0.0.1",
            "PREVIEW_DB_PORT": str(port),
            "PREVIEW_DB_NAME": "preview",
            "PREVIEW_DB_USER": "preview",
            "PREVIEW_DB_PASSWORD": "preview",
        }
    return variables

"""Small repositories for `init` to look at, and a way to say what its file should hold."""

import json

DJANGO = {
    "manage.py": "import django\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')",
    "requirements.txt": "Django\n# redis\n",
    "shop/settings.py": "INSTALLED_APPS = ['django.contrib.staticfiles']\nALLOWED_HOSTS = []\n",
}
FLASK = {"requirements.txt": "flask\n", "app.py": "app = Flask(__name__)\n"}


def package(*dependencies, scripts=None, at="", **fields):
    """A dependency may have its range after a space."""
    ranges = {name: range_ or "^5" for name, _, range_ in (d.partition(" ") for d in dependencies)}
    document = {"scripts": scripts or {}, "dependencies": ranges, **fields}
    return {f"{at}package.json": json.dumps(document, indent=2)}


EXPRESS = package("express", scripts={"start": "node server.js"})

SITE = "services:\n  site:\n    build: .\n"
PUBLISHED = '    ports: ["127.0.0.1:8080:80"]\n'
# In each, Compose publishes the site on port 8080.
COMPOSE_TO_RESOLVE = {
    "include": {"compose.yaml": "include: [more.yaml]", "more.yaml": SITE + PUBLISHED},
    "override": {"compose.yaml": SITE, "compose.override.yml": f"services:\n  site:\n{PUBLISHED}"},
    "default": {
        "compose.yaml": f"{SITE}    ports:\n    - target: ${{PORT:-80}}\n      published: 8080"
    },
    ".env": {"compose.yaml": f'{SITE}    ports: ["${{WEB:-1}}:80"]', ".env": "WEB=8080"},
    "ignored .env": {
        "compose.yaml": f'{SITE}    ports: ["${{WEB:-8080}}:80"]',
        ".env": "WEB=1",
        ".gitignore": ".env",
    },
}


class Has(str):
    """Equal to any text that holds it."""

    def __eq__(self, other):
        return isinstance(other, str) and str(self) in other

    __hash__ = str.__hash__


def picked(project, expected):
    """The project's value for each dotted key. That of `steps` or `processes` is their names."""
    found = {}
    for path in expected:
        value = project.model_dump(mode="json")
        for key in path.split("."):
            value = (value or {}).get(key)
        found[path] = list(value) if path in ("steps", "processes") else value
    return found

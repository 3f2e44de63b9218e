"""Whatever a repository's manifests hold, `init` writes a valid file, or says which is at fault."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from previewer.cli.init import draft_for
from previewer.cli.init.folder import Folder
from previewer.cli.init.gaps import open_gaps
from previewer.cli.init.stacks.python import wheels
from previewer.common.config.project import parse_project
from previewer.common.errors import Invalid
from tests.support.fuzzing import altered, damaged, fewer_examples, must_reach, reached

WORDS = ("\n", '"', "'", "[", "{", "\\", "${", "#", ":", "=", "²", "٣", "0", "99999", "9" * 5000)
COMPOSE = {
    "services": {
        "web": {
            "build": {"context": ".", "dockerfile": "Dockerfile"},
            "ports": ["8080:80", {"published": "81", "target": "81"}],
            "environment": ["A=${B:-c}"],
            "env_file": [".env"],
            "depends_on": ["db"],
        },
        "db": {"image": "postgres:16", "ports": ["5432:5432"], "environment": {"A": "b"}},
    }
}
# A text is damaged as text. Other values are written as JSON, which is YAML too.
REPOSITORIES = {
    "javascript": {
        "package.json": {
            "scripts": {"start": "next start -p 3000", "build": "next build", "migrate": "a"},
            "dependencies": {"next": "^14", "pg": "8", "prisma": "5"},
            "engines": {"node": ">=20 <23"},
            "packageManager": "pnpm@9.1.0",
            "workspaces": ["apps/*"],
        },
        "pnpm-lock.yaml": "lockfileVersion: '9.0'\n",
        ".nvmrc": "v22.1\n",
        ".env.example": "# optional\nA=b\nDATABASE_URL=postgres://a@localhost:5432/b\n",
    },
    "python": {
        "pyproject.toml": '[project]\nname = "a"\nrequires-python = ">=3.11"\n'
        'dependencies = ["flask==3.0", "redis"]\n',
        "uv.lock": 'url = "a-1.0-cp312-cp312-manylinux2014_x86_64.whl"\n',
        "app.py": "from flask import Flask\napp = Flask(__name__)\n",
        ".tool-versions": "python 3.12.2\n",
    },
    "django": {
        "requirements.txt": "Django==5.0\npsycopg[binary]>=3 ; python_version > '3'\n-r more.txt\n",
        "manage.py": 'os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")\n',
        "shop/settings.py": 'SECRET_KEY = os.environ["SECRET_KEY"]\nALLOWED_HOSTS = []\n',
        "mise.toml": '[tools]\npython = "3.12"\n',
    },
    "ruby": {
        "Gemfile": 'ruby "3.3.1"\ngem "rails", "~> 7.1"\ngem "pg"\n',
        "Gemfile.lock": "GEM\n  specs:\n    rails (7.1.0)\nBUNDLED WITH\n   2.5.9\n",
        "config/application.rb": "module Shop\nend\n",
        "config.ru": "run Rails.application\n",
    },
    "php": {
        "composer.json": {"require": {"php": "^8.2", "laravel/framework": "^11", "ext-gd": "*"}},
        "artisan": "<?php\n",
        "public/index.php": "<?php\n",
    },
    "go": {
        "go.mod": "module a\n\ngo 1.22.1\ntoolchain go1.23.0\n",
        "main.go": 'package main\nimport "net/http"\n'
        'func main() { http.ListenAndServe(":8080", nil) }\n',
    },
    "java": {
        "pom.xml": "<project><java.version>21</java.version>"
        "<artifactId>spring-boot-starter-web</artifactId></project>",
        "system.properties": "java.runtime.version=17\n",
    },
    "compose": {"compose.yaml": COMPOSE, "Dockerfile": "FROM a\n"},
    "described": {
        "compose.yaml": COMPOSE,
        "Dockerfile": "FROM node AS a\nWORKDIR /a\nCOPY ui .\nFROM node\nWORKDIR /b\nCOPY . .\n"
        'COPY --from=a /a/dist www\nENV A=/b/c\nVOLUME /d\nEXPOSE 3000\nCMD ["./start.sh"]\n',
        "start.sh": "chown a b\ncd /b\nnpm run migrate && exec node a.js\n",
        "package.json": {"scripts": {"start": "node a.js"}, "dependencies": {"pg": "8"}},
    },
    "proxied": {
        "api/package.json": {"scripts": {"start": "node a.js"}},
        "ui/package.json": {"scripts": {"build": "a"}, "dependencies": {"vite": "5"}},
        "ui/vite.config.js": "proxy: { '/api': { target: 'http://localhost:3001' } }, outDir: 'a'",
    },
    "compose as text": {
        "compose.yaml": "services:\n  web: &a\n    image: a\n    ports:\n      - 80:80\n"
        "  b:\n    <<: *a\n",
        ".env.example": "A=b\n",
    },
    "dockerfile": {
        "Dockerfile": "FROM node:22 AS a\nARG PORT=80\nENV PORT=81\nEXPOSE 8080/tcp $PORT\n"
    },
    "procfile": {
        "Procfile": "web: serve --port $PORT\nworker: work\nrelease: migrate\n",
        "app.json": {
            "env": {"A": {"value": "b", "generator": "secret"}},
            "addons": ["heroku-redis"],
            "scripts": {"postdeploy": "seed"},
        },
    },
    "static": {"mkdocs.yml": "site_name: a\ntheme:\n  name: material\nplugins:\n  - search\n"},
}


@pytest.mark.parametrize("kind", REPOSITORIES)
@must_reach
@fewer_examples(4)
@given(st.data())
def test_a_repositorys_manifests(tmp_path_factory, kind, data):
    files = REPOSITORIES[kind]
    texts = {
        name: each if isinstance(each, str) else json.dumps(each) for name, each in files.items()
    }
    name = data.draw(st.sampled_from(list(files)))
    changes = damaged(texts[name], words=WORDS)
    if not isinstance(files[name], str):
        changes |= altered(files[name], (*WORDS, "\ud800")).map(json.dumps)
    texts[name] = data.draw(changes)

    with TemporaryDirectory(dir=tmp_path_factory.getbasetemp()) as place:
        root = Path(place).resolve()
        for each, text in texts.items():
            (root / each).parent.mkdir(exist_ok=True)
            (root / each).write_text(text, "utf-8")
        # Neither git nor a package index is asked.
        with (
            patch.object(Folder, "at", lambda path: Folder(path, frozenset(texts))),
            patch.object(wheels, "pip_index", str),
        ):
            try:
                written = draft_for(root).render()
            except Invalid as refusal:
                assert name in refusal.message
                return
    assert all(open_gaps(written, parse_project(written.encode())))
    reached()

import pytest

from tests.support.projects import DJANGO, EXPRESS, Has, package, picked

BUILD, START = {"build": "x"}, {"start": "node index.js"}
VITE = package("vite", at="web/", scripts=BUILD)
API = package("express", "sequelize", "pg", at="api/", scripts=START)
UV_WORKSPACE = {
    "pyproject.toml": '[tool.uv.workspace]\nmembers = ["backend"]',
    "uv.lock": "",
    "backend/pyproject.toml": '[project]\nname = "b"\ndependencies = ["fastapi", "uvicorn"]',
    "backend/app/main.py": "app = FastAPI()",
    "web/vite.config.ts": "build: { outDir: '../backend/app/site' }",
} | VITE


def proxy(text):
    return {"web/vite.config.js": f"export default {{ server: {{ proxy: {{ {text} }} }} }}"}


CASES = {
    "the drivers and the proxy beat an example": (
        package(workspaces=["api", "web"])
        | API
        | VITE
        | {"api/.env.example": "PORT=3001\nDB_DIALECT=mysql\nDB_PORT=3306"}
        | proxy("'/api': 'http://localhost:3001'"),
        {
            "machine.services": ["postgres"],
            "env": {"DB_DIALECT": "postgres", "DB_PORT": "${PREVIEW_DB_PORT}"},
            "processes": ["web", "api", "api-path"],
            "processes.api.port": 3001,
            "processes.api-path.port": 3001,
            "processes.api-path.path": "/api",
        },
    ),
    "a proxy that rewrites is asked itself": (
        API | VITE | proxy("'^/v1/.*': { target: 'http://127.0.0.1:4000', rewrite: (p) => p }"),
        {
            "processes.api.port": 4000,
            "processes.v1-path.port": 4173,
            "processes.v1-path.host_header": "localhost",
        },
    ),
    "a back end at the top": (
        DJANGO
        | package("@vue/cli-service", at="site/", scripts=BUILD)
        | {"site/vue.config.js": "proxy: { '^/(api|media)': { target: 'http://localhost:8001' } }"},
        {"processes": ["site", "api", "api-path", "media-path"], "processes.media-path.port": 8001},
    ),
    "a front end at the top": (
        package("vite", scripts=BUILD) | API | {"vite.config.js": "proxy: {'/x': 'http://a:3005'}"},
        {"processes": ["web", "api", "x-path"], "processes.api.port": 3005},
    ),
    "nginx's locations": (
        API | VITE | {"web/nginx.conf": "location /api/ {\n  proxy_pass http://api:3000;\n}"},
        {"processes.api-path.path": "/api", "processes.api-path.port": 3000},
    ),
    "Create React App's proxy": (
        API
        | package(
            "react-scripts",
            at="web/",
            scripts=BUILD | {"start": "react-scripts start"},
            proxy="http://localhost:3000",
        ),
        {"processes.web.run": Has("npm run start"), "processes.api.port": 3000},
    ),
    "a build that the server's code names": (
        EXPRESS | VITE | {"server.js": "express.static(path.join(__dirname, 'web', 'dist'))"},
        {"processes": ["web"], "steps.build.dir": "web", "processes.web.dir": "."},
    ),
    "a build that the image holds": (
        API
        | VITE
        | {
            "Dockerfile": "FROM node AS w\nWORKDIR /w\nCOPY web .\nFROM node\nWORKDIR /a\n"
            "COPY --from=w /w/dist/index.html views/\nCOPY api ."
        },
        {
            "processes": ["api"],
            "steps": ["install", "install-2", "build", "copy"],
            "steps.copy.run": Has("cp -R web/dist/index.html ./api/views/index.html"),
        },
    ),
    "an image made of two builds": (
        package("express", at="api/", scripts=START | BUILD)
        | VITE
        | {
            "api/run.sh": "node index.js",
            "Dockerfile": "FROM node AS w\nWORKDIR /w\nCOPY web .\nRUN A=b npm run build\n"
            "FROM node AS a\nWORKDIR /a\nCOPY api .\nFROM node\nWORKDIR /srv\n"
            "COPY --from=a /a/dist .\nCOPY --from=w /w/dist www\nCMD ./run.sh",
        },
        {
            "steps.build.run": "A=b npm run build",
            "steps.copy.run": Has("cp -R web/dist/. ./api/dist/www"),
            "processes.api.run": "bash run.sh",
            "processes.api.dir": "api/dist",
        },
    ),
    "a package that has nothing to do with the app": (
        DJANGO | package("vite", at="landing/", scripts=BUILD),
        {"steps": ["install", "migrate"], "processes": ["web"]},
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_front_ends(init, files, expected):
    assert picked(init(files), expected) == expected


@pytest.mark.parametrize("stack", [None, "python"])
def test_a_uv_workspace_uses_its_lock_and_builds_its_front_end(init, stack):
    expected = {
        "processes": ["backend"],
        "steps.install.run": Has("uv sync --frozen"),
        "steps.install.watch": ["/uv.lock", "/pyproject.toml", "/backend/pyproject.toml"],
        "steps.build.dir": "web",
    }
    assert picked(init(UV_WORKSPACE, stack), expected) == expected

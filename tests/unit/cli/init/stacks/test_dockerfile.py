import pytest

from tests.support.projects import Has, picked

BUILD, PORT = "steps.build.run", "processes.web.port"

CASES = {
    "a port": ({"Dockerfile": "FROM x\nexpose 22 53/udp 8080/tcp"}, {PORT: 8080}),
    "a port in a variable": ({"Dockerfile": "ENV PORT 3000\nEXPOSE ${PORT}"}, {PORT: 3000}),
    "the last stage's port": (
        {"Dockerfile": "FROM node:22 AS dev\nEXPOSE 5173\nFROM nginx\nEXPOSE 80"},
        {PORT: 80},
    ),
    "the port of a stage's base": ({"Dockerfile": "FROM x AS a\nEXPOSE 81\nFROM a"}, {PORT: 81}),
    "nginx's own port": ({"Dockerfile": "FROM node\nEXPOSE 5173\nFROM nginx:1"}, {PORT: 80}),
    "arguments": (
        {"Dockerfile": "ARG V=1 TARGETARCH\nFROM x\nARG V\nARG NPM_TOKEN \\\n  PUBLIC_URL"},
        {
            BUILD: "docker build --tag app --build-arg NPM_TOKEN --build-arg PUBLIC_URL .",
            "env": {"PUBLIC_URL": "${PREVIEW_URL}"},
        },
    ),
    "settings": (
        {"Dockerfile": "FROM x", ".env.example": "DATABASE_URL=postgres://db/x\nJWT_SECRET="},
        {
            "machine.services": ["postgres", "docker"],
            "processes.web.run": Has("--env DATABASE_URL --env JWT_SECRET app"),
        },
    ),
}


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_dockerfile(init, files, expected):
    assert picked(init(files), expected) == expected


def test_an_argument_that_cannot_be_known_is_listed(init):
    init({"Dockerfile": "FROM x\nARG NPM_TOKEN"})
    assert init.gaps == ["NPM_TOKEN, which the Dockerfile names."]

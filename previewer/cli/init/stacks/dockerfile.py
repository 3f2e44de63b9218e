"""A Dockerfile alone, run in Docker."""

import re

from previewer.cli.init import variables
from previewer.cli.init.app import App, Rank
from previewer.cli.init.containers import dockerfile
from previewer.cli.init.folder import Folder
from previewer.cli.init.settings import RESERVED

# Docker sets these itself.
_BUILT_IN = re.compile(r"(TARGET|BUILD)(PLATFORM|OS|ARCH|VARIANT)|BUILDKIT_.*|(?i:\w+_proxy)")


def inspect(folder: Folder) -> App | None:
    if not (file := folder.has(*dockerfile.NAMES)):
        return None
    app = App(
        folder, "a Dockerfile", Rank.CONTAINER, in_container=True, memory=2, services=["docker"]
    )
    parsed = dockerfile.read(folder, file)
    # An ARG that has a default is passed only if the default is an address on localhost.
    arguments = [
        name
        for name, default in parsed.arguments.items()
        if (not default or "localhost" in default)
        and not (_BUILT_IN.fullmatch(name) or RESERVED.fullmatch(name))
    ]
    app.needs = dict.fromkeys(arguments, f"the {file}")
    passed = "".join(f" --build-arg {name}" for name in arguments)
    source = "" if file == "Dockerfile" else f" --file {file}"
    app.step("build", f"docker build --tag app{source}{passed} .")

    stage = parsed.stages[-1]
    # These images expose their port themselves.
    ports = stage.ports or [80] * bool(
        re.search(r"(^|/)(nginx|httpd|caddy)(:|$)|apache", stage.base)
    )
    names = [name for name in variables.declared(folder) if not RESERVED.fullmatch(name)]
    env = "".join(f" --env {name}" for name in ("PORT", "PREVIEW_URL", *names))
    app.serve(
        f"docker rm --force app &>/dev/null; docker run --name app --init --network host{env} app",
        ports[0] if ports else 8000,
        "Each deploy makes a new container. Add --volume for data, and --env for variables.",
    )
    return app

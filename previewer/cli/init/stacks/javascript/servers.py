"""What serves HTTP: a framework, the project's own server, or a built site's files."""

import posixpath
import re
import shlex

from previewer.cli.init import variables
from previewer.cli.init.app import GUESSED_PORT, App, Entry
from previewer.cli.init.stacks.javascript.managers import INSTALL_GLOBALLY, Manager
from previewer.cli.init.stacks.javascript.outputs import output_of
from previewer.cli.init.stacks.javascript.package import Package

SERVERS = ("express", "fastify", "koa", "hono", "@hapi/hapi", "@nestjs/core", "elysia", "sails")
# Where each tool puts a built site, and whether that site is a single-page app.
_SITES = {
    "@11ty/eleventy": ("_site", False),
    "@docusaurus/core": ("build", False),
    "gatsby": ("public", False),
    "hexo": ("public", False),
    "vitepress": (".vitepress/dist", False),
    "react-scripts": ("build", True),
    "@vue/cli-service": ("dist", True),
    "@angular/cli": ("dist", True),
    "parcel": ("dist", True),
    "webpack-dev-server": ("dist", True),
}
_DEVELOPMENT = re.compile(
    r"\b(vite|parcel|webpack-dev-server|webpack serve|ng serve|react-scripts|craco|vue-cli-service"
    r"|gatsby|docusaurus|eleventy|hexo|vitepress|(next|astro|nux[ti]) dev|run[ :]dev|hugo)\b(?!-)"
)


def add_framework(app: App, package: Package, manager: Manager) -> bool:
    """Serve the app with its framework, such as Next.js, and return whether it has one.

    These frameworks render on the server, unless they are set to build a static site.
    """
    start = package.script("start")
    own = manager.run("start") if start and not _DEVELOPMENT.search(start) else None
    port = _port(start, 3000)
    if package.uses("next"):
        app.kind = "Next.js"
        if re.search(r"""output:\s*["']export""", package.config("next")):
            _serve_files(app, output_of(package, "next") or "out")
        else:
            app.serve(own or manager.exec("next start --port $PORT"), port)
    elif package.uses("nuxt"):
        app.kind = "Nuxt"
        if "generate" in package.script("build") or not package.script("build"):
            _serve_files(app, ".output/public")
        else:
            app.serve(own or manager.node(".output/server/index.mjs"), port)
    elif package.uses("@sveltejs/kit"):
        app.kind = "SvelteKit"
        if "adapter-node" in package.config("svelte"):
            app.serve(f"ORIGIN=$PREVIEW_URL {own or manager.node('build')}", port)
        else:
            app.serve(
                manager.exec("vite preview --port $PORT --strictPort"), 4173, host="localhost"
            )
    elif package.uses("astro"):
        app.kind = "Astro"
        if package.uses("@astrojs/node"):
            app.serve(own or manager.node("dist/server/entry.mjs"), _port(start, 4321))
        elif "adapter" in package.config("astro"):
            # Such a build runs only at its own hosting company.
            app.serve(manager.exec("astro dev --port $PORT"), 4321, host="localhost")
        else:
            app.serve(manager.exec("astro preview --port $PORT"), 4321, host="localhost")
    elif tool := package.uses("@react-router/dev", "@remix-run/dev"):
        app.kind, server = (
            ("Remix", "remix") if "remix" in tool else ("React Router", "react-router")
        )
        if re.search(r"ssr:\s*false", package.config("react-router") + package.config("vite")):
            _serve_files(app, f"{output_of(package, tool) or 'build'}/client", one_page=True)
        else:
            app.serve(own or manager.exec(f"{server}-serve build/server/index.js"), port)
    app.front_end = bool(app.processes)
    return app.front_end


def add_server(app: App, package: Package, manager: Manager) -> bool:
    """Serve the app with its start script or main file, and return whether it has a server."""
    script = next(filter(package.script, ("start:prod", "start")), "")
    server = package.uses(*SERVERS)
    files = [
        f"{at}{name}.{end}"
        for at in ("", "src/", "server/")
        for name in ("server", "app", "index")
        for end in ("js", "mjs", "ts")
    ]
    main = package.folder.has(package.data["main"].text, *files) or ""
    source = package.folder.search(main)
    if script and not (
        _DEVELOPMENT.search(package.script(script)) and package.uses("vite", *_SITES)
    ):
        run = manager.run(script)
    elif server or re.search(r"\.listen\(|Bun\.serve", source):
        if manager.name == "bun" and main:
            run = f"bun run {shlex.quote(main)}"
        elif main.endswith("js"):
            run = manager.node(main)
        elif package.script("dev"):
            run = manager.run("dev")
        else:
            return False
    else:
        return False
    app.kind = "Express" if server == "express" else app.kind
    fixed = (
        None
        if "env.PORT" in source
        else re.search(r"(?:listen\(|port *[=:]) *([1-9][0-9]{3})\b", source, re.IGNORECASE)
    )
    example = variables.declared(package.folder).get("PORT")
    usual = _port(f"PORT={example.example}", 3000) if example else 3000
    port = _port(package.script(script), int(fixed[1]) if fixed else usual)
    app.serve(run, port, GUESSED_PORT)
    return True


def add_site(app: App, package: Package, manager: Manager) -> None:
    """Serve the app as a static site or with Vite, if it is such an app."""
    folder, is_built = package.folder, any(each.name == "build" for each in app.steps)
    published = (
        folder.toml("netlify.toml")["build"]["publish"].text
        or folder.json("vercel.json")["outputDirectory"].text
    )
    is_library = not folder.find("index.html", "*/index.html") and (
        package.data["exports"] or package.data["main"]
    )
    if (tool := package.uses(*_SITES)) and is_built and not (is_library and package.uses("vite")):
        output, one_page = _SITES[tool]
        app.kind = "a static site"
        _serve_files(app, output_of(package, tool) or published or output, one_page=one_page)
    elif package.uses("vite") and not is_library:
        app.kind, command = "Vite", "vite preview" if is_built else "vite"
        app.output = (output_of(package, "vite") or "dist") if is_built else None
        app.serve(manager.exec(f"{command} --port $PORT --strictPort"), 4173, host="localhost")
    elif published and is_built:
        app.kind = "a static site"
        _serve_files(app, published)
    app.front_end = bool(app.processes)


def _serve_files(app: App, output: str, *, one_page: bool = False) -> None:
    app.output = output
    app.installs.append(Entry("server", {"run": f"{INSTALL_GLOBALLY} serve@14", "watch": []}))
    options = f"--listen $PORT{' --single' if one_page else ''}"
    app.serve(f"NO_UPDATE_CHECK=1 serve {options} {shlex.quote(posixpath.join('.', output))}", 3000)


def _port(script: str, default: int) -> int:
    found = re.search(r"(?:--port|--listen| -[pl]|\bPORT)[ =]([1-9][0-9]{3})\b", script)
    return int(found[1]) if found else default

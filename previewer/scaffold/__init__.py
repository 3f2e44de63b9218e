"""`previewer init`: a first previewer.toml, from what a repository's files give away."""

from pathlib import Path

from previewer.scaffold import containers, node, procfile, python
from previewer.scaffold.draft import Draft, Folder

STATIC_FOLDERS = ("public", "site", "docs", "dist", "www", ".")
MAX_APPS = 5


def draft_for(path: Path) -> Draft:
    """Running an app directly is faster than in a container, unless Compose builds it anyway."""
    draft, root = Draft(), Folder(path)
    if not (
        containers.add_compose(draft, root, if_it_builds=True)
        or _add_app(draft, root)
        or containers.add_dockerfile(draft, root)
        or _add_monorepo(draft, root)
        or containers.add_compose(draft, root, if_it_builds=False)
        or _add_static_site(draft, root)
    ):
        draft.gaps.append("Add the steps that build the app.")
    if not any("port" in each.keys for each in draft.processes.values()):
        draft.gaps.append("Give processes.web the command that serves HTTP on $PORT.")
        draft.serve(root, "echo 'Fill in processes.web.run in previewer.toml'; exit 1", 8000)
    return draft


def _add_app(draft: Draft, folder: Folder) -> bool:
    before = len(draft.processes)
    in_python, in_node = python.add_install(draft, folder), node.add_install(draft, folder)
    if not procfile.add(draft, folder, python=in_python, node=in_node):
        if in_python:
            python.add_server(draft, folder)
        if in_node and len(draft.processes) == before:
            node.add_server(draft, folder)
    return len(draft.processes) > before


def _add_monorepo(draft: Draft, root: Folder) -> bool:
    # The first gets the main URL, which a front end should have.
    apps = sorted(root.children(), key=lambda folder: not node.is_front_end(folder))
    for each in apps:
        if len(draft.processes) < MAX_APPS:
            _add_app(draft, each)
    return bool(draft.processes)


def _add_static_site(draft: Draft, root: Folder) -> bool:
    if name := next((each for each in STATIC_FOLDERS if root.has(f"{each}/index.html")), None):
        draft.found.append("a static site")
        draft.serve(root, f"python3 -m http.server $PORT --directory {name}", 8000)
    return name is not None

"""Guest images: Debian from mmdebstrap, finished by a playbook, cached by a hash of the inputs.

mmdebstrap installs `packages.txt`, ansible-runner applies the playbooks to the unpacked tree, and
mke2fs packs it. The first stage is cached apart, so a changed role does not repeat it.
"""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from previewer.node import host
from previewer.node.images.recipes import PLAYBOOKS, SUITE, Recipe
from previewer.node.programs import run, run_contained
from previewer.node.storage.files import sync, sync_folder, unused

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")
_UNWANTED = ("/usr/share/doc/*", "/usr/share/info/*", "/usr/share/locale/*", "/usr/share/man/*")

Progress = Callable[[str], None]


def build(cache_dir: Path, on_progress: Progress, recipe: Recipe) -> Path:
    """Return the image's folder, with `kernel`, `initrd`, `runsc` and `disk`.

    Build it if need be.
    """
    images = cache_dir.absolute() / "images"
    image = images / recipe.id
    if image.exists():
        os.utime(image)
        return image
    host.require_support()
    with _work_folder(images, on_progress) as work:
        if image.exists():
            return image
        bootstrap = _first_stage(recipe, work, on_progress)
        tree = work / "tree"
        tree.mkdir()
        on_progress("Configuring the guest image")
        unpack = ["tar", "--extract", "--numeric-owner", "--xattrs", "--xattrs-include=*"]
        run_contained([*unpack, "--file", bootstrap, "--directory", tree], {}, on_progress)
        _provision(recipe, tree, work / "ansible", on_progress)
        on_progress("Packing the guest image")
        _pack(tree, work / "image")
        (work / "image").rename(image)
        sync(images)
    return image


def prepare(cache_dir: Path, on_progress: Progress, recipe: Recipe) -> None:
    """Build only the first stage, which all images have in common."""
    with _work_folder(cache_dir.absolute() / "images", on_progress) as work:
        _first_stage(recipe, work, on_progress)


def collect(cache_dir: Path, current: Iterable[Recipe]) -> None:
    """Delete cached images that are neither current nor recently used.

    Another version of previewer may share the cache, and still use an image that is not current.
    """
    wanted = {name for each in current for name in (each.id, f"{each.bootstrap_id}.tar")}
    for path in cache_dir.glob("images/*-*"):
        if path.name not in wanted and unused(path):
            # The rename comes first, so that half an image is never taken for a whole one.
            run("rm", "-rf", path.rename(f"{path}~"), timeout=600)


@contextmanager
def _work_folder(images: Path, on_progress: Progress) -> Iterator[Path]:
    """Yield an empty folder, under a lock that allows one build at a time."""
    images.mkdir(parents=True, exist_ok=True)
    with (images / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_progress("Waiting for another build of the guest image")
            fcntl.flock(lock, fcntl.LOCK_EX)  # each step of that build has a deadline
        work = images / "partial"
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(mode=0o700)  # the tree has setuid programs
        try:
            yield work
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _first_stage(recipe: Recipe, work: Path, on_progress: Progress) -> Path:
    if not (archive := work.parent / f"{recipe.bootstrap_id}.tar").exists():
        on_progress("Installing Debian 13 for the guest image. This happens once.")
        _bootstrap(recipe, work / "bootstrap.tar", on_progress)
        sync(work / "bootstrap.tar")
        (work / "bootstrap.tar").rename(archive)
    return archive


def _bootstrap(recipe: Recipe, archive: Path, on_progress: Progress) -> None:
    def on_line(line: str) -> None:
        if line.startswith("I: "):
            on_progress(line.removeprefix("I: "))

    command = [
        "mmdebstrap",
        "--mode=root",
        "--variant=apt",
        # Without the keyring, a host that is not Debian needs gpg to find the keys.
        f"--keyring={host.DEBIAN_KEYRING}",
        f"--include={','.join(recipe.packages)}",
        '--aptopt=Acquire::Retries "3"',
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _UNWANTED),
        "--dpkgopt=path-include=/usr/share/doc/*/copyright",
        "--dpkgopt=path-include=/usr/share/man/man[0-9]",  # packages link their pages into these
        *(SUITE, str(archive), *_apt_sources(recipe)),
    ]
    # INITRD=No stops the kernel's package from making an initrd for this host's hardware.
    run_contained(command, {"TMPDIR": str(archive.parent), "INITRD": "No", **_proxies()}, on_line)


def _apt_sources(recipe: Recipe) -> list[str]:
    """Return the lines of the image's sources.list, or none, which gives mmdebstrap's own."""
    main, security = recipe.mirrors.debian, recipe.mirrors.debian_security
    suites = {SUITE: main, f"{SUITE}-updates": main, f"{SUITE}-security": main and security}
    # To apt, a space ends the URL and "#" begins a comment.
    return [
        f"deb {quote(url, safe='%/:@!$&()*+,;=[]')} {suite} main"
        for suite, url in suites.items()
        if url
    ]


def _provision(recipe: Recipe, tree: Path, folder: Path, on_progress: Progress) -> None:
    variables = {
        "authorities": recipe.authorities,
        # Without this mark, Ansible would treat braces in a URL as a template.
        "mirrors": {
            name: url and {"__ansible_unsafe": url} for name, url in asdict(recipe.mirrors).items()
        },
        "proxies": _proxies(),
    }
    (folder / "env").mkdir(parents=True)
    (folder / "env/extravars").write_text(json.dumps(variables))
    target = {
        "tree": str(tree),
        "ansible_connection": "tree",
        "ansible_python_interpreter": "/usr/bin/python3",
        "ansible_remote_tmp": "/tmp/ansible",
    }
    (folder / "inventory").write_text(json.dumps({"all": {"hosts": {"image": target}}}))
    playbooks = (
        PLAYBOOKS / "image.yml",
        None if recipe.minimal else PLAYBOOKS / "image_default.yml",
        recipe.own_playbook and PLAYBOOKS / recipe.own_playbook,
        PLAYBOOKS / "image_finish.yml",
    )
    (folder / "project").mkdir()
    (folder / "project/all.yml").write_text(
        json.dumps([{"import_playbook": str(each)} for each in playbooks if each])
    )

    def on_line(line: str) -> None:
        if task := re.search(r"TASK \[(?:\w+ : )?(.+)\]", line):
            on_progress(task[1])

    run_contained(
        ["ansible-runner", "run", folder, "--playbook", "all.yml"],
        {
            "ANSIBLE_CONNECTION_PLUGINS": str(PLAYBOOKS / "connection_plugins"),
            "ANSIBLE_HOME": str(folder),
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_PIPELINING": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        },
        on_line,
    )


def _pack(tree: Path, image: Path) -> None:
    image.mkdir()
    for name in ("kernel", "initrd", "runsc"):
        (tree / "boot" / name).rename(image / name)
    # The disk barely exceeds its files, since each machine adds the size that it asks for.
    used = int(run("du", "--summarize", "--block-size=1M", tree).split()[0])
    size = f"{used * 21 // 20 + 256}M"
    mke2fs = ["mke2fs", "-q", "-t", "ext4", "-T", "default", "-b", "4096", "-m", "1"]
    mke2fs += ["-J", "size=64", "-E", "lazy_journal_init"]
    run_contained([*mke2fs, "-d", tree, image / "disk", size], {}, lambda _: None)
    sync_folder(image)


def _proxies() -> dict[str, str]:
    """Return the host's proxy variables, which serve the build and stay out of the image."""
    return {name: os.environ[name] for name in _PROXY_VARIABLES if name in os.environ}

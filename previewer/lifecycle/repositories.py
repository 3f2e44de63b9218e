"""Finding a repository by its name, whether or not it has sent a webhook yet."""

import re

from previewer.errors import NotFound
from previewer.lifecycle.context import Context
from previewer.model import Repository


def find_repository(context: Context, full_name: str) -> Repository:
    full_name = full_name.strip()
    if known := context.store.repositories.last(full_name=full_name):
        return known
    settings, github = context.settings.github, context.github
    well_formed = re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", full_name, re.ASCII)
    if not (settings and github and well_formed and settings.allows(full_name)):
        raise NotFound(
            f"This server does not serve a repository {full_name[:200]}.",
            "Write it as OWNER/REPO. The operator lists them in github.repositories.",
        )
    return context.store.repositories.put(github.repository(full_name))

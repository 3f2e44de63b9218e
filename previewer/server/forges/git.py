"""The credentials with which a repository's submodules and large files are fetched."""

from functools import partial

from previewer.server.forges.reader import Reader
from previewer.server.model import Repository
from previewer.server.source.submodules import Credentials


def git_credentials(reader: Reader, repository: Repository, trusted: bool) -> Credentials:
    token_for = reader.submodule_token if trusted else lambda _: None
    return Credentials(repository.clone_url, partial(reader.git_token, repository), token_for)

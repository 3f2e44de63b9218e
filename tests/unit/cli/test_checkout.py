"""The commit that `up --dirty` makes."""

import pytest

from previewer.cli import checkout as local
from tests.support.cli import Checkout


@pytest.fixture
def repo(tmp_path):
    repo = Checkout(tmp_path / "my: app")
    repo.commit({"kept": "1", "edited": "1", "deleted": "1", ".gitignore": ".env\n"})
    return repo


def files_of(checkout):
    return {line.partition(b" ")[2].decode() for line in checkout.objects().values()} - {""}


def state_of(repo):
    return {each: each.read_bytes() for each in repo.path.rglob("*") if each.is_file()}


def test_it_has_what_git_does_not_ignore_and_leaves_the_checkout_as_it_is(repo, tmp_path_factory):
    (repo.path / "sub").mkdir()
    for name in ("edited", "staged", "sub/untracked", ".env"):
        (repo.path / name).write_text(name)
    (repo.path / "deleted").unlink()
    repo.git("add", "staged")
    before, shas = state_of(repo), set()
    for folder in (repo.path, repo.path / "sub"):
        checkout = local.Checkout(folder)
        assert checkout.dirty
        checkout.include_changes(tmp_path_factory.mktemp("scratch"))
        assert files_of(checkout) == {
            "kept",
            "edited",
            "staged",
            "sub",
            "sub/untracked",
            ".gitignore",
        }
        shas.add(checkout.sha)
    assert len(shas) == 1 and state_of(repo) == before


def test_it_leaves_out_env_files_that_git_does_not_track(repo, tmp_path_factory):
    repo.commit({".gitignore": "", ".env.test": "1"})
    (repo.path / "sub").mkdir()
    private = {".env", ".env.local", ".envrc", "sub/prod.env", "sub/.dev.vars"}
    harmless = {".env.test", ".env.staged", ".env.example", "sub/env.py"}
    for name in private | harmless:
        (repo.path / name).write_text(name)
    repo.git("add", ".env.staged")
    checkout = local.Checkout(repo.path / "sub")
    checkout.include_changes(tmp_path_factory.mktemp("scratch"))
    assert files_of(checkout) & (private | harmless) == harmless
    assert all(name in checkout.omission for name in private)


def test_it_follows_edits_and_commits(repo, tmp_path_factory):
    checkout, scratch = local.Checkout(repo.path), tmp_path_factory.mktemp("scratch")
    head, seen = checkout.sha, []
    for text in ("2", "3", "1"):
        (repo.path / "edited").write_text(text)
        checkout.include_changes(scratch)
        seen.append(checkout.sha)
    assert len(set(seen)) == 3 and seen[-1] == head
    head = repo.commit({"edited": "4"})
    checkout.include_changes(scratch)
    assert checkout.sha == head


@pytest.mark.parametrize(
    "url",
    ["git@github.com:acme/shop.git", "https://me@ghe.test/acme/shop/", "ssh://git@h:22/acme/shop"],
)
def test_its_repository_is_that_of_origin(repo, url):
    assert local.Checkout(repo.path).repository is None
    repo.git("remote", "add", "origin", url)
    assert local.Checkout(repo.path).repository == "acme/shop"

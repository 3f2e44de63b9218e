import pytest

from previewer.common.config import package_tools
from previewer.server.forges.github.schemas import Repo
from previewer.server.model import now
from previewer.server.store import Store
from tests.support.github import FullGitHub, forge_for


@pytest.fixture(params=["token", "app-on-enterprise"])
def github(request, tmp_path):
    app = request.param != "token"
    with FullGitHub(tmp_path / "github", app=app, enterprise=app) as github:
        yield github


@pytest.fixture
def repo(github):
    return github.create_repository("acme/shop", {"README": "A shop\n" * 20})


@pytest.fixture
def pull(repo):
    repo.push("feature", {"app.py": "1"})
    return repo.open_pull_request("feature")


@pytest.fixture
def repository(repo):
    return Repo(**repo.json()).record(None, now())


@pytest.fixture
def forge(github):
    return forge_for(github.settings("acme/shop", "acme/missing", "other/*"))


@pytest.fixture
def client(forge):
    return forge.reader


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "previewer.db")
    yield store
    store.close()


@pytest.fixture(autouse=True)
def no_package_index(monkeypatch):
    """A firewall would ask the real index where it keeps its files."""
    monkeypatch.setattr(package_tools, "default_pip_files", str)

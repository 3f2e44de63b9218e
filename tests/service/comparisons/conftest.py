import pytest

from tests.support.database_servers import Servers


@pytest.fixture(scope="module")
def servers():
    with Servers() as servers:
        yield servers

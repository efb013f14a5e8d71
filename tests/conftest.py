import pytest

pytest.register_assert_rewrite("tests.support", "tests.query.crossed.pair")


@pytest.fixture
def database(tmp_path):
    from tests.support.engine import Database

    database = Database(tmp_path / "data")
    yield database
    database.close()


@pytest.fixture
def oracle():
    from tests.support.oracle import Oracle

    return Oracle()


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """One daemon for the whole run, so give your tables names of their own."""
    from tests.support.daemon import Daemon

    with Daemon(tmp_path_factory.mktemp("daemon"), "--metrics", "127.0.0.1:0") as running:
        yield running

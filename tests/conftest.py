import pytest

pytest.register_assert_rewrite("tests.support")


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

import pytest

from tests.query.rules.fuzzing import build
from tests.support.engine import Database


@pytest.fixture(scope="module")
def both(request, tmp_path_factory):
    """Our database and the oracle, with as many facts as the module's FACT_COUNT."""
    database = Database(tmp_path_factory.mktemp("rules"))
    yield database, build(database, request.module.FACT_COUNT)
    database.close()

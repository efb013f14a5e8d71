import pytest

from tests.support.engine import sqlstate_of

PAST_A_LIMIT = {
    "tokens": "SELECT 1 IN (" + "1," * 130_000 + "1)",
    "joins": "FROM range(1) a" + "".join(f", range(1) a{i}" for i in range(201)),
    "brackets": "SELECT " + "(" * 2000 + "1" + ")" * 2000,
    "a value's type": "SELECT " + "[" * 70 + "1" + "]" * 70,
    # Freeing so deep a type would overflow the stack.
    "a column's type": "CREATE TABLE t (a INT" + "[]" * 100_000 + ")",
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_statement_past_a_limit_is_refused(database, name):
    assert sqlstate_of(database.session, PAST_A_LIMIT[name]) == "54001"


def test_the_deepest_type_can_be_read(database):
    database.run(f"CREATE TABLE t (a INT{'[]' * 60}); INSERT INTO t VALUES ([[]])")
    assert database.rows("FROM t") == [([[]],)]

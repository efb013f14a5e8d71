import datetime
from decimal import Decimal

import pytest

from tests.support.spark import assert_same


def read(spark, shop, table, **options):
    return spark.read.format("stylobate").options(table=table, **options).load(str(shop.data_dir))


CONDITION = "day >= '2026-04-25' AND amount < 99.5 AND note LIKE 'n{1%' AND id % 2 = 0"
COLUMNS = "id, day, amount, note"


def test_sparks_filters_are_pushed_down_on_request(spark, shop):
    sales = read(spark, shop, "sales", columns=COLUMNS, tasks=100, push_filters=True)
    task_count, some = sales.rdd.getNumPartitions(), sales.where(CONDITION)
    assert_same(some, shop.sql.query(f"SELECT {COLUMNS} FROM sales WHERE {CONDITION}"))
    plan = some._jdf.queryExecution().executedPlan().toString()
    (left_to_spark,) = (line for line in plan.splitlines() if "Filter (" in line)
    assert "id" in left_to_spark
    assert "amount" not in left_to_spark
    assert some.rdd.getNumPartitions() < task_count


def test_one_querys_filter_does_not_reach_the_next(spark, shop):
    some = read(spark, shop, "sales", columns=COLUMNS, where=CONDITION)
    assert some.where("id < 0").count() == 0
    assert_same(some, shop.sql.query(f"SELECT {COLUMNS} FROM sales WHERE {CONDITION}"))


def test_nested_variant_and_widened_types(spark, shop):
    shop.sql.execute(
        """CREATE TABLE kinds (menu STRUCT(item VARCHAR, price UBIGINT)[], place STRUCT(zip INT),
          tags MAP(VARCHAR, UUID), doc VARIANT, big HUGEINT, seen TIMESTAMP_S, raw BLOB);
        INSERT INTO kinds VALUES
          ([{item: 'tea', price: 18446744073709551615}, NULL], {zip: 7},
           MAP {'a': '00000000-0000-0000-0000-00000000000f'}, '{"n":[1,{"b":null}]}'::JSON,
           -100000000000000000000, '2026-01-02 03:04:05', '\\xFF'),
          (NULL, {zip: 8}, NULL, NULL, NULL, NULL, NULL),
          ([], NULL, MAP {}, '1'::JSON, 0, NULL, '')"""
    )
    rows = read(spark, shop, "kinds", push_filters=True).where("place.zip IN (7, 8)")
    full, empty = rows.orderBy("place").toArrow().to_pylist()
    assert full == {
        "menu": [{"item": "tea", "price": Decimal(2**64 - 1)}, None],
        "place": {"zip": 7},
        "tags": [("a", "00000000-0000-0000-0000-00000000000f")],
        "doc": '{"n":[1,{"b":null}]}',
        "big": Decimal(-(10**20)),
        "seen": datetime.datetime(2026, 1, 2, 3, 4, 5),
        "raw": b"\xff",
    }
    assert empty == dict.fromkeys(full) | {"place": {"zip": 8}}
    paths = read(spark, shop, "kinds", columns="doc:n[0]::int AS first").where("first > 0")
    assert [row.first for row in paths.collect()] == [1]


def test_a_misspelt_option_is_named(spark, shop):
    with pytest.raises(Exception, match='did you mean "columns"'):
        read(spark, shop, "sales", colums="id")

"""The designer on a real engine. Its background rounds are run by hand, on a made-up clock."""

from types import SimpleNamespace as Fake

import numpy as np
import pytest

from stylobate.designer import design, estimates, usage
from stylobate.designer.candidates import Candidate
from stylobate.designer.estimates import distinct_count
from stylobate.designer.needs import Cost
from stylobate.query.designing.service import designer_of
from tests.support.engine import Database, sqlstate_of

ROW_COUNT = 400_000
# A customer has one country, and a product one category.
SALES = f"""
    CREATE TABLE sales ORDER BY ts AS
    SELECT TIMESTAMP '2026-01-01' + to_seconds(i * 31536000 // {ROW_COUNT}) AS ts, customer,
           'country ' || hash(customer) % 20 AS country, product,
           'category ' || product % 12 AS category, hash(i, 4) % 1000000007 AS receipt,
           (hash(i, 3) % 9999 / 100)::DECIMAL(9,2) AS amount
    FROM (SELECT i, (pow(hash(i, 1) % 10000 / 1e4, 2) * 30000)::INTEGER AS customer,
                 pow(500, hash(i, 2) % 10000 / 1e4)::INTEGER AS product
          FROM range({ROW_COUNT}) AS t(i))
"""
BY_DAY = "SELECT ts::date, sum(amount) FROM sales WHERE ts >= '2026-0{0}-1{0}' GROUP BY 1"
BY_PRODUCT = (
    "SELECT category, product, count(*) FROM sales WHERE country = 'country {}' GROUP BY ALL"
)
BUYERS = "SELECT count(DISTINCT customer) FROM sales WHERE country = 'country {}'"
DETAIL = "SELECT product, amount FROM sales WHERE customer = 100{}"
DASHBOARD = [BY_DAY, BY_PRODUCT, BUYERS, DETAIL]
DESIGNED = "SELECT name FROM sys.projections WHERE origin = 'designer'"


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("designer"))
    database.run(SALES.replace("sales", "original"))
    yield database
    database.close()


@pytest.fixture
def store(loaded, monkeypatch):
    monkeypatch.setattr(estimates, "SAMPLE_ROWS", 20_000)  # So that it has to extrapolate.
    loaded.run("DROP TABLE IF EXISTS sales; CREATE TABLE sales CLONE original")
    loaded.restart()
    loaded.run("SET result_cache = off")
    return loaded


def run(store, queries, times=3):
    for number in range(1, times + 1):
        for sql in queries:
            store.run(sql.format(number % 3 + 1))


def read_by(store, sql):
    store.run(sql.format(4))
    return store.last_query


class Clock:
    def __init__(self, store):
        self.designer, self.now = designer_of(store.engine), 1e9

    def pass_seconds(self, seconds=3, applies=True):
        self.designer.step(applies, self.now)
        self.now += seconds
        self.designer.step(applies, self.now)


def test_a_design_serves_other_literals_within_its_budget(store):
    run(store, DASHBOARD)
    expected = [sorted(store.rows(sql.format(4))) for sql in DASHBOARD]
    proposed = store.rows("SELECT name, state FROM design_store()")
    assert {state for _, state in proposed} == {"proposed"}
    assert store.rows(DESIGNED) == []
    assert store.rows("SELECT name, state FROM design_store(true)") == [
        (n, "done") for n, _ in proposed
    ]
    for sql, rows in zip(DASHBOARD, expected, strict=True):
        assert sorted(store.rows(sql.format(4))) == rows
        assert read_by(store, sql).rows_scanned < ROW_COUNT / 5, sql
    for name, *ratios in store.rows(
        "SELECT name, estimated_rows / row_count, estimated_bytes / used_bytes"
        " FROM sys.designs JOIN sys.projections USING (name)"
    ):
        assert all(0.5 < ratio < 2 for ratio in ratios), (name, ratios)
    sizes = "SELECT origin, sum(used_bytes)::BIGINT FROM sys.projections WHERE table_name = 'sales'"
    used = dict(store.rows(f"{sizes} GROUP BY 1"))
    assert used["designer"] <= used["user"] / 2
    assert store.rows("FROM design_store()") == []


def test_proposals_are_statements_that_run(store):
    workload = ";\n".join(sql.format(1) for sql in DASHBOARD)
    assert store.rows("FROM design_store(false, 0, $1)", workload) == []
    for (ddl,) in store.rows("SELECT ddl FROM design_store(false, 0.5, $1)", workload):
        store.run(ddl)
    assert all(read_by(store, sql).projections != "sales_super" for sql in DASHBOARD)
    assert sqlstate_of(store.session, "FROM design_store(true, 0.5, 'DROP TABLE sales')") == "42601"
    assert sqlstate_of(store.connect("guest", False), "FROM design_store()") == "42501"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT country, rank() OVER (ORDER BY sum(amount)) AS r FROM sales GROUP BY 1 ORDER BY r",
        "SELECT country, category, max(amount) FROM sales GROUP BY ROLLUP (country, category)",
    ],
)
def test_groups_below_windows_and_rollups_get_summaries(store, sql):
    [(name,)] = store.rows("SELECT name FROM design_store(true, 0.5, $1)", sql)
    assert read_by(store, sql).projections == name


def test_what_needs_the_rows_themselves_gets_no_summary(store):
    calls = ("mode(product)", "median(amount)", "arg_max(product, ts)", "stddev(amount)")
    workload = ";".join(f"SELECT country, {call} FROM sales GROUP BY 1" for call in calls)
    assert store.rows("FROM design_store(false, 0.5, $1)", workload) == []


def test_auto_waits_for_repeats_then_follows_the_workload(store, monkeypatch):
    monkeypatch.setattr(usage, "IDLE_QUERIES", 10)
    store.run("CREATE PROJECTION mine AS SELECT category, max(receipt) FROM sales GROUP BY 1")
    clock = Clock(store)
    run(store, [BY_DAY], times=2)
    clock.pass_seconds()
    run(store, [BY_DAY], times=1)
    clock.pass_seconds(applies=False)
    assert store.rows(DESIGNED) == []
    [(first,)] = store.rows("SELECT name FROM sys.designs WHERE state = 'proposed'")
    clock.pass_seconds()
    assert read_by(store, BY_DAY).projections == first
    clock.pass_seconds(3600)  # No query has passed it over, so it stays.
    run(store, [BY_PRODUCT], times=12)
    clock.pass_seconds()
    clock.pass_seconds()
    second = read_by(store, BY_PRODUCT).projections
    assert store.rows(DESIGNED) == [(second,)]
    store.restart()
    run(store, [BY_DAY], times=30)
    Clock(store).pass_seconds()
    assert store.rows(DESIGNED) == [(second,)], "what was just dropped must not come straight back"
    history = store.rows("SELECT action, name FROM sys.designs WHERE name IN ($1, 'mine')", first)
    assert history == [("create", first), ("drop", first)]


def test_heavy_loading_outweighs_a_few_queries(store):
    run(store, [BY_DAY], times=1)
    assert len(store.rows("FROM design_store()")) == 1
    store.run("INSERT INTO sales FROM original LIMIT 100000")
    assert store.rows("FROM design_store()") == []


def test_only_an_automatic_order_is_changed(store):
    store.run("CREATE TABLE free AS SELECT ts, country, receipt FROM original")
    query = "SELECT * FROM {} WHERE receipt = 500000000"
    for table, actions in {"sales": [], "free": [("sort",)]}.items():
        actions_of = "SELECT action FROM design_store(true, 0.5, $1)"
        assert store.rows(actions_of, query.format(table)) == actions
    order = store.value("SELECT sort_order FROM sys.projections WHERE name = 'free_super'")
    assert order.startswith("receipt")
    assert store.value("SELECT count(*) FROM free") == ROW_COUNT


def test_nothing_is_built_whose_work_an_older_projection_shares_with_a_new_one(monkeypatch):
    def layout(id_, name, origin="designer"):
        return Fake(id=id_, name=name, origin=origin, kind="summary", is_order_automatic=False)

    whole = Fake(definition=layout(1, "super", "user"), live_count=10**7, size=10**9)
    older = Fake(definition=layout(2, "older"), live_count=10**6, size=10**8)
    table = Fake(super=whole, projections=[whole, older], last_definition=None)
    slow, fast = Cost(10**7), Cost(4096)
    needs = [
        Fake(sql="", weight=1, run_count=1, loaded_rows=0, costs=costs)
        for costs in ({1: slow}, {1: slow, 2: fast}, {1: slow})
    ]
    offered = [
        Candidate(layout(0, "small"), estimates.Size(1, 1), [fast, fast, None]),
        Candidate(layout(0, "large"), estimates.Size(1, 10**6), [fast, None, fast]),
    ]
    monkeypatch.setattr(design, "used_bytes", lambda projection: projection.size)
    monkeypatch.setattr(design, "Candidates", lambda *_: Fake(all=lambda _: offered))
    changes = design.design(table, needs, 0.5, (), None, None)
    assert [(change.action, change.layout.name) for change in changes] == [("create", "large")]


@pytest.mark.parametrize("skew", [0, 0.5, 1, 1.3])
@pytest.mark.parametrize("key_count", [1000, 100_000, 2_000_000])
def test_distinct_counts_from_a_fiftieth(skew, key_count):
    random = np.random.default_rng(1)
    chances = np.arange(1.0, key_count + 1) ** -skew
    counts = random.poisson(chances / chances.sum() * 5_000_000)
    counts = counts[counts > 0]
    sampled = random.binomial(counts, 1 / 50)
    assert 0.5 < distinct_count(sampled[sampled > 0], 50) / len(counts) < 2

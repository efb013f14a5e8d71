import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from stylobate.catalog.definitions import ProjectionDef, SortKey
from stylobate.catalog.options import StoreOptions
from stylobate.catalog.state import ContainerRef, Projection, Segment
from stylobate.errors import CancelledError
from stylobate.format.ordering import sort_indices
from stylobate.format.segment_hash import segment_hash
from stylobate.projections.runs import group_runs
from stylobate.runtime.cancel import CancelToken
from stylobate.runtime.memory import MemoryBudget
from stylobate.tuple_mover import policy
from stylobate.tuple_mover.check import check
from stylobate.tuple_mover.merging import merge_sorted
from tests.support.files import eventually
from tests.support.stores import ID, NOTE, ordered, sample


def run_of(id_, row_count, partition=None):
    return ContainerRef(id_, None, row_count, 8 * row_count, partition, Segment(), (), id_, id_)


def planned(refs, merges_all=False):
    plans = policy.plan_mergeouts(
        Projection(ProjectionDef(), tuple(refs)), StoreOptions(), merges_all
    )
    return [ref for run in plans[0].runs for ref in run.refs] if plans else []


@pytest.mark.parametrize(
    ("sizes", "merged"),
    [
        ([10, 10, 10], []),
        ([10, 10, 10, 10, 5000], [10, 10, 10, 10]),
        ([5000] * 4 + [10] * 4, [10] * 4),  # The cheaper stratum goes first.
        ([1_400_000] * 5, []),  # One unsorted load.
        ([1_400_000] * 8, [1_400_000] * 8),
        ([100_000_000] * 8, []),  # Too large to track within the memory budget.
    ],
)
def test_which_runs_are_merged(sizes, merged):
    assert [ref.row_count for ref in planned(map(run_of, range(len(sizes)), sizes))] == merged


def test_a_full_merge_of_too_many_runs_rewrites_few_rows_twice():
    refs = [run_of(id_, 1000) for id_ in range(policy.MERGE_INPUTS_MAX + 2)]
    assert len(planned(refs, merges_all=True)) == 3
    assert len(planned(refs[2:], merges_all=True)) == policy.MERGE_INPUTS_MAX


def test_a_full_merge_waits_until_every_container_is_sorted():
    layout, unsorted = ProjectionDef(sort_order=(SortKey(1),)), run_of(9, 10)
    refs = tuple(replace(run_of(id_, 10), order=layout.order) for id_ in range(4))
    assert policy.plan_mergeouts(Projection(layout, refs), StoreOptions(), True)
    assert not policy.plan_mergeouts(Projection(layout, (*refs, unsorted)), StoreOptions(), True)


def test_partitions_are_never_merged_together():
    assert planned([run_of(id_, 10, str(id_)) for id_ in range(9)], merges_all=True) == []


def test_steady_inserts_keep_few_runs_and_are_rewritten_a_logarithmic_number_of_times():
    refs, written = [], 0
    for id_ in range(1024):
        refs.append(run_of(id_, 1024))
        while inputs := planned(refs):
            row_count = sum(ref.row_count for ref in inputs)
            refs = [ref for ref in refs if ref not in inputs] + [run_of(id_, row_count)]
            written += row_count
        assert len(refs) <= 16
    assert written <= 5 * 1024 * 1024


def test_writers_are_slowed_only_when_mergeout_is_far_behind():
    def delay(refs):
        return policy.write_delay_seconds(Projection(ProjectionDef(), tuple(refs)))

    assert delay(run_of(id_, 10, str(id_)) for id_ in range(500)) == 0
    assert (
        0
        < delay(run_of(id_, 10) for id_ in range(100))
        < delay(run_of(id_, 10) for id_ in range(200))
    )


@pytest.mark.parametrize("seed", range(8))
def test_streams_merge_in_order_and_in_bounded_pieces(seed):
    chance = random.Random(seed)
    spread = chance.choice([3, 1000])
    lists = [
        sorted(start + chance.randrange(spread) for _ in range(chance.randrange(90)))
        for start in (0, 0, 1, 500, 5000)
    ]
    streams = [
        iter([pa.table({"k": pa.array(keys[at : at + 5], pa.int64())}) for at in range(0, 95, 5)])
        for keys in lists
    ]
    pieces = list(merge_sorted(streams, lambda rows: sort_indices([rows["k"]])))
    assert pa.concat_tables(pieces)["k"].to_pylist() == sorted(
        key for keys in lists for key in keys
    )
    assert max(map(len, pieces)) <= 2 * 5 * len(lists)


def test_segments_split_as_they_grow_into_disjoint_ordered_runs(rig):
    rig.create(segment_by=(ID,))
    for start in range(5):
        rig.insert(sample(range(start, 200, 5)))
    assert {ref.segment for ref in rig.refs()} == {Segment()}
    rig.mover.mergeout()
    runs = group_runs(rig.refs())
    assert sorted(run.refs[0].segment for run in runs) == [(2, prefix) for prefix in range(4)]
    for run in runs:
        ids = pa.chunked_array(ref.file.container.read(ID) for ref in run.refs)
        assert ids.to_pylist() == sorted(ids.to_pylist())
        assert set(segment_hash([ids]) >> np.uint64(62)) == {run.refs[0].segment.prefix}
    assert rig.rows() == ordered(sample(range(200)))


@pytest.mark.parametrize("nth_file", [1, 2])
@pytest.mark.parametrize("race", ["delete", "truncate", "load"])
@pytest.mark.parametrize("task", ["moveout", "mergeout", "fill"])
def test_a_write_that_lands_during_a_task_is_kept(rig, monkeypatch, task, race, nth_file):
    rig.create()
    rig.project()
    for ids in (range(0, 60, 2), range(1, 60, 2), range(60, 70)):
        before = rig.insert(sample(ids))
    write, calls = rig.store.files.write, []

    def write_and_race(*arguments, **more):
        calls.append(None)
        if len(calls) == nth_file:
            rig.insert(sample(range(70, 100) if race == "load" else [70]))
            rig.delete(*(() if race == "truncate" else ("grp", "=", 1)))
        return write(*arguments, **more)

    monkeypatch.setattr(rig.store.files, "write", write_and_race)
    rig.project("late", (NOTE, ID), (NOTE,)) if task == "fill" else getattr(rig.mover, task)()
    assert len(calls) >= nth_file
    kept = {"delete": range(71), "truncate": (), "load": range(100)}[race]
    rig.restart()
    assert rig.rows() == ordered(row for row in sample(kept) if row[1] != 1)
    assert rig.rows(epoch=before) == ordered(sample(range(70)))
    assert check(rig.mover) == []


def test_a_cancelled_fill_leaves_nothing(rig, monkeypatch):
    rig.create()
    rig.insert(sample(range(200)))
    files, cancel, write = rig.files(), CancelToken(), rig.store.files.write
    monkeypatch.setattr(rig.store.files, "write", lambda *a, **k: cancel.cancel() or write(*a, **k))
    with pytest.raises(CancelledError):
        rig.mover.create_projection(rig.table(), ProjectionDef("p", (ID,)), cancel)
    assert rig.files() == files
    assert [(task["task"], task["state"]) for task in rig.mover.status()] == [("fill", "failed")]


def test_purge_waits_for_the_ahm_and_then_removes_rows_and_columns(rig):
    rig.create()
    rig.insert(sample(range(30)))
    rig.delete("id", "=", 3)
    rig.alter(lambda table: table.without_column("note"))
    for row_count, column_count in [(30, 3), (29, 2)]:
        rig.mover.purge()
        (ref,) = rig.refs()
        assert (ref.row_count, len(ref.file.container.column_types)) == (row_count, column_count)
        rig.store.make_ahm_now()
    assert rig.files() == [ref.file.path]


def test_the_background_moves_out_by_age_then_merges_and_purges(open_rig):
    rig = open_rig(moveout_age_seconds=0, history_seconds=0)
    rig.create()
    for ids in (range(20), range(20), range(20), [20]):
        rig.insert(sample(ids))
    rig.delete("id", "<", 10)
    rig.mover.start()

    def stored_rows_and_spare_files():
        rig.store.mover_wanted.set()
        return sum(ref.row_count for ref in rig.refs()), len(rig.files()) - len(rig.refs())

    eventually(stored_rows_and_spare_files, (31, 0), seconds=60)
    assert rig.rows() == ordered(sample([*range(10, 20)] * 3 + [20]))


def test_a_full_wos_slows_writers_and_sends_rows_to_containers(open_rig):
    rig = open_rig(memory=MemoryBudget(50_000))
    rig.create()
    for id_ in range(6):
        rig.insert(sample([id_]))
    assert rig.store.log.wos_bytes < 2 * rig.options.memory.wos_bytes
    assert rig.refs() and rig.rows() == sample(range(6))


def test_a_full_mergeout_ends_while_writes_go_on(rig, monkeypatch):
    rig.create()
    rig.project()
    for _ in range(2):
        rig.insert(sample(range(20)))
    run, tasks = rig.mover.upkeep.journal.run, []

    def run_and_write(*arguments):
        written = run(*arguments)
        tasks.append(arguments[0])
        assert len(tasks) < 8
        rig.insert(sample(range(20)))
        rig.delete("id", "=", len(tasks))
        return written

    monkeypatch.setattr(rig.mover.upkeep.journal, "run", run_and_write)
    rig.mover.mergeout()
    assert tasks == ["mergeout", "mergeout"]


def test_small_merges_of_many_partitions_share_a_plan(rig, monkeypatch):
    rig.create(partition_by=ID)
    for _ in range(2):
        rig.insert(sample(range(20)))
    plan, calls = policy.plan_mergeouts, []
    monkeypatch.setattr(policy, "plan_mergeouts", lambda *given: calls.append(0) or plan(*given))
    rig.mover.mergeout()
    assert (len(rig.refs()), len(calls)) == (20, 2)
    assert rig.rows() == ordered(sample(range(20)) * 2)

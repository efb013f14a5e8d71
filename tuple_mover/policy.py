"""What the tuple mover should do next. Pure functions: no clock, disk or lock.

Mergeout is size-tiered. Four runs of one stratum become one run of a higher stratum, so a row
is rewritten about log4(n) times, and each partition and segment keeps at most three runs in
each stratum.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from stylobate.catalog.definitions import ProjectionDef
from stylobate.catalog.options import StoreOptions
from stylobate.catalog.state import ContainerRef, Projection, Segment
from stylobate.catalog.wos import Wos
from stylobate.format.leaves import BLOCK_ROWS
from stylobate.projections.runs import STRATUM_RATIO, Run, group_runs
from stylobate.projections.writer import segment_bits

MERGE_INPUTS_MAX = 32
# Runs of full containers scan well as they are, so one large load is not rewritten at once.
LARGE_MERGE_INPUTS_MIN = 8
PURGE_FRACTION = 0.2
_RUNS_TOLERATED = 64
_DELAY_SECONDS_PER_RUN = 0.002
_DELAY_SECONDS_MAX = 1.0


@dataclass(frozen=True, slots=True)
class MergePlan:
    runs: tuple[Run, ...]  # Of one partition and segment.
    segment_bits: int


def is_moveout_due(wos: Wos, age_seconds: float, total_bytes: int, options: StoreOptions) -> bool:
    """`total_bytes` is the size of all tables' WOS."""
    budget_bytes = options.memory.wos_bytes
    is_pressed = total_bytes > budget_bytes // 4 and wos.size_bytes > total_bytes // 1024
    is_ripe = wos.row_count >= options.moveout_rows or age_seconds >= options.moveout_age_seconds
    return wos.row_count > 0 and (is_pressed or is_ripe)


def plan_mergeouts(
    projection: Projection, options: StoreOptions, merges_all: bool = False
) -> list[MergePlan]:
    """The merges that are due, cheapest first. No two share a run.

    With `merges_all`, any is due that leaves fewer runs or splits a segment.
    """
    if merges_all and not all(ref.is_in(projection.definition) for ref in projection.live_refs):
        return []  # Or each container, once sorted, would be merged with all before it.
    plans = []
    for segment, runs in _groups(projection):
        for tier in [runs] if merges_all else _full_strata(runs, options):
            chosen = _smallest(tier, options, merges_all)
            row_count = sum(ref.live_count for run in chosen for ref in run.refs)
            bits = segment_bits(projection.definition, row_count, segment.bits, options)
            is_enough = len(chosen) >= (2 if merges_all else STRATUM_RATIO)
            if is_enough or (merges_all and bits > segment.bits):
                plans.append((row_count, MergePlan(chosen, bits)))
    return [plan for _, plan in sorted(plans, key=lambda pair: pair[0])]


def _groups(projection: Projection) -> Iterator[tuple[Segment, list[Run]]]:
    groups = defaultdict(list)
    for ref in projection.live_refs:
        if ref.is_in(projection.definition):
            segment = ref.segment if projection.definition.segment_by else Segment()
            groups[ref.partition, segment].append(ref)
    return ((segment, group_runs(refs)) for (_, segment), refs in groups.items())


def _full_strata(runs: list[Run], options: StoreOptions) -> Iterator[list[Run]]:
    strata = defaultdict(list)
    for run in runs:
        strata[run.stratum].append(run)
    for stratum in strata.values():
        large_count = sum(_is_large(run, options) for run in stratum)
        if len(stratum) >= (LARGE_MERGE_INPUTS_MIN if large_count else STRATUM_RATIO):
            yield stratum


def _is_large(run: Run, options: StoreOptions) -> bool:
    raw_bytes = sum(ref.raw_bytes for ref in run.refs)
    return (
        run.row_count >= options.container_rows // 4 or raw_bytes >= options.memory.run_bytes // 4
    )


def _smallest(runs: list[Run], options: StoreOptions, merges_all: bool) -> tuple[Run, ...]:
    """As many as one merge may take, oldest first so that ties keep their order of arrival."""
    # A merge remembers where each row went, in four bytes, and should read whole blocks.
    rows_left, bytes_left = min(options.memory.run_bytes // 2, 1 << 31), options.memory.run_bytes
    chosen: list[Run] = []
    for run in sorted(runs, key=lambda run: run.row_count)[:MERGE_INPUTS_MAX]:
        first = run.refs[0]
        rows_left -= run.row_count
        bytes_left -= first.raw_bytes * min(first.row_count, BLOCK_ROWS) // first.row_count
        if rows_left >= 0 and (bytes_left >= 0 or len(chosen) < LARGE_MERGE_INPUTS_MIN):
            chosen.append(run)
    if merges_all and rows_left >= 0 and 1 < len(chosen) < len(runs):
        # The first merge takes only so many that each later one is full, as in a Huffman code.
        del chosen[(len(runs) - 2) % (len(chosen) - 1) + 2 :]
    return tuple(sorted(chosen, key=lambda run: run.refs[0].run))


def is_rewrite_due(
    ref: ContainerRef, layout: ProjectionDef, horizon: int, purges_all: bool
) -> bool:
    """Whether to write a container again alone: to sort it, or to purge what no reader can see."""
    purgeable_count = ref.deletes.count_by(horizon)
    if not ref.is_in(layout) or purgeable_count >= PURGE_FRACTION * ref.row_count:
        return True
    # A lender still holds the values that the update replaced.
    has_history = ref.epoch_min < ref.epoch_max or bool(ref.loans)
    return purges_all and (purgeable_count > 0 or (has_history and ref.epoch_max <= horizon))


def expired_refs(projection: Projection, horizon: int) -> list[ContainerRef]:
    refs = projection.refs
    return [ref for ref in refs if ref.retired_epoch is not None and ref.retired_epoch <= horizon]


def write_delay_seconds(projection: Projection) -> float:
    """How long each commit should wait, when mergeout has fallen behind."""
    if len(projection.refs) <= _RUNS_TOLERATED:
        return 0.0
    crowds = (max(Counter(run.stratum for run in runs).values()) for _, runs in _groups(projection))
    excess = max(crowds, default=0) - _RUNS_TOLERATED
    return min(max(0, excess) * _DELAY_SECONDS_PER_RUN, _DELAY_SECONDS_MAX)

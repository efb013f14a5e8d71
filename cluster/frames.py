"""A query as a Spark DataFrame: the workers' scans, and Spark SQL over what they give."""

import pickle
from collections.abc import Iterable, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from stylobate.cluster.places import Place
from stylobate.cluster.pushdown import Division
from stylobate.cluster.replica import planning, read_query
from stylobate.cluster.snapshots import Snapshot
from stylobate.cluster.spelling import Speller
from stylobate.cluster.table_scan import TableScan
from stylobate.cluster.types import spark_schema
from stylobate.cluster.worker import run_numbered
from stylobate.errors import InputError
from stylobate.format.types import canonical_type, conform, engine_type, sql_name
from stylobate.query.execution import Execution
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import Input, Select, Term
from stylobate.query.select.binding import Query
from stylobate.query.select.run import output_schema
from stylobate.query.select.tables import TableRelation
from stylobate.scan.evaluate import evaluate
from stylobate.scan.run import Declined

_JOINS = {"left": "LEFT JOIN", "semi": "LEFT SEMI JOIN"}
_STATED_ROWS_MAX = 1 << 24  # Far more than Spark would broadcast.
_MERGED_IN_ONE_TASK_MAX = 100_000
_LIMIT_MAX = (1 << 31) - 1


def query_frame(
    spark: SparkSession, snapshot: Snapshot, sql: str, params: Sequence[object], time_zone: str
) -> DataFrame:
    if str(spark.conf.get("spark.sql.ansi.enabled")).lower() != "true":
        raise InputError("set spark.sql.ansi.enabled to true, or an overflow would go unnoticed")
    with planning(snapshot, params, time_zone) as execution:
        query, select = read_query(execution, sql)
        schema = output_schema(execution, query)
        return _Frames(spark, snapshot.place, execution, query).frame(select).toDF(*schema.names)


class _Frames:
    def __init__(
        self, spark: SparkSession, place: Place, execution: Execution, query: Query
    ) -> None:
        self._spark, self._place = spark, place
        relations = query.relations.items()
        self._tables = {name: each for name, each in relations if isinstance(each, TableRelation)}
        zone = execution.settings.time_zone
        self._constants = Constants(execution.parameters, zone, self._scalar)
        self._task_count = spark.sparkContext.defaultParallelism

    def frame(self, select: Select) -> DataFrame:
        """Its columns are c0, c1, ..."""
        division = Division(select, self._tables, self._constants)
        aliases = {each: f"t{number}" for number, each in enumerate(select.inputs)}
        frames, known = {}, dict[Term, str]()
        for each, alias in aliases.items():
            if isinstance(each.source, Select):
                frames[alias] = self.frame(each.source)
                terms = list(map(each.column, range(len(each.source.outputs))))
            else:
                scan = division.scans[each]
                frames[alias] = self._scan(scan, is_alone=len(aliases) == 1)
                terms = [*scan.terms, *(scan.measures or ())]
            known |= {t: f"{alias}.c{at}" for at, t in enumerate(terms) if not t.is_constant}
        speller = Speller(known, self._constants)
        source, conditions = _joined(division, aliases, speller), division.where
        source += _clause("WHERE", map(speller.condition, conditions), " AND ")
        if select.keys is not None:
            terms = list(dict.fromkeys([*select.keys, *division.measures]))
            source = _grouped(select.keys, terms, source, known, speller)
            speller = Speller({term: f"g.c{at}" for at, term in enumerate(terms)}, self._constants)
            source += _clause("WHERE", map(speller.condition, select.having), " AND ")
        outputs = _numbered(map(speller.sql, select.outputs))
        sql = f"SELECT {outputs} FROM {source}{self._order_and_limit(select, speller)}"
        return self._spark.sql(sql, None, **frames)

    def _order_and_limit(self, select: Select, speller: Speller) -> str:
        order = (
            f"{speller.comparable(each.term)} {'DESC' if each.descending else 'ASC'} "
            f"NULLS {'FIRST' if each.nulls_first else 'LAST'}"
            for each in select.order
            if not each.term.is_constant
        )
        sql = _clause("ORDER BY", order)
        for keyword, term in (("LIMIT", select.limit), ("OFFSET", select.offset)):
            if (count := self._constants.count(term)) is not None:
                if count > _LIMIT_MAX:
                    raise Declined(f"Spark's {keyword} is at most {_LIMIT_MAX}")
                sql += f" {keyword} {count}"
        return sql

    def _scan(self, scan: TableScan, is_alone: bool) -> DataFrame:
        """With `mapInArrow`, which plans without the three trips to Python that a source takes."""
        tasks = [pickle.dumps(task) for task in scan.tasks(self._place, self._task_count)]
        row_count = scan.output_rows(len(tasks))
        # Spark takes the output to have as many rows as the input, and would broadcast any table
        # that came from a few task numbers. So they are picked from a range of the true size.
        step = max(1, min(row_count, _STATED_ROWS_MAX) // max(1, len(tasks)))
        numbers = self._spark.sql(
            f"SELECT id div {step} FROM range(0, {step * len(tasks)}, 1, {max(1, len(tasks))}) "
            f"WHERE id % {step} = 0"
        )
        frame = numbers.mapInArrow(partial(run_numbered, tasks), spark_schema(scan.schema))
        is_few = scan.measures is not None and row_count <= _MERGED_IN_ONE_TASK_MAX
        # In one partition, groups are merged and sorted with no further shuffle or sampling.
        return frame.repartition(1) if is_alone and is_few and len(tasks) > 1 else frame

    def _scalar(self, select: Select) -> pa.Scalar:
        """An uncorrelated subquery runs now, so that its value can prune the outer scans."""
        values = self.frame(select).limit(2).toArrow()[0]
        if len(values) > 1:
            raise InputError("a subquery used as an expression gives more than one row", "21000")
        type_ = self._constants.type_of(select.outputs[0])
        rows = pa.table({"x": conform(values, canonical_type(values.type))})
        (values,) = evaluate([f"CAST(x AS {sql_name(engine_type(type_))})"], rows)
        return values[0] if len(values) else pa.nulls(1, values.type)[0]


def _joined(division: Division, aliases: dict[Input, str], speller: Speller) -> str:
    """Inner joins come first, with their conditions in WHERE, from which Spark orders them."""
    sql = " JOIN ".join(f"{{{a}}} {a}" for each, a in aliases.items() if each.join == "inner")
    for each, alias in aliases.items():
        if each.join != "inner":
            condition = " AND ".join(map(speller.condition, division.on[each])) or "true"
            if each.join == "not in":
                condition = f"{condition} OR isnull({condition})"
            sql += f" {_JOINS.get(each.join, 'LEFT ANTI JOIN')} {{{alias}}} {alias} ON {condition}"
    return sql


def _grouped(
    keys: list[Term], terms: list[Term], source: str, known: dict[Term, str], speller: Speller
) -> str:
    def merged(term: Term) -> str:
        if term.kind != "aggregate":
            return speller.comparable(term)
        if term not in known:
            return speller.sql(term)
        function, partial_sql = term.name[0], speller.comparable(term)
        return (
            f"coalesce(sum({partial_sql}), 0)"
            if function == "count"
            else f"{function}({partial_sql})"
        )

    grouping = _clause("GROUP BY", map(speller.comparable, keys))
    return f"(SELECT {_numbered(map(merged, terms)) or 'count(*)'} FROM {source}{grouping}) g"


def _numbered(expressions: Iterable[str]) -> str:
    return ", ".join(f"{sql} AS c{position}" for position, sql in enumerate(expressions))


def _clause(keyword: str, parts: Iterable[str], separator: str = ", ") -> str:
    text = separator.join(parts)
    return text and f" {keyword} {text}"

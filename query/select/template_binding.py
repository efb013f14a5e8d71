"""Binds a query whose literals were lifted out, and remembers what the next run can skip."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from stylobate.catalog.definitions import TableDef
from stylobate.errors import DeniedError, InputError
from stylobate.format.types import VARIANT
from stylobate.query.execution import VIEW_KIND
from stylobate.query.relations import Relation
from stylobate.query.select.analysis import analyse
from stylobate.query.select.binding import Query, bind, resolve
from stylobate.query.select.templates import Lifted
from stylobate.query.semistructured.lifted import kind_of
from stylobate.query.semistructured.syntax import without_our_syntax
from stylobate.query.tokens import TableName

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class _Plain(NamedTuple):
    """A binding that changed no text, and holds for as long as its flat tables keep their form."""

    tables: dict[str, TableDef]
    functions: frozenset[str]
    parameters: frozenset[str]


@dataclass(slots=True)
class Template:
    names: list[str]  # Binding settles their schemas.
    is_usable: bool = True
    plain: _Plain | None = None


def bind_template(execution: Execution, sql: str, original: str) -> Query | None:
    """Only for queries on stored tables and views, which cost little to bind a second time."""
    try:
        # A lowering may go by the literals' kinds.
        kinds = [kind_of(each) for each in execution.parameters if isinstance(each, Lifted)]
        template = execution.engine.templates.get(
            (sql, tuple(kinds)), lambda: _read(execution, sql)
        )
        if (plain := template.plain) and (relations := _reopened(execution, plain)):
            return Query(sql, relations, plain.functions, plain.parameters, original=original)
        if not (template.is_usable and all(_is_stored(execution, n) for n in template.names)):
            return None
        query = bind(execution, sql)
    except (InputError, DeniedError):
        return None
    template.is_usable = all(each.is_stored for each in query.relations.values())
    template.plain = _as_plain(execution, query) if query.sql == sql else None
    bound = Query(query.sql, query.relations, query.functions, query.parameters, original=original)
    return bound if template.is_usable else None


def _read(execution: Execution, sql: str) -> Template:
    tables = analyse(execution.engine.database, without_our_syntax(sql)).tables
    return Template([each.name.name for each in tables], is_usable=bool(tables))


def _is_stored(execution: Execution, name: str) -> bool:
    view = execution.view
    return bool(view.find_table(name) or view.get_object(VIEW_KIND, name.lower()))


def _as_plain(execution: Execution, query: Query) -> _Plain | None:
    tables = {}
    for name, relation in query.relations.items():
        table = execution.view.find_table(name)
        if table is None or relation.columns is not table.scan_columns:
            return None
        if any(each.type == VARIANT or pa.types.is_nested(each.type) for each in relation.columns):
            return None
        tables[name] = table
    return _Plain(tables, query.functions, query.parameters)


def _reopened(execution: Execution, plain: _Plain) -> dict[str, Relation] | None:
    relations = {}
    for name, table in plain.tables.items():
        relation = resolve(execution, TableName("", name))
        if not isinstance(relation, Relation) or relation.columns is not table.scan_columns:
            return None
        relations[name] = relation
    return relations

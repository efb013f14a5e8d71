"""Everything that plugs into the engine, one line each."""

from stylobate.query import functions, maintenance, system_tables
from stylobate.query.access import grants, listings, role_statements
from stylobate.query.cluster import containers, lease_statements, leases
from stylobate.query.designing.service import Designer, record_query
from stylobate.query.designing.tables import SYS_DESIGNS
from stylobate.query.extensions import Extensions
from stylobate.query.files import (
    copy,
    definitions,
    external,
    load_history,
    watch_statements,
    watcher,
)
from stylobate.query.postgres import catalog as pg_catalog
from stylobate.query.rules.answer import answer_by_scans
from stylobate.query.rules.pivots import group_under_pivots
from stylobate.query.rules.samples import draw_samples
from stylobate.query.select.tables import resolve_stored
from stylobate.query.semistructured import flex, lowering, macros, row_hooks, udfs
from stylobate.query.statements import (
    alter_table,
    create_table,
    cursors,
    describe,
    drop,
    explain,
    prepared,
    projections,
    queries,
    set_show,
    transactions,
    views,
)
from stylobate.query.summaries.naming import resolve_summary

EXTENSIONS = Extensions(
    # By leading keywords; the longest match wins.
    statements={
        **alter_table.STATEMENTS,
        **containers.STATEMENTS,
        **copy.STATEMENTS,
        **create_table.STATEMENTS,
        **cursors.STATEMENTS,
        **describe.STATEMENTS,
        **drop.STATEMENTS,
        **explain.STATEMENTS,
        **external.STATEMENTS,
        **grants.STATEMENTS,
        **lease_statements.STATEMENTS,
        **pg_catalog.STATEMENTS,
        **flex.STATEMENTS,
        **prepared.STATEMENTS,
        **projections.STATEMENTS,
        **queries.STATEMENTS,
        **role_statements.STATEMENTS,
        **set_show.STATEMENTS,
        **transactions.STATEMENTS,
        **views.STATEMENTS,
        **watch_statements.STATEMENTS,
    },
    # By "schema.name". Those in pg_catalog are also found without their schema.
    system_tables={
        **system_tables.SYSTEM_TABLES,
        **listings.SYSTEM_TABLES,
        **pg_catalog.SYSTEM_TABLES,
        "sys.definitions": definitions.SYS_DEFINITIONS,
        "sys.designs": SYS_DESIGNS,
        "sys.leases": lease_statements.SYS_LEASES,
        "sys.loads": load_history.SYS_LOADS,
        "sys.watches": watch_statements.SYS_WATCHES,
        **flex.SYSTEM_TABLES,
    },
    # Asked in order, for a name that is no system table.
    resolvers=(
        resolve_stored,  # It comes first, so that a table wins over a file of the same name.
        resolve_summary,
        external.resolve_files,
    ),
    # Kinds of catalog object, kept by lower-case name, whose names no table may share.
    relation_kinds=("view", external.EXTERNAL_KIND),
    # Applied to all rows that INSERT, UPDATE, MERGE and COPY write.
    row_hooks=(row_hooks.fill_declared_keys, row_hooks.normalise_sets),
    # Applied in order, each to the outcome of the last.
    lowerings=(
        pg_catalog.lower_catalog_query,
        maintenance.lower_maintenance_call,  # check_store() and the like
        lowering.lower,  # Paths, flex tables and FLATTEN
    ),
    # Tried in order while pushdown is on; the first that answers wins.
    rewrites=(
        record_query,
        answer_by_scans,
        group_under_pivots,
        draw_samples,
    ),
    # Told of a query that the result cache answers, which no rewrite sees.
    recall_hooks=(record_query,),
    functions={
        **functions.FUNCTIONS,
        **pg_catalog.FUNCTIONS,
        **flex.FUNCTIONS,
    },
    # name -> "(a, b) AS body". Defined on first use, and may hide a function of DuckDB's.
    macros={
        **functions.MACROS,
        **pg_catalog.MACROS,
        **macros.MACROS,
    },
    # Run once on the new DuckDB database, before it is locked.
    setups=(udfs.define_functions,),
    # Started in order once the store is open, and closed in reverse. See `Engine.services`.
    services={
        "failed_loads": load_history.FailedLoads,
        "watchers": watcher.Watchers,
        "designer": Designer,
        "leases": leases.Leases,
    },
)

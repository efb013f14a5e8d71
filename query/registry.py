"""Everything that plugs into the engine, one line each."""

from stylobate.query.extensions import Extensions
from stylobate.query.statements import queries

EXTENSIONS = Extensions(
    # By leading keywords; the longest match wins.
    statements={
        **queries.STATEMENTS,
    },
    # By "schema.name". Those in pg_catalog are also found without their schema.
    system_tables={},
    # Asked in order, for a name that is no system table.
    resolvers=(),
    # Kinds of catalog object, kept by lower-case name, whose names no table may share.
    relation_kinds=("view",),
    # Applied to all rows that INSERT, UPDATE, MERGE and COPY write.
    row_hooks=(),
    # Applied in order, each to the outcome of the last.
    lowerings=(),
    # Tried in order while pushdown is on; the first that answers wins.
    rewrites=(),
    functions={},
    # name -> "(a, b) AS body". Defined on first use, and may hide a function of DuckDB's.
    macros={},
    # Run once on the new DuckDB database, before it is locked.
    setups=(),
    # Started in order once the store is open, and closed in reverse. See `Engine.services`.
    services={},
)

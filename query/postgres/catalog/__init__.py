"""pg_catalog and information_schema, as far as psql and the drivers read them."""

from stylobate.query.postgres.catalog import information_schema, tables
from stylobate.query.postgres.catalog.dialect import lower_catalog_query
from stylobate.query.postgres.catalog.functions import FUNCTIONS, MACROS
from stylobate.query.postgres.catalog.statements import STATEMENTS

__all__ = ["FUNCTIONS", "MACROS", "STATEMENTS", "SYSTEM_TABLES", "lower_catalog_query"]

SYSTEM_TABLES = {**tables.SYSTEM_TABLES, **information_schema.SYSTEM_TABLES}

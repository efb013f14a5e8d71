"""The standard's views of the catalog."""

from stylobate.query.postgres.catalog.standard_columns import COLUMNS
from stylobate.query.relations import SystemTable, ViewText

_CLASSES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_TABLE = "current_database() AS table_catalog, nspname AS table_schema, c.relname AS table_name"
_CONSTRAINT = (
    "current_database() AS constraint_catalog, nspname AS constraint_schema,"
    " conname AS constraint_name"
)

_VIEWS = {
    "schemata": """
        SELECT current_database() AS catalog_name, nspname AS schema_name,
               pg_get_userbyid(nspowner) AS schema_owner
        FROM pg_namespace
    """,
    "tables": f"""
        SELECT {_TABLE},
               CASE relkind WHEN 'r' THEN 'BASE TABLE' WHEN 'v' THEN 'VIEW' ELSE 'FOREIGN' END
                   AS table_type,
               if(relkind = 'r', 'YES', 'NO') AS is_insertable_into
        FROM {_CLASSES} WHERE relkind <> 'i'
    """,
    "views": f"""
        SELECT {_TABLE}, pg_view_text(c.oid) AS view_definition
        FROM {_CLASSES} WHERE relkind = 'v'
    """,
    "table_constraints": f"""
        SELECT {_CONSTRAINT}, {_TABLE},
               if(contype = 'p', 'PRIMARY KEY', 'UNIQUE') AS constraint_type,
               'NO' AS is_deferrable, 'NO' AS initially_deferred
        FROM {_CLASSES} JOIN pg_constraint ON conrelid = c.oid
    """,
    "key_column_usage": f"""
        SELECT {_CONSTRAINT}, {_TABLE}, attname AS column_name, attnum::INTEGER AS ordinal_position
        FROM {_CLASSES} JOIN pg_constraint ON conrelid = c.oid
             JOIN pg_attribute ON attrelid = conindid
    """,
}

SYSTEM_TABLES: dict[str, SystemTable | ViewText] = {
    **{f"information_schema.{name}": ViewText(sql) for name, sql in _VIEWS.items()},
    "information_schema.columns": COLUMNS,
}

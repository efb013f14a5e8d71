"""The standard's views of the catalog."""

from stylobate.query.postgres import types as pg
from stylobate.query.relations import ViewText

_CLASSES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_TABLE = "current_database() AS table_catalog, nspname AS table_schema, c.relname AS table_name"
_CONSTRAINT = (
    "current_database() AS constraint_catalog, nspname AS constraint_schema,"
    " conname AS constraint_name"
)
_MODIFIER = f"(nullif(atttypmod, -1) - {pg.MODIFIER_BIAS})"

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
    "columns": f"""
        SELECT {_TABLE}, attname AS column_name, attnum::INTEGER AS ordinal_position,
               adbin AS column_default, if(attnotnull, 'NO', 'YES') AS is_nullable,
               if(attndims > 0, 'ARRAY', format_type(atttypid, -1)) AS data_type,
               if(typname = 'varchar', {_MODIFIER}, NULL)::INTEGER AS character_maximum_length,
               CASE WHEN typname = 'numeric' THEN {_MODIFIER} >> 16
                    WHEN typname LIKE 'int_' THEN typlen * 8
                    WHEN typname = 'float4' THEN 24
                    WHEN typname = 'float8' THEN 53 END::INTEGER AS numeric_precision,
               CASE WHEN typname = 'numeric' THEN {_MODIFIER} & 65535
                    WHEN typname LIKE 'int_' THEN 0 END::INTEGER AS numeric_scale,
               'pg_catalog' AS udt_schema, typname AS udt_name,
               'NO' AS is_identity, 'NEVER' AS is_generated
        FROM {_CLASSES} JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
             LEFT JOIN pg_attrdef ON adrelid = c.oid AND adnum = attnum
        WHERE relkind <> 'i' ORDER BY nspname, relname, attnum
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

SYSTEM_TABLES = {f"information_schema.{name}": ViewText(sql) for name, sql in _VIEWS.items()}

"""SQL: the dialect, statements, rewrite rules and the bridge to DuckDB."""

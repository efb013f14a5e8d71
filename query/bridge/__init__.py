"""The embedded DuckDB, which stores nothing and reaches no file."""

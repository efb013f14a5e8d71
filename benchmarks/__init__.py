"""Stylobate beside DuckDB and ClickHouse: `python -m benchmarks --help`."""

"""What PostgreSQL's clients expect of SQL: its types, value and row formats, and catalogs."""

"""SQL for nested and semi-structured data: paths, flex tables, FLATTEN and their functions."""

"""Users, roles and privileges."""

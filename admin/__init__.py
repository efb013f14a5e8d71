"""The `stylobate` command."""

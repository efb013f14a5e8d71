"""VARIANT: JSON text in memory, one typed leaf per path and kind on disk."""

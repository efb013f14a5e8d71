"""Stylobate, a column-store daemon."""

__version__ = "0.1.0"

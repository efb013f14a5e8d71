"""Stylobate, a column-store daemon. `connect` is the way in from Python."""

from stylobate import errors
from stylobate.client import connect

__all__ = ["__version__", "connect", "errors"]
__version__ = "0.1.0"

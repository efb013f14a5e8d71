"""A `cached_property` for slow work."""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Before Python 3.12 all instances share a lock, so one file's pass would stall all loads.

        Two threads may both compute one instance's value.
        """

        def __init__(self, compute):
            super().__init__(compute)
            self.lock = nullcontext()

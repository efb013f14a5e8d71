"""One module for each suite, with a `measure(run)` and, beside it, its SQL."""

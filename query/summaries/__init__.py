"""Summary projections in SQL: defining them, reading them by name, and using them unasked.

`spelling` writes terms as a summary stores them. `matching` restates a select over a summary, and
`rewrite` picks one and runs that.
"""

"""Writes rows to all of a table's projections, and routes reads to the cheapest."""

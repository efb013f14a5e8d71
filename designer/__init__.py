"""Chooses the projections that pay for the queries seen. It knows their needs, not their SQL."""

"""Watched folders: which records of which files have yet to be loaded."""

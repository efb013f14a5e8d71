"""Statements that read and write files: COPY, external tables and watched folders."""

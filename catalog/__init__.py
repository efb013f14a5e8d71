"""Durable state: definitions, epochs, the commit path and snapshots."""

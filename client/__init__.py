"""The Python client. It imports nothing heavy, so that commands start quickly."""

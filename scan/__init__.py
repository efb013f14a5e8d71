"""Runs a scan request over containers. It knows no catalog."""

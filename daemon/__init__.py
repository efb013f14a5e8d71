"""The process: its life, configuration, wire protocol and metrics endpoint."""

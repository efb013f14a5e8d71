"""Metrics of loading."""

from prometheus_client import Counter, Gauge

FILES = Counter("stylobate_load_files", "Files, or additions to them, by outcome.", ["state"])
LOADED_FILES, FAILED_FILES = FILES.labels("loaded"), FILES.labels("failed")
ROWS = Counter("stylobate_load_rows", "Rows written by load, COPY and watched folders.")
REJECTED_ROWS = Counter("stylobate_load_rejected_rows", "Bad rows set aside in a rejects table.")
WATCHED_FOLDERS = Gauge("stylobate_watched_folders", "Folders being watched.")

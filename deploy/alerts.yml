# Prometheus alert rules, for a scrape job named stylobate.
groups:
  - name: stylobate
    rules:
      - alert: StylobateDown
        expr: up{job="stylobate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer. See journalctl -u stylobate.
      - alert: StylobateWritesStopped
        expr: stylobate_writes_stopped == 1
        labels: {severity: critical}
        annotations:
          summary: A failed fsync has stopped all writes. Check the disk, then restart the daemon.
      - alert: StylobateDiskFilling
        expr: stylobate_disk_free_bytes / stylobate_disk_size_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Under a tenth of the data disk is free. Merges need room for their output.
      - alert: StylobateMoverLagging
        expr: stylobate_mover_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Rows wait over five minutes for moveout. See stylobate mover status.
      - alert: StylobateMoverFailing
        expr: increase(stylobate_mover_tasks_total{outcome="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Tuple mover tasks fail. See stylobate mover status, and run stylobate check.
      - alert: StylobateWritersThrottled
        expr: rate(stylobate_write_throttled_seconds_total[10m]) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Writers wait for the tuple mover. Send larger batches, or raise memory.
      - alert: StylobateLoadsFailing
        expr: increase(stylobate_load_files_total{state="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Files fail to load. See sys.loads.
      - alert: StylobateMemoryOverLimit
        expr: stylobate_memory_used_bytes / stylobate_memory_limit_bytes > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The daemon uses more than its memory setting.
      - alert: StylobateConnectionsNearLimit
        expr: stylobate_connections / stylobate_connections_max > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Connections are near max_connections. See sys.connections.

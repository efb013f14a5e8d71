rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="stylobate", instance="a"}', values: 1+0x30}
      - {series: 'stylobate_writes_stopped{instance="a"}', values: 0+0x9 1+0x20}
      - {series: 'stylobate_disk_free_bytes{instance="a"}', values: 50+0x9 5+0x20}
      - {series: 'stylobate_disk_size_bytes{instance="a"}', values: 100+0x30}
      # The libraries' code is resident, and is no part of the limit.
      - {series: 'stylobate_memory_limit_bytes{instance="a"}', values: 512+0x30}
      - {series: 'stylobate_memory_used_bytes{instance="a"}', values: 400+0x30}
      - {series: 'process_resident_memory_bytes{instance="a"}', values: 560+0x30}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 5m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="StylobateWritesStopped"}', value: 1}
          - {labels: '{alertname="StylobateDiskFilling"}', value: 1}

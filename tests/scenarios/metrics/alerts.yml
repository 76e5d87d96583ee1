# For `promtool test rules`. The host "ill" has every fault, and "well" has none.
rule_files: [../../../conf/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="xrayd",instance="ill"}', values: 0+0x30}
      - {series: 'up{job="xrayd",instance="well"}', values: 1+0x30}
      - {series: 'xrayd_up{instance="ill"}', values: 0+0x30}
      - {series: 'xrayd_up{instance="well"}', values: 1+0x30}
      - {series: 'xrayd_gaps_total{instance="ill",cause="limit"}', values: 0+1x30}
      - {series: 'xrayd_gaps_total{instance="well",cause="limit"}', values: 4+0x30}
      - {series: 'xrayd_series_overflow_calls_total{instance="ill"}', values: 0+9x30}
      - {series: 'xrayd_series_overflow_events_total{instance="ill"}', values: 0+0x30}
      - {series: 'xrayd_series_overflow_calls_total{instance="well"}', values: 0+0x30}
      - {series: 'xrayd_series_overflow_events_total{instance="well"}', values: 0+0x30}
      - {series: 'xrayd_daemon_producers{instance="ill"}', values: 3+0x30}
      - {series: 'xrayd_processes{instance="ill"}', values: 0+0x30}
      - {series: 'xrayd_daemon_producers{instance="well"}', values: 3+0x30}
      - {series: 'xrayd_processes{instance="well"}', values: 3+0x30}
      - {series: 'xrayd_call_duration_seconds_bucket{process="ill",function="handle",le="0.5"}', values: 0+0x30}
      - {series: 'xrayd_call_duration_seconds_bucket{process="ill",function="handle",le="+Inf"}', values: 0+9x30}
      - {series: 'xrayd_call_duration_seconds_bucket{process="well",function="handle",le="0.1"}', values: 0+9x30}
      - {series: 'xrayd_call_duration_seconds_bucket{process="well",function="handle",le="+Inf"}', values: 0+9x30}
    promql_expr_test:
      - expr: count by (alertname, instance, process) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="XraydExporterDown",instance="ill"}', value: 1}
          - {labels: '{alertname="XraydDaemonDown",instance="ill"}', value: 1}
          - {labels: '{alertname="XraydLosingData",instance="ill"}', value: 1}
          - {labels: '{alertname="XraydSeriesOverflow",instance="ill"}', value: 1}
          - {labels: '{alertname="XraydProcessesUnseen",instance="ill"}', value: 1}
          - {labels: '{alertname="XraydSlowRequests",process="ill"}', value: 1}

groups:
  - name: xrayd
    rules:
      - alert: XraydExporterDown
        expr: up{job="xrayd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "xrayctl metrics on {{ $labels.instance }} does not answer"

      - alert: XraydDaemonDown
        expr: xrayd_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "xrayd on {{ $labels.instance }} does not answer"

      - alert: XraydLosingData
        expr: sum by (instance, cause) (rate(xrayd_gaps_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The metrics of {{ $labels.instance }} keep missing calls: {{ $labels.cause }}"

      - alert: XraydSeriesOverflow
        expr: >-
          rate(xrayd_series_overflow_calls_total[5m])
          + rate(xrayd_series_overflow_events_total[5m]) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} is out of series: narrow --functions, or raise --max-series"

      # Remove this rule if the exporter's --filter leaves processes out on purpose.
      - alert: XraydProcessesUnseen
        expr: xrayd_daemon_producers > xrayd_processes
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The exporter on {{ $labels.instance }} misses processes: is it in admin_group?"

      # An example. Name your own functions, and their target.
      - alert: XraydSlowRequests
        expr: >-
          histogram_quantile(0.99, sum by (process, function, le)
          (rate(xrayd_call_duration_seconds_bucket{function=~"handle.*"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 of {{ $labels.function }} in {{ $labels.process }} is above 250 ms"

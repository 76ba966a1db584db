# For Prometheus's rule_files. docs/files.md explains the metrics.
groups:
  - name: measfs
    rules:
      - record: op:measfs_request_duration_seconds:p99_5m
        expr: histogram_quantile(0.99, sum by (op, le) (rate(measfs_request_duration_seconds_bucket[5m])))

      - record: layer:measfs_layer_duration_seconds:share_5m
        expr: >
          sum by (layer) (rate(measfs_layer_duration_seconds_sum[5m]))
          / scalar(sum(rate(measfs_layer_duration_seconds_sum[5m])))

      # "Became": a mount that was exposed all along is no news.
      - alert: MeasfsEncryptionBecameExposed
        expr: >
          measfs_encryption_verdict{crypto="exposed"} == 1
          and ignoring (crypto) max_over_time(measfs_encryption_verdict{crypto="hidden"}[1d]) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The cost of encryption on {{ $labels.instance }} {{ $labels.mountpoint }} was hidden, and is now an estimated 10% of throughput or more.

      # The counter lasts until the next mount, and so does the alert: damage does not heal.
      - alert: MeasfsAuthenticationFailed
        expr: measfs_authentication_failures_total > 0
        labels:
          severity: critical
        annotations:
          summary: Stored data under {{ $labels.instance }} {{ $labels.mountpoint }} is damaged or forged. Run measfs fsck on its source.

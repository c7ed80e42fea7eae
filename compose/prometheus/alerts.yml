# Every API process reports the same figures, hence max and never sum.
groups:
  - name: forebay
    rules:
      - alert: ForebayDown
        expr: max(up{job="forebay"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No Forebay API answers, or PostgreSQL is away." }
      - alert: ForebayKafkaDown
        expr: max(forebay_kafka_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Forebay cannot reach Kafka." }
      - alert: ForebayNoWorker
        expr: max(forebay_partitions_unowned) > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Some datasets have no worker." }
      - alert: ForebayOutboxStuck
        expr: max(forebay_outbox_age_seconds) > 60
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Events are not reaching Kafka." }
      - alert: ForebayTableBehindLog
        expr: max(forebay_datasets_behind_log) > 0
        for: 30m
        labels: { severity: critical }
        annotations: { summary: "A replay has not made every table." }
      - alert: ForebayLagging
        expr: max by (topic) (forebay_consumer_lag_records) > 1000
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The workers are behind on {{ $labels.topic }}." }
      - alert: ForebayFileLate
        expr: max by (dataset) (forebay_dataset_late) == 1
        labels: { severity: warning }
        annotations: { summary: "A file for {{ $labels.dataset }} is late." }
      - alert: ForebayApprovalWaiting
        expr: max by (dataset) (forebay_dataset_executions_waiting) > 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "A file for {{ $labels.dataset }} waits for approval." }
      - alert: ForebayLoadFailed
        expr: max(increase(forebay_executions_total{outcome="failed"}[15m])) > 0
        labels: { severity: warning }
        annotations: { summary: "A file has failed. Run forebay status." }
      - alert: ForebayErasurePending
        expr: max(forebay_erasures_pending) > 0
        for: 6h
        labels: { severity: warning }
        annotations: { summary: "Kafka still holds erased files." }

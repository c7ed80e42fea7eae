# For `promtool test rules`. Each alert is silent at one time, and fires at another.
rule_files: [../../compose/prometheus/alerts.yml]

tests:
  - interval: 1m
    input_series: [{ series: 'up{job="forebay"}', values: 1x9 0x20 }]
    alert_rule_test:
      - { alertname: ForebayDown, eval_time: 11m }
      - alertname: ForebayDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No Forebay API answers, or PostgreSQL is away." }
  - interval: 1m
    input_series: [{ series: 'forebay_kafka_up', values: 1x9 0x20 }]
    alert_rule_test:
      - { alertname: ForebayKafkaDown, eval_time: 11m }
      - alertname: ForebayKafkaDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Forebay cannot reach Kafka." }
  - interval: 1m
    input_series: [{ series: 'forebay_partitions_unowned', values: 0x9 4x20 }]
    alert_rule_test:
      - { alertname: ForebayNoWorker, eval_time: 11m }
      - alertname: ForebayNoWorker
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Some datasets have no worker." }
  - interval: 1m
    input_series: [{ series: 'forebay_outbox_age_seconds', values: 0x9 90+60x20 }]
    alert_rule_test:
      - { alertname: ForebayOutboxStuck, eval_time: 11m }
      - alertname: ForebayOutboxStuck
        eval_time: 13m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Events are not reaching Kafka." }
  - interval: 1m
    input_series: [{ series: 'forebay_datasets_behind_log', values: 0x9 1x60 }]
    alert_rule_test:
      - { alertname: ForebayTableBehindLog, eval_time: 30m }
      - alertname: ForebayTableBehindLog
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "A replay has not made every table." }
  - interval: 1m
    input_series: [{ series: 'forebay_consumer_lag_records{topic="commands"}', values: 5x9 5000x30 }]
    alert_rule_test:
      - { alertname: ForebayLagging, eval_time: 15m }
      - alertname: ForebayLagging
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, topic: commands }
            exp_annotations: { summary: "The workers are behind on commands." }
  - interval: 1m
    input_series: [{ series: 'forebay_dataset_late{dataset="orders"}', values: 0x9 1x20 }]
    alert_rule_test:
      - { alertname: ForebayFileLate, eval_time: 5m }
      - alertname: ForebayFileLate
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, dataset: orders }
            exp_annotations: { summary: "A file for orders is late." }
  - interval: 1m
    input_series: [{ series: 'forebay_dataset_executions_waiting{dataset="orders"}', values: 0x9 1x90 }]
    alert_rule_test:
      - { alertname: ForebayApprovalWaiting, eval_time: 60m }
      - alertname: ForebayApprovalWaiting
        eval_time: 80m
        exp_alerts:
          - exp_labels: { severity: warning, dataset: orders }
            exp_annotations: { summary: "A file for orders waits for approval." }
  - interval: 1m
    input_series: [{ series: 'forebay_executions_total{outcome="failed"}', values: 3x9 4x30 }]
    alert_rule_test:
      - { alertname: ForebayLoadFailed, eval_time: 35m }
      - alertname: ForebayLoadFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "A file has failed. Run forebay status." }
  - interval: 1m
    input_series: [{ series: 'forebay_erasures_pending', values: 0x9 1x500 }]
    alert_rule_test:
      - { alertname: ForebayErasurePending, eval_time: 5h }
      - alertname: ForebayErasurePending
        eval_time: 7h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Kafka still holds erased files." }

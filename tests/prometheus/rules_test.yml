# promtool test rules tests/prometheus/rules_test.yml
rule_files: [../../conf/prometheus/recording.yml, ../../conf/prometheus/alerts.yml]
group_eval_order: [mq-sidecar-recording, mq-sidecar-alerts]
evaluation_interval: 1m

tests:
  - name: just under each threshold, nothing fires
    interval: 1m
    input_series:
      - {series: 'up{job="j", instance="a"}', values: 1x10}
      - {series: 'up{job="other", instance="x"}', values: 0x10}
      - {series: 'mq_sidecar_info{job="j", instance="a"}', values: 1x10}
      - {series: 'mq_sidecar_uptime_seconds{job="j", instance="a"}', values: 7200+60x10}
      - {series: 'mq_sidecar_skipped_offsets_total{job="j", instance="a", subscription="s"}', values: 5x10}
      - {series: 'mq_sidecar_apps{job="j", subscription="s"}', values: 1x10}
      - {series: 'mq_sidecar_queue_oldest_unacked_seconds{job="j", subscription="s"}', values: 5x10}
      - {series: 'mq_sidecar_queue_wait{job="j", subscription="s", reason="paused"}', values: 1x10}
      - {series: 'mq_sidecar_queue_waiting_seconds{job="j", subscription="s"}', values: 900x10}
      - {series: 'mq_sidecar_held_messages{job="j", subscription="s"}', values: 79x10}
      - {series: 'mq_sidecar_max_held_messages{job="j", subscription="s"}', values: 100x10}
      - {series: 'mq_sidecar_breaker_state{job="j", subscription="s", state="closed"}', values: 1x10}
      - {series: 'mq_sidecar_breaker_state{job="j", subscription="s", state="open"}', values: 0x10}
      # One queue, seen by two sidecars during a hand-over.
      - {series: 'mq_sidecar_apps{job="j", subscription="t"}', values: 1x10}
      - {series: 'mq_sidecar_queue_lag{job="j", instance="a", subscription="t", queue="0"}', values: 1000x10}
      - {series: 'mq_sidecar_queue_lag{job="j", instance="b", subscription="t", queue="0"}', values: 1000x10}
      - {series: 'mq_sidecar_handler_seconds_bucket{job="j", subscription="t", le="0.5"}', values: 0+995x10}
      - {series: 'mq_sidecar_handler_seconds_bucket{job="j", subscription="t", le="1"}', values: 0+1000x10}
      - {series: 'mq_sidecar_handler_seconds_bucket{job="j", subscription="t", le="+Inf"}', values: 0+1000x10}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}

  - name: an idle subscription is healthy, and one with no app is not
    interval: 1m
    input_series:
      - {series: 'mq_sidecar_apps{job="j", subscription="idle"}', values: 1x10}
      - {series: 'mq_sidecar_messages_total{job="j", subscription="idle", outcome="acked"}', values: 7x10}
      - {series: 'mq_sidecar_messages_total{job="j", subscription="idle", outcome="poisoned"}', values: 1x10}
      - {series: 'mq_sidecar_handler_seconds_bucket{job="j", subscription="idle", le="1"}', values: 7x10}
      - {series: 'mq_sidecar_handler_seconds_bucket{job="j", subscription="idle", le="+Inf"}', values: 7x10}
      - {series: 'mq_sidecar_apps{job="j", subscription="alone"}', values: 0x10}
    promql_expr_test:
      - expr: max by (subscription) (subscription:mq_sidecar_health:index)
        eval_time: 10m
        exp_samples:
          - {labels: '{subscription="idle"}', value: 100}
          - {labels: '{subscription="alone"}', value: 0}

  - name: offsets skipped before the first scrape still raise the alert
    interval: 1m
    input_series:
      - {series: 'mq_sidecar_uptime_seconds{job="j", instance="a"}', values: 10+60x3}
      - {series: 'mq_sidecar_skipped_offsets_total{job="j", instance="a", subscription="s"}', values: 5x3}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS)
        eval_time: 3m
        exp_samples: [{labels: '{alertname="MqSidecarOffsetsSkipped"}', value: 1}]

  - name: past each threshold, its alert fires
    interval: 1m
    input_series:
      - {series: 'up{job="j", instance="b"}', values: 1 0x9}
      - {series: 'mq_sidecar_info{job="j", instance="b"}', values: 1 stale}
      - {series: 'mq_sidecar_subscription_wait{job="j", instance="c", subscription="s", reason="no_app"}', values: 1x10}
      - {series: 'mq_sidecar_apps{job="j", subscription="s"}', values: 1x10}
      - {series: 'mq_sidecar_queue_wait{job="j", subscription="s", queue="0", reason="halted"}', values: 1x10}
      - {series: 'mq_sidecar_queue_wait{job="j", subscription="s", queue="1", reason="halted"}', values: 1x10}
      - {series: 'mq_sidecar_queue_waiting_seconds{job="j", subscription="s", queue="0"}', values: 61x10}
      - {series: 'mq_sidecar_queue_waiting_seconds{job="j", subscription="s", queue="1"}', values: 61x10}
      - {series: 'mq_sidecar_queue_oldest_unacked_seconds{job="j", subscription="s"}', values: 6x10}
      - {series: 'mq_sidecar_queue_lag{job="j", subscription="s", queue="0"}', values: 500x10}
      - {series: 'mq_sidecar_queue_lag{job="j", subscription="s", queue="1"}', values: 501x10}
      - {series: 'mq_sidecar_queue_commit_failing{job="j", subscription="s"}', values: 1x10}
      - {series: 'mq_sidecar_messages_total{job="j", subscription="s", outcome="acked"}', values: 0+94x10}
      - {series: 'mq_sidecar_messages_total{job="j", subscription="s", outcome="poisoned"}', values: 0+6x10}
      - {series: 'mq_sidecar_handler_seconds_bucket{job="j", subscription="s", le="0.5"}', values: 0+98x10}
      - {series: 'mq_sidecar_handler_seconds_bucket{job="j", subscription="s", le="1"}', values: 0+100x10}
      - {series: 'mq_sidecar_handler_seconds_bucket{job="j", subscription="s", le="+Inf"}', values: 0+100x10}
      - {series: 'mq_sidecar_cases_needing_person{job="j", subscription="s"}', values: 2x10}
      - {series: 'mq_sidecar_held_messages{job="j", instance="a", subscription="s"}', values: 80x10}
      - {series: 'mq_sidecar_max_held_messages{job="j", instance="a", subscription="s"}', values: 100x10}
      - {series: 'mq_sidecar_breaker_state{job="j", subscription="s", state="closed"}', values: 0x10}
      - {series: 'mq_sidecar_skipped_offsets_total{job="j", subscription="s"}', values: 0 0 9x8}
      - {series: 'mq_sidecar_split_keys_total{job="j", subscription="s"}', values: 0 0 1x8}
      - {series: 'mq_sidecar_group_warning{job="j", subscription="s"}', values: 1x10}
      - {series: 'mq_sidecar_config_refused{job="j", instance="a"}', values: 1x10}
      - {series: 'mq_sidecar_apollo_failing{job="j", instance="a"}', values: 0x10}
      - {series: 'mq_sidecar_webhook_failing{job="j", instance="a", webhook="oncall"}', values: 1x10}
    alert_rule_test:
      - alertname: MqSidecarDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, instance: b, severity: critical}
            exp_annotations: {summary: 'The sidecar at b does not answer'}
      - alertname: MqSidecarNotConsuming
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, instance: c, subscription: s, reason: no_app, severity: critical}
            exp_annotations: {summary: 's is not in its group at c: no_app'}
      - alertname: MqSidecarQueueStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, reason: halted, severity: critical}
            exp_annotations: {summary: 's has 2 queues stalled for over a minute: halted'}
      - alertname: MqSidecarDelayHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: warning}
            exp_annotations: {summary: 's is 6s behind'}
      - alertname: MqSidecarLagHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: warning}
            exp_annotations: {summary: 's has a lag of 1001'}
      - alertname: MqSidecarPoisoned
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: warning}
            exp_annotations: {summary: 's has poisoned a message in the last 5 minutes'}
      - alertname: MqSidecarPoisonShareHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: critical}
            exp_annotations: {summary: 's poisons 6% of its messages'}
      - alertname: MqSidecarNeedsPerson
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: critical}
            exp_annotations: {summary: 's has 2 cases that will not be replayed unless someone asks'}
      - alertname: MqSidecarHeldHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, instance: a, subscription: s, severity: critical}
            exp_annotations: {summary: 's holds 80% of max_held at a'}
      - alertname: MqSidecarBreakerOpen
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: critical}
            exp_annotations: {summary: 'The breaker of s is open'}
      - alertname: MqSidecarHandlerSlow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: warning}
            exp_annotations: {summary: 'The handler of s has a p99 of 750ms'}
      - alertname: MqSidecarCommitsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: critical}
            exp_annotations: {summary: 's cannot commit'}
      - alertname: MqSidecarOffsetsSkipped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: critical}
            exp_annotations: {summary: 'The broker deleted or lost messages of s'}
      - alertname: MqSidecarKeysSplit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: warning}
            exp_annotations: {summary: 's sees keys on more than one queue'}
      - alertname: MqSidecarGroupMismatch
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: warning}
            exp_annotations: {summary: 'The group of s has a lasting fault, which status names'}
      - alertname: MqSidecarHealthLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, subscription: s, severity: warning}
            exp_annotations: {summary: 'The health index of s is 0'}
      - alertname: MqSidecarConfigNotInForce
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, instance: a, severity: warning}
            exp_annotations: {summary: 'The sidecar at a may be running on old settings'}
      - alertname: MqSidecarWebhookFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: j, instance: a, webhook: oncall, severity: warning}
            exp_annotations: {summary: 'Webhook oncall fails at a'}

# Load recording.yml too. docs/operations.md has a runbook entry under each alert's name.
groups:
  - name: mq-sidecar-alerts
    rules:
      # Targets are known by having been a sidecar, so the job can have any name.
      - alert: MqSidecarDown
        expr: up == 0 and on (job, instance) max_over_time(mq_sidecar_info[1d])
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The sidecar at {{ $labels.instance }} does not answer'

      - alert: MqSidecarNotConsuming
        expr: mq_sidecar_subscription_wait{reason=~"no_app|joining"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.subscription }} is not in its group at {{ $labels.instance }}: {{ $labels.reason }}'

      - alert: MqSidecarQueueStalled
        expr: |
          count by (job, subscription, reason) (
            mq_sidecar_queue_wait{reason!~"moving|idle|paused"}
            and ignoring (reason) mq_sidecar_queue_waiting_seconds > 60
          )
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.subscription }} has {{ $value }} queues stalled for over a minute: {{ $labels.reason }}'

      - alert: MqSidecarDelayHigh
        expr: subscription:mq_sidecar_oldest_unacked_seconds:max > 5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.subscription }} is {{ $value | humanizeDuration }} behind'

      - alert: MqSidecarLagHigh
        expr: subscription:mq_sidecar_lag:sum > 1000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.subscription }} has a lag of {{ $value }}'

      - alert: MqSidecarPoisoned
        expr: sum by (job, subscription) (increase(mq_sidecar_messages_total{outcome="poisoned"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.subscription }} has poisoned a message in the last 5 minutes'

      - alert: MqSidecarPoisonShareHigh
        expr: subscription:mq_sidecar_poisoned:ratio_rate5m > 0.05
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.subscription }} poisons {{ $value | humanizePercentage }} of its messages'

      - alert: MqSidecarNeedsPerson
        expr: sum by (job, subscription) (mq_sidecar_cases_needing_person) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.subscription }} has {{ $value }} cases that will not be replayed unless someone asks'

      - alert: MqSidecarHeldHigh
        expr: mq_sidecar_held_messages / mq_sidecar_max_held_messages >= 0.8
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.subscription }} holds {{ $value | humanizePercentage }} of max_held at {{ $labels.instance }}'

      - alert: MqSidecarBreakerOpen
        expr: min by (job, subscription) (mq_sidecar_breaker_state{state="closed"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'The breaker of {{ $labels.subscription }} is open'

      - alert: MqSidecarHandlerSlow
        expr: subscription:mq_sidecar_handler_seconds:p99_5m > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The handler of {{ $labels.subscription }} has a p99 of {{ $value | humanizeDuration }}'

      - alert: MqSidecarCommitsFailing
        expr: subscription:mq_sidecar_commit_failing:max > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.subscription }} cannot commit'

      # Offsets are mostly skipped at start-up, before the first scrape, where increase() cannot see it.
      - alert: MqSidecarOffsetsSkipped
        expr: |
          sum by (job, subscription) (
            increase(mq_sidecar_skipped_offsets_total[1h]) > 0
            or mq_sidecar_skipped_offsets_total > 0 and on (job, instance) mq_sidecar_uptime_seconds < 3600
          )
        labels: {severity: critical}
        annotations:
          summary: 'The broker deleted or lost messages of {{ $labels.subscription }}'

      - alert: MqSidecarKeysSplit
        expr: sum by (job, subscription) (increase(mq_sidecar_split_keys_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.subscription }} sees keys on more than one queue'

      - alert: MqSidecarGroupMismatch
        expr: max by (job, subscription) (mq_sidecar_group_warning) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The group of {{ $labels.subscription }} has a lasting fault, which status names'

      - alert: MqSidecarHealthLow
        expr: subscription:mq_sidecar_health:index < 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The health index of {{ $labels.subscription }} is {{ $value | printf "%.0f" }}'

      - alert: MqSidecarConfigNotInForce
        expr: mq_sidecar_config_refused + mq_sidecar_apollo_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The sidecar at {{ $labels.instance }} may be running on old settings'

      - alert: MqSidecarWebhookFailing
        expr: mq_sidecar_webhook_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Webhook {{ $labels.webhook }} fails at {{ $labels.instance }}'

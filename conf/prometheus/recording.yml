# One figure for each subscription, across all its sidecars. alerts.yml and the Grafana dashboard use these.
# Each is 0, and not absent, while there is no queue or no traffic: so the health index always has a value.
groups:
  - name: mq-sidecar-recording
    rules:
      - record: subscription:mq_sidecar_apps:sum
        expr: sum by (job, subscription) (mq_sidecar_apps)

      - record: subscription:mq_sidecar_messages:rate5m
        expr: sum by (job, subscription, outcome) (rate(mq_sidecar_messages_total[5m]))

      # The inner max counts a queue once while two sidecars hand it over.
      - record: subscription:mq_sidecar_lag:sum
        expr: |
          sum by (job, subscription) (max by (job, subscription, topic, queue) (mq_sidecar_queue_lag))
          or 0 * subscription:mq_sidecar_apps:sum

      - record: subscription:mq_sidecar_oldest_unacked_seconds:max
        expr: |
          max by (job, subscription) (mq_sidecar_queue_oldest_unacked_seconds)
          or 0 * subscription:mq_sidecar_apps:sum

      - record: subscription:mq_sidecar_commit_failing:max
        expr: |
          max by (job, subscription) (mq_sidecar_queue_commit_failing)
          or 0 * subscription:mq_sidecar_apps:sum

      - record: subscription:mq_sidecar_poisoned:ratio_rate5m
        expr: |
          sum by (job, subscription) (subscription:mq_sidecar_messages:rate5m{outcome="poisoned"})
          / (sum by (job, subscription) (subscription:mq_sidecar_messages:rate5m{outcome=~"acked|poisoned"}) > 0)
          or 0 * subscription:mq_sidecar_apps:sum

      # With no traffic the quantile is NaN, which `>= 0` drops.
      - record: subscription:mq_sidecar_handler_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (job, subscription, le) (rate(mq_sidecar_handler_seconds_bucket[5m]))) >= 0
          or 0 * subscription:mq_sidecar_apps:sum

      # 100 is healthy. Each signal loses its weight by the time it reaches its alert's threshold. With no app it is 0.
      - record: subscription:mq_sidecar_health:index
        expr: |
          (
            100
            - 30 * clamp_max(subscription:mq_sidecar_oldest_unacked_seconds:max / 5, 1)
            - 15 * clamp_max(subscription:mq_sidecar_lag:sum / 1000, 1)
            - 25 * clamp_max(subscription:mq_sidecar_poisoned:ratio_rate5m / 0.05, 1)
            - 10 * clamp_max(subscription:mq_sidecar_handler_seconds:p99_5m / 0.5, 1)
            - 20 * subscription:mq_sidecar_commit_failing:max
          ) * (subscription:mq_sidecar_apps:sum > bool 0)

# For teams that alert from Prometheus. docs/alerts.md describes the metrics.
groups:
  - name: cachewhy
    rules:
      - record: service_model:cachewhy_avoidable_loss:ratio_rate10m
        expr: |
          sum by (service, model) (rate(cachewhy_lost_tokens_total{cause=~"drift|parameter|marker|route"}[10m]))
          /
          sum by (service, model) (rate(cachewhy_prompt_tokens_total[10m]))

      - alert: PromptCacheLoss
        expr: |
          service_model:cachewhy_avoidable_loss:ratio_rate10m > 0.1
          and
          sum by (service, model) (increase(cachewhy_calls_total[10m])) >= 50
        # Longer than the rate's window, since a release costs each conversation one miss.
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.service }} loses {{ $value | humanizePercentage }} of its prompt tokens
            to avoidable cache misses.

      # cachewhy's own alerts, for Alertmanager to route.
      - alert: PromptCacheFault
        expr: sum by (service) (cachewhy_alerts_firing{muted="false"}) > 0
        labels:
          severity: warning
        annotations:
          summary: cachewhy has an alert on {{ $labels.service }}.

      - alert: CachewhyCannotDeliver
        expr: cachewhy_alert_messages_pending > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: cachewhy cannot deliver its alerts to {{ $labels.channel }}.

# Grafana's routing is generated from this route: run `python -m deploy.generate` after a change.
route:
  receiver: shiftwatch
  # Not by key or field, so that one cause across many keys makes one notification.
  group_by: [alertname, job]
  group_wait: 1m
  # Well under metrics.alarm_hold, or a change could come and go between two notifications.
  group_interval: 2m
  repeat_interval: 12h

receivers:
  - name: shiftwatch
    webhook_configs:
      - url: http://inbox:8080/alertmanager
        send_resolved: false  # An alarm that has run out says nothing of a recovery.

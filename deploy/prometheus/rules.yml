# Grafana's rules are generated from these: run `python -m deploy.generate` after a change.
# Names from the records are printed with %q, which quotes them and escapes control characters.
groups:
  - name: shiftwatch
    rules:
      # Without `instance`, a key that moves in a rebalance stays the same alert.
      # The value is 0 if the records have no time.
      - alert: ShiftwatchChange
        expr: |
          floor(max by (job, key, field) (
            shiftwatch_last_change_info * ignoring (field, detector) group_left ()
              (shiftwatch_last_change_timestamp_seconds or 0 * shiftwatch_alarm)
            and ignoring (field, detector) shiftwatch_alarm == 1
          ))
        labels: &dated
          severity: warning
          # Makes each occurrence a new alert. Alertmanager would take a key's second change for a repeat.
          since: "{{ if $value }}{{ humanizeTimestamp $value }}{{ end }}"
        annotations:
          summary: >-
            Key {{ printf "%q" $labels.key }} has changed, mostly in {{ printf "%q" $labels.field }}
            {{- if $value }}, since {{ humanizeTimestamp $value }}{{ end }}

      # The daemon judges silence by each key's own pace. A stuck daemon is ShiftwatchDown's business.
      - alert: ShiftwatchKeyStale
        expr: |
          floor(max by (job, key) (shiftwatch_last_record_timestamp_seconds))
          and min by (job, key) (
            shiftwatch_state{state="stale"} * ignoring (key, state) group_left shiftwatch_ready
          ) == 1
        for: 5m
        labels: *dated
        annotations:
          summary: Key {{ printf "%q" $labels.key }} has sent nothing since {{ humanizeTimestamp $value }}

      # A fast stream always has some lag, so it must exceed a minute's reading. The floor spares a slow one.
      - alert: ShiftwatchLagging
        expr: |
          sum by (job, instance) (shiftwatch_consumer_lag) > 100
            > 60 * sum by (job, instance) (rate(shiftwatch_messages_total[5m]))
          and on (job, instance) shiftwatch_ready == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} is {{ printf "%.0f" $value }} messages behind,
            so changes will be found late

      # Either more than a stray few, or all that ever came, however slowly.
      - alert: ShiftwatchRejectingRecords
        expr: |
          (
            sum by (job, reason) (increase(shiftwatch_rejected_records_total[15m])) >= 10
              > on (job) group_left 0.01 * sum by (job) (increase(shiftwatch_messages_total[15m]))
          ) or (
            sum by (job, reason) (shiftwatch_rejected_records_total) > 0
            and on (job) sum by (job) (shiftwatch_keys) == 0
            and on (job) min by (job) (shiftwatch_ready) == 1
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: About {{ printf "%.0f" $value }} recent records were rejected as {{ $labels.reason }}

      - alert: ShiftwatchDataLost
        expr: |
          floor(max by (job, instance) (shiftwatch_last_loss_timestamp_seconds)) > 0 > time() - 15 * 60
        labels: *dated
        annotations:
          summary: >-
            {{ $labels.instance }} found records or a snapshot lost at {{ humanizeTimestamp $value }}.
            Its log says which

      # The wait outlasts a restart and a rebalance.
      - alert: ShiftwatchDown
        expr: |
          min by (job, instance) (up{job=~".*shiftwatch.*"} == 0 or shiftwatch_ready == 0)
          or absent(up{job=~".*shiftwatch.*"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ if $labels.instance }}{{ $labels.instance }} is down or cannot read its source.
            See its /readyz and its log{{ else }}Prometheus has no shiftwatch to scrape{{ end }}

# Generated from prometheus/rules.yml and alertmanager.yml by `python -m deploy.generate`.
apiVersion: 1
groups:
- name: shiftwatch
  folder: shiftwatch
  interval: 30s
  rules:
  - uid: ShiftwatchChange
    title: ShiftwatchChange
    condition: B
    data:
    - refId: A
      datasourceUid: shiftwatch
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: prometheus
          uid: shiftwatch
        expr: |
          floor(max by (job, key, field) (
            shiftwatch_last_change_info * ignoring (field, detector) group_left ()
              (shiftwatch_last_change_timestamp_seconds or 0 * shiftwatch_alarm)
            and ignoring (field, detector) shiftwatch_alarm == 1
          ))
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A)
        datasource:
          type: __expr__
          uid: __expr__
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: warning
      since: '{{ if .Values.A.Value }}{{ humanizeTimestamp .Values.A.Value }}{{ end }}'
    annotations:
      summary: Key {{ printf "%q" .Labels.key }} has changed, mostly in {{ printf "%q" .Labels.field }} {{- if .Values.A.Value
        }}, since {{ humanizeTimestamp .Values.A.Value }}{{ end }}
    notification_settings:
      receiver: shiftwatch
      group_by:
      - grafana_folder
      - alertname
      - job
      group_wait: 1m
      group_interval: 2m
      repeat_interval: 12h
  - uid: ShiftwatchKeyStale
    title: ShiftwatchKeyStale
    condition: B
    data:
    - refId: A
      datasourceUid: shiftwatch
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: prometheus
          uid: shiftwatch
        expr: |
          floor(max by (job, key) (shiftwatch_last_record_timestamp_seconds))
          and min by (job, key) (
            shiftwatch_state{state="stale"} * ignoring (key, state) group_left shiftwatch_ready
          ) == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A)
        datasource:
          type: __expr__
          uid: __expr__
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: warning
      since: '{{ if .Values.A.Value }}{{ humanizeTimestamp .Values.A.Value }}{{ end }}'
    annotations:
      summary: Key {{ printf "%q" .Labels.key }} has sent nothing since {{ humanizeTimestamp .Values.A.Value }}
    notification_settings:
      receiver: shiftwatch
      group_by:
      - grafana_folder
      - alertname
      - job
      group_wait: 1m
      group_interval: 2m
      repeat_interval: 12h
  - uid: ShiftwatchLagging
    title: ShiftwatchLagging
    condition: B
    data:
    - refId: A
      datasourceUid: shiftwatch
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: prometheus
          uid: shiftwatch
        expr: |
          sum by (job, instance) (shiftwatch_consumer_lag) > 100
            > 60 * sum by (job, instance) (rate(shiftwatch_messages_total[5m]))
          and on (job, instance) shiftwatch_ready == 1
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A)
        datasource:
          type: __expr__
          uid: __expr__
    noDataState: OK
    execErrState: Error
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: '{{ .Labels.instance }} is {{ printf "%.0f" .Values.A.Value }} messages behind, so changes will be
        found late'
    notification_settings:
      receiver: shiftwatch
      group_by:
      - grafana_folder
      - alertname
      - job
      group_wait: 1m
      group_interval: 2m
      repeat_interval: 12h
  - uid: ShiftwatchRejectingRecords
    title: ShiftwatchRejectingRecords
    condition: B
    data:
    - refId: A
      datasourceUid: shiftwatch
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: prometheus
          uid: shiftwatch
        expr: |
          (
            sum by (job, reason) (increase(shiftwatch_rejected_records_total[15m])) >= 10
              > on (job) group_left 0.01 * sum by (job) (increase(shiftwatch_messages_total[15m]))
          ) or (
            sum by (job, reason) (shiftwatch_rejected_records_total) > 0
            and on (job) sum by (job) (shiftwatch_keys) == 0
            and on (job) min by (job) (shiftwatch_ready) == 1
          )
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A)
        datasource:
          type: __expr__
          uid: __expr__
    noDataState: OK
    execErrState: Error
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: About {{ printf "%.0f" .Values.A.Value }} recent records were rejected as {{ .Labels.reason }}
    notification_settings:
      receiver: shiftwatch
      group_by:
      - grafana_folder
      - alertname
      - job
      group_wait: 1m
      group_interval: 2m
      repeat_interval: 12h
  - uid: ShiftwatchDataLost
    title: ShiftwatchDataLost
    condition: B
    data:
    - refId: A
      datasourceUid: shiftwatch
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: prometheus
          uid: shiftwatch
        expr: |
          floor(max by (job, instance) (shiftwatch_last_loss_timestamp_seconds)) > 0 > time() - 15 * 60
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A)
        datasource:
          type: __expr__
          uid: __expr__
    noDataState: OK
    execErrState: Error
    for: 0s
    labels:
      severity: warning
      since: '{{ if .Values.A.Value }}{{ humanizeTimestamp .Values.A.Value }}{{ end }}'
    annotations:
      summary: '{{ .Labels.instance }} found records or a snapshot lost at {{ humanizeTimestamp .Values.A.Value
        }}. Its log says which'
    notification_settings:
      receiver: shiftwatch
      group_by:
      - grafana_folder
      - alertname
      - job
      group_wait: 1m
      group_interval: 2m
      repeat_interval: 12h
  - uid: ShiftwatchDown
    title: ShiftwatchDown
    condition: B
    data:
    - refId: A
      datasourceUid: shiftwatch
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: prometheus
          uid: shiftwatch
        expr: |
          min by (job, instance) (up{job=~".*shiftwatch.*"} == 0 or shiftwatch_ready == 0)
          or absent(up{job=~".*shiftwatch.*"})
        instant: true
        range: false
    - refId: B
      datasourceUid: __expr__
      relativeTimeRange:
        from: 0
        to: 0
      model:
        refId: B
        type: math
        expression: is_number($A)
        datasource:
          type: __expr__
          uid: __expr__
    noDataState: OK
    execErrState: Error
    for: 3m
    labels:
      severity: critical
    annotations:
      summary: '{{ if .Labels.instance }}{{ .Labels.instance }} is down or cannot read its source. See its /readyz
        and its log{{ else }}Prometheus has no shiftwatch to scrape{{ end }}'
    notification_settings:
      receiver: shiftwatch
      group_by:
      - grafana_folder
      - alertname
      - job
      group_wait: 1m
      group_interval: 2m
      repeat_interval: 12h

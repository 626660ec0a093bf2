# For `promtool test rules`. One sample a minute, from the start of 1970.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - name: a healthy stream of one record an hour, with a stray bad one and a restart
    interval: 1m
    input_series:
      - {series: 'up{job="shiftwatch",instance="a"}', values: 1x100 0 0 1x200}
      - {series: 'shiftwatch_ready{job="shiftwatch",instance="a"}', values: 1x100 stale _ 1x200}
      - {series: 'shiftwatch_messages_total{job="shiftwatch",instance="a"}', values: 1x59 2x40 stale _ 0x16 1x59 2x59 3x63}
      - {series: 'shiftwatch_rejected_records_total{job="shiftwatch",instance="a",reason="tombstone"}', values: 0x179 1x123}
      - {series: 'shiftwatch_consumer_lag{job="shiftwatch",instance="a",partition="0"}', values: 1x303}
      - {series: 'shiftwatch_keys{job="shiftwatch",instance="a",state="warming"}', values: 1x303}
      - {series: 'shiftwatch_state{job="shiftwatch",instance="a",key="k",state="stale"}', values: 0x303}
      - {series: 'shiftwatch_alarm{job="shiftwatch",instance="a",key="k"}', values: 0x303}
      - {series: 'shiftwatch_last_record_timestamp_seconds{job="shiftwatch",instance="a",key="k"}', values: 0x59 3600x59 7200x183}
      - {series: 'shiftwatch_last_loss_timestamp_seconds{job="shiftwatch",instance="a"}', values: 0x303}
    promql_expr_test:
      - &nothing_fired {expr: 'count_over_time(ALERTS{alertstate="firing"}[5h])', eval_time: 5h, exp_samples: []}

  - name: a healthy, fast stream with a second of lag and one bad record in a thousand
    interval: 1m
    input_series:
      - {series: 'up{job="shiftwatch",instance="a"}', values: 1x300}
      - {series: 'shiftwatch_ready{job="shiftwatch",instance="a"}', values: 1x300}
      - {series: 'shiftwatch_messages_total{job="shiftwatch",instance="a"}', values: 0+3000000x300}
      - {series: 'shiftwatch_rejected_records_total{job="shiftwatch",instance="a",reason="late"}', values: 0+3000x300}
      - {series: 'shiftwatch_consumer_lag{job="shiftwatch",instance="a",partition="0"}', values: 50000x300}
      - {series: 'shiftwatch_keys{job="shiftwatch",instance="a",state="watching"}', values: 9x300}
    promql_expr_test: [*nothing_fired]

  - name: a change is one alert while its key moves to another instance, and ends with the alarm
    interval: 1m
    input_series:
      - {series: 'shiftwatch_alarm{job="shiftwatch",instance="a",key="checkout"}', values: _x10 1 1 1 stale}
      - {series: 'shiftwatch_last_change_timestamp_seconds{job="shiftwatch",instance="a",key="checkout"}', values: _x10 570.5x2 stale}
      - {series: 'shiftwatch_last_change_info{job="shiftwatch",instance="a",key="checkout",field="latency_ms",detector="scan"}', values: _x10 1 1 1 stale}
      - {series: 'shiftwatch_alarm{job="shiftwatch",instance="b",key="checkout"}', values: _x12 1 1 1 0}
      - {series: 'shiftwatch_last_change_timestamp_seconds{job="shiftwatch",instance="b",key="checkout"}', values: _x12 570.5x3}
      - {series: 'shiftwatch_last_change_info{job="shiftwatch",instance="b",key="checkout",field="latency_ms",detector="scan"}', values: _x12 1x3}
    alert_rule_test:
      - {alertname: ShiftwatchChange, eval_time: 9m}
      - &change
        alertname: ShiftwatchChange
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shiftwatch, key: checkout, field: latency_ms, severity: warning, since: "1970-01-01 00:09:30 +0000 UTC"}
            exp_annotations:
              summary: Key "checkout" has changed, mostly in "latency_ms", since 1970-01-01 00:09:30 +0000 UTC
      - {<<: *change, eval_time: 12m}
      - {<<: *change, eval_time: 14m}
      - {alertname: ShiftwatchChange, eval_time: 15m}

  - name: a second change of the same field, while the alarm is up, is a new alert
    interval: 1m
    input_series:
      - {series: 'shiftwatch_alarm{job="shiftwatch",instance="a",key="k"}', values: _ 1x4}
      - {series: 'shiftwatch_last_change_timestamp_seconds{job="shiftwatch",instance="a",key="k"}', values: _ 50 50 170x2}
      - {series: 'shiftwatch_last_change_info{job="shiftwatch",instance="a",key="k",field="x",detector="scan"}', values: _ 1x4}
    promql_expr_test:
      - expr: count(count_over_time(ALERTS{alertname="ShiftwatchChange"}[5m]))
        eval_time: 5m
        exp_samples: [{value: 2}]

  - name: a change in records that have no time
    interval: 1m
    input_series:
      - {series: 'shiftwatch_alarm{job="shiftwatch",instance="a",key="k"}', values: 0 0 1}
      - {series: 'shiftwatch_last_change_info{job="shiftwatch",instance="a",key="k",field="x",detector="scan"}', values: _ _ 1}
    alert_rule_test:
      - alertname: ShiftwatchChange
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: shiftwatch, key: k, field: x, severity: warning}
            exp_annotations: {summary: 'Key "k" has changed, mostly in "x"'}

  - name: a silent key is stale, and one that another instance still hears is not
    interval: 1m
    input_series:
      - {series: 'shiftwatch_ready{job="shiftwatch",instance="a"}', values: 1x20}
      - {series: 'shiftwatch_ready{job="shiftwatch",instance="b"}', values: 1x20}
      - {series: 'shiftwatch_state{job="shiftwatch",instance="a",key="silent",state="stale"}', values: 0x5 1x14}
      - {series: 'shiftwatch_last_record_timestamp_seconds{job="shiftwatch",instance="a",key="silent"}', values: 0 60x19}
      - {series: 'shiftwatch_state{job="shiftwatch",instance="a",key="moved",state="stale"}', values: 1x20}
      - {series: 'shiftwatch_last_record_timestamp_seconds{job="shiftwatch",instance="a",key="moved"}', values: 0x20}
      - {series: 'shiftwatch_state{job="shiftwatch",instance="b",key="moved",state="stale"}', values: 0x20}
    alert_rule_test:
      - {alertname: ShiftwatchKeyStale, eval_time: 10m}
      - alertname: ShiftwatchKeyStale
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: shiftwatch, key: silent, severity: warning, since: "1970-01-01 00:01:00 +0000 UTC"}
            exp_annotations: {summary: Key "silent" has sent nothing since 1970-01-01 00:01:00 +0000 UTC}

  - name: a backlog that stays
    interval: 1m
    input_series:
      - {series: 'shiftwatch_ready{job="shiftwatch",instance="a"}', values: 1x20}
      - {series: 'shiftwatch_messages_total{job="shiftwatch",instance="a"}', values: 0+1000x20}
      - {series: 'shiftwatch_consumer_lag{job="shiftwatch",instance="a",partition="0"}', values: 0x4 4000x15}
      - {series: 'shiftwatch_consumer_lag{job="shiftwatch",instance="a",partition="1"}', values: 0x4 1000x15}
    alert_rule_test:
      - {alertname: ShiftwatchLagging, eval_time: 14m}
      - alertname: ShiftwatchLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: shiftwatch, instance: a, severity: warning}
            exp_annotations: {summary: "a is 5000 messages behind, so changes will be found late"}

  - name: a tenth of the records are rejected for a while
    interval: 1m
    input_series:
      - {series: 'shiftwatch_messages_total{job="shiftwatch",instance="a"}', values: 0+100x60}
      - {series: 'shiftwatch_rejected_records_total{job="shiftwatch",instance="a",reason="wrong_type"}', values: 0+10x30 300x29}
      - {series: 'shiftwatch_rejected_records_total{job="shiftwatch",instance="a",reason="late"}', values: 0x60}
    alert_rule_test:
      - alertname: ShiftwatchRejectingRecords
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shiftwatch, reason: wrong_type, severity: warning}
            exp_annotations: {summary: About 150 recent records were rejected as wrong_type}
      - {alertname: ShiftwatchRejectingRecords, eval_time: 46m}

  - name: a slow stream of which no record was ever usable
    interval: 1m
    input_series:
      - {series: 'shiftwatch_ready{job="shiftwatch",instance="a"}', values: 1x10}
      - {series: 'shiftwatch_messages_total{job="shiftwatch",instance="a"}', values: 2x10}
      - {series: 'shiftwatch_rejected_records_total{job="shiftwatch",instance="a",reason="missing_key"}', values: 2x10}
      - {series: 'shiftwatch_keys{job="shiftwatch",instance="a",state="warming"}', values: 0x10}
    alert_rule_test:
      - alertname: ShiftwatchRejectingRecords
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: shiftwatch, reason: missing_key, severity: warning}
            exp_annotations: {summary: About 2 recent records were rejected as missing_key}

  - name: a loss from before the first scrape
    interval: 1m
    input_series:
      - {series: 'shiftwatch_last_loss_timestamp_seconds{job="shiftwatch",instance="a"}', values: _ 30x20}
    alert_rule_test:
      - alertname: ShiftwatchDataLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: shiftwatch, instance: a, severity: warning, since: "1970-01-01 00:00:30 +0000 UTC"}
            exp_annotations: {summary: a found records or a snapshot lost at 1970-01-01 00:00:30 +0000 UTC. Its log says which}
      - {alertname: ShiftwatchDataLost, eval_time: 16m}

  - name: an instance that is stuck and then dies is down, and neither stale nor lagging
    interval: 1m
    input_series:
      - {series: 'up{job="shiftwatch",instance="a"}', values: 1x29 0x10}
      - {series: 'up{job="node",instance="other"}', values: 0x40}
      - {series: 'shiftwatch_ready{job="shiftwatch",instance="a"}', values: 1 1 0x27 stale}
      - {series: 'shiftwatch_state{job="shiftwatch",instance="a",key="k",state="stale"}', values: 0x4 1x24 stale}
      - {series: 'shiftwatch_last_record_timestamp_seconds{job="shiftwatch",instance="a",key="k"}', values: 0x29 stale}
      - {series: 'shiftwatch_messages_total{job="shiftwatch",instance="a"}', values: 7x29 stale}
      - {series: 'shiftwatch_consumer_lag{job="shiftwatch",instance="a",partition="0"}', values: 9000x29 stale}
    alert_rule_test:
      - {alertname: ShiftwatchDown, eval_time: 4m}
      - &down
        alertname: ShiftwatchDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: shiftwatch, instance: a, severity: critical}
            exp_annotations: {summary: a is down or cannot read its source. See its /readyz and its log}
      - {<<: *down, eval_time: 31m}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertname!="ShiftwatchDown",alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: the last instance has left service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="monitoring/shiftwatch",instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: ShiftwatchDown, eval_time: 8m}
      - alertname: ShiftwatchDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Prometheus has no shiftwatch to scrape}

# promtool test rules prometheus-rules-test.yml
# Each rule fires for the instance `bad`, and not for `ok`, which has a passing or harmless form of the trouble.
rule_files:
  - prometheus-rules.yml

tests:
  - name: an incident, a stale series and a wrong clock are one alert each, while they last
    interval: 1m
    input_series:
      - series: 'flowminer_page_firing{id="9f2c", kind="surge", severity="critical", pattern="dstIP=10.2.9.0/24 srcPort=53"}'
        values: 1 1 1 stale
      - series: 'flowminer_page_firing{id="57a1", kind="stale", severity="warning", pattern="series=flows.csv"}'
        values: 1 1 1 stale
      - series: 'flowminer_page_firing{id="c10c", kind="input", severity="warning", pattern="series=flows.csv erspanip=192.0.2.1"}'
        values: 1 1 1 stale
    alert_rule_test:
      - {alertname: FlowminerIncident, eval_time: 3m, exp_alerts: []}
      - alertname: FlowminerIncident
        eval_time: 1m
        exp_alerts:
          - exp_labels: {id: 9f2c, kind: surge, severity: critical, pattern: "dstIP=10.2.9.0/24 srcPort=53"}
            exp_annotations:
              summary: "surge: dstIP=10.2.9.0/24 srcPort=53"
              description: "The evidence is on flowminer's page, and in `flowminer incidents 9f2c`."
      - {alertname: FlowminerInputStale, eval_time: 3m, exp_alerts: []}
      - alertname: FlowminerInputStale
        eval_time: 1m
        exp_alerts:
          - exp_labels: {id: 57a1, kind: stale, severity: warning, pattern: "series=flows.csv"}
            exp_annotations:
              summary: "Flows have stopped coming: series=flows.csv"
      - {alertname: FlowminerInputFaulty, eval_time: 3m, exp_alerts: []}
      - alertname: FlowminerInputFaulty
        eval_time: 1m
        exp_alerts:
          - exp_labels: {id: c10c, kind: input, severity: warning, pattern: "series=flows.csv erspanip=192.0.2.1"}
            exp_annotations:
              summary: "A source has a wrong clock, or has stopped filling a field: series=flows.csv erspanip=192.0.2.1"

  - name: an unknown field, but not one that a later file has
    interval: 1m
    input_series:
      - series: 'flowminer_unknown_fields{instance="bad"}'
        values: 1x15
      - series: 'flowminer_unknown_fields{instance="ok"}'
        values: 1x5 0x9
    alert_rule_test:
      - alertname: FlowminerUnknownFields
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "flowminer's settings name a field that no file has; its page says which"

  - name: down, but not for a restart
    interval: 1m
    input_series:
      - series: 'up{job="flowminer", instance="bad"}'
        values: 1 0 0 0 0
      - series: 'up{job="flowminer", instance="ok"}'
        values: 1 1 1 0 0
    alert_rule_test:
      - alertname: FlowminerDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, job: flowminer}
            exp_annotations:
              summary: "Prometheus cannot scrape flowminer"

  - name: no target at all
    interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: 1x5
    alert_rule_test:
      - alertname: FlowminerDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: flowminer, severity: critical}
            exp_annotations:
              summary: "Prometheus cannot scrape flowminer"

  - name: stalled, but not while starting
    interval: 1m
    input_series:
      - series: 'flowminer_healthy{instance="bad"}'
        values: 0x10
      - series: 'flowminer_healthy{instance="ok"}'
        values: 1x10
      - series: 'flowminer_ready{instance="bad"}'
        values: 1x10
      - series: 'flowminer_ready{instance="ok"}'
        values: 0 0 1x8
    alert_rule_test:
      - alertname: FlowminerStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: "flowminer answers but is not working; see its log"

  - name: no flow ever
    interval: 1m
    input_series:
      - series: 'flowminer_flows_total{instance="bad"}'
        values: 0x20
      - series: 'flowminer_flows_total{instance="ok"}'
        values: 0x5 100x14
    alert_rule_test:
      - alertname: FlowminerNoInput
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "flowminer has read no flow yet; try `flowminer check` on its paths"

  - name: every line rejected, against a few
    interval: 1m
    input_series:
      - series: 'flowminer_rejected_lines_total{instance="bad", reason="fields"}'
        values: 0+50x30
      - series: 'flowminer_rejected_lines_total{instance="ok", reason="fields"}'
        values: 0+5x30
      - series: 'flowminer_flows_total{instance="bad"}'
        values: 0x30
      - series: 'flowminer_flows_total{instance="ok"}'
        values: 0+1000x30
    alert_rule_test:
      - alertname: FlowminerRejectingLines
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "flowminer rejects over 1% of lines; `flowminer check` shows why"

  - name: late flows
    interval: 1m
    input_series:
      - series: 'flowminer_late_flows_total{instance="bad"}'
        values: 0+50x30
      - series: 'flowminer_late_flows_total{instance="ok"}'
        values: 0+5x30
      - series: 'flowminer_flows_total{instance="bad"}'
        values: 0+1000x30
      - series: 'flowminer_flows_total{instance="ok"}'
        values: 0+1000x30
    alert_rule_test:
      - alertname: FlowminerLateFlows
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "Over 1% of flows are too late for any window; the log names the setting that would keep them"

  - name: files not read
    interval: 1m
    input_series:
      - series: 'flowminer_refused_files{instance="bad"}'
        values: 1x15
      - series: 'flowminer_refused_files{instance="ok"}'
        values: 0x15
      - series: 'flowminer_unreadable_files{instance="bad"}'
        values: 0x15
      - series: 'flowminer_unreadable_files{instance="ok"}'
        values: 0x9 1x5
    alert_rule_test:
      - alertname: FlowminerFilesNotRead
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "flowminer cannot read some files; its page says which and why"

  - name: lag, but not a backlog that was caught up
    interval: 1m
    input_series:
      - series: 'flowminer_lag_seconds{instance="bad"}'
        values: 150x15
      - series: 'flowminer_lag_seconds{instance="ok"}'
        values: 0+60x8 0x6
    alert_rule_test:
      - alertname: FlowminerLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "flowminer is 2m 30s behind its input"

  - name: delivery keeps failing, against one retry
    interval: 1m
    input_series:
      - series: 'flowminer_delivery_failures_total{instance="bad", receiver="pager"}'
        values: 0+2x10
      - series: 'flowminer_delivery_failures_total{instance="ok", receiver="pager"}'
        values: 0 1x9
    alert_rule_test:
      - alertname: FlowminerDeliveryFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, receiver: pager}
            exp_annotations:
              summary: "flowminer cannot deliver to pager"

  - name: an alert lost now, against long ago
    interval: 1m
    input_series:
      - series: 'flowminer_dropped_alerts_total{instance="bad", receiver="pager"}'
        values: 0x18 1 1
      - series: 'flowminer_dropped_alerts_total{instance="ok", receiver="pager"}'
        values: 0 1x19
    alert_rule_test:
      - alertname: FlowminerAlertsDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, receiver: pager}
            exp_annotations:
              summary: "flowminer gave up on alerts for pager"

  - name: a full disk
    interval: 1m
    input_series:
      - series: 'flowminer_degraded{instance="bad"}'
        values: 1x10
      - series: 'flowminer_degraded{instance="ok"}'
        values: 1 1 0x8
    alert_rule_test:
      - alertname: FlowminerDegraded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "flowminer cannot write its state or feed; check the disk"

  - name: a history that has stopped
    interval: 1m
    input_series:
      - series: 'flowminer_history_trouble{instance="bad"}'
        values: 1x20
      - series: 'flowminer_history_trouble{instance="ok"}'
        values: 1 1 0x18
    alert_rule_test:
      - alertname: FlowminerHistoryTrouble
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "flowminer cannot keep its history of flows; its page says why"

  - name: a failed reload, against one mended
    interval: 1m
    input_series:
      - series: 'flowminer_config_last_reload_successful{instance="bad"}'
        values: 0x10
      - series: 'flowminer_config_last_reload_successful{instance="ok"}'
        values: 0 0 1x8
    alert_rule_test:
      - alertname: FlowminerReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: "flowminer refused its new config and runs on the old one"

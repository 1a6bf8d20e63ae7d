groups:
  # Leave this group out if flowminer posts to Alertmanager itself, or each incident pages twice.
  - name: flowminer-incidents
    rules:
      - alert: FlowminerIncident
        # The series brings the labels id, kind, severity and pattern. Muted alerts have none.
        expr: flowminer_page_firing{kind!~"stale|input"} == 1
        annotations:
          summary: "{{ $labels.kind }}: {{ $labels.pattern }}"
          description: "The evidence is on flowminer's page, and in `flowminer incidents {{ $labels.id }}`."

      - alert: FlowminerInputStale
        expr: flowminer_page_firing{kind="stale"} == 1
        annotations:
          summary: "Flows have stopped coming: {{ $labels.pattern }}"

      - alert: FlowminerInputFaulty
        expr: flowminer_page_firing{kind="input"} == 1
        annotations:
          summary: "A source has a wrong clock, or has stopped filling a field: {{ $labels.pattern }}"

  - name: flowminer-health
    rules:
      - alert: FlowminerDown
        expr: up{job="flowminer"} == 0 or absent(up{job="flowminer"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape flowminer

      - alert: FlowminerStalled
        expr: flowminer_healthy * flowminer_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: flowminer answers but is not working; see its log

      # A series that has never been seen cannot go stale.
      - alert: FlowminerNoInput
        expr: flowminer_flows_total == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: flowminer has read no flow yet; try `flowminer check` on its paths

      - alert: FlowminerRejectingLines
        expr: >
          sum without (reason) (rate(flowminer_rejected_lines_total[10m]))
          > 0.01 * (sum without (reason) (rate(flowminer_rejected_lines_total[10m])) + rate(flowminer_flows_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: flowminer rejects over 1% of lines; `flowminer check` shows why

      - alert: FlowminerLateFlows
        expr: rate(flowminer_late_flows_total[10m]) > 0.01 * rate(flowminer_flows_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of flows are too late for any window; the log names the setting that would keep them

      - alert: FlowminerFilesNotRead
        expr: flowminer_unreadable_files + flowminer_refused_files > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: flowminer cannot read some files; its page says which and why

      - alert: FlowminerUnknownFields
        expr: flowminer_unknown_fields > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: flowminer's settings name a field that no file has; its page says which

      - alert: FlowminerLagging
        expr: flowminer_lag_seconds > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "flowminer is {{ $value | humanizeDuration }} behind its input"

      - alert: FlowminerDeliveryFailing
        expr: increase(flowminer_delivery_failures_total[3m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "flowminer cannot deliver to {{ $labels.receiver }}"

      - alert: FlowminerAlertsDropped
        expr: increase(flowminer_dropped_alerts_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "flowminer gave up on alerts for {{ $labels.receiver }}"

      - alert: FlowminerDegraded
        expr: flowminer_degraded == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: flowminer cannot write its state or feed; check the disk

      - alert: FlowminerHistoryTrouble
        expr: flowminer_history_trouble == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: flowminer cannot keep its history of flows; its page says why

      - alert: FlowminerReloadFailed
        expr: flowminer_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: flowminer refused its new config and runs on the old one

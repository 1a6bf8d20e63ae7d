# An Alertmanager that posts flowminer's alerts to Slack. For one that you already run, copy `templates`, the entry
# under `routes` and the receivers. `flowminer example template > flowminer.tmpl` writes the template.
global:
  slack_api_url_file: /etc/prometheus/slack-url

templates:
  - flowminer.tmpl

route:
  receiver: flowminer
  routes:
    - matchers: ['alertname =~ "Flowminer.*"', 'alert_id =~ ".+"']
      receiver: flowminer
      # Daemons that see one incident give it one alert_id and differ in instance, so they share a page.
      group_by: [alertname, alert_id]
      group_wait: 20s  # two slides, for the other daemons to join
      group_interval: 1m
      routes:
        # An incident that was over before flowminer read of it is told once.
        - matchers: ['ended =~ ".+"']
          receiver: flowminer-past
          group_by: [alertname, alert_id, ended]

receivers:
  - name: flowminer
    slack_configs:
      - &slack
        send_resolved: true
        title: '{{ template "flowminer.title" . }}'
        title_link: '{{ template "flowminer.link" . }}'
        text: '{{ template "flowminer.text" . }}'
        fallback: '{{ template "flowminer.title" . }}'
  - name: flowminer-past
    slack_configs:
      - <<: *slack
        send_resolved: false

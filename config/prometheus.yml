# A Prometheus that scrapes one flowminer: prometheus --config.file=prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - prometheus-rules.yml

scrape_configs:
  - job_name: flowminer  # FlowminerDown looks for this name
    static_configs:
      - targets: ["127.0.0.1:10417"]
    # For a flowminer with TLS and a token:
    # scheme: https
    # tls_config: {ca_file: /etc/prometheus/flowminer-ca.pem}
    # authorization: {credentials_file: /etc/prometheus/flowminer-token}

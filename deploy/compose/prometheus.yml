# ../prometheus/prometheus.yml, with the containers' names and the token.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: streameval
    static_configs:
      - targets: ["streameval:8642"]
    authorization: {credentials_file: /run/secrets/token}

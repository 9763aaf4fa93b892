global:
  scrape_interval: 15s      # keep both to a minute or less: the rules look back five
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: streameval    # StreamevalDown looks for this name
    static_configs:
      - targets: ["127.0.0.1:8642"]
    # If the monitor has tokens, put the secret of one that can scrape in a file beside this one:
    # authorization: {credentials_file: streameval.token}

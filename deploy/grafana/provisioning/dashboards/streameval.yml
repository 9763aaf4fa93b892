apiVersion: 1
providers:
  - name: streameval
    type: file
    options: {path: /etc/grafana/dashboards}

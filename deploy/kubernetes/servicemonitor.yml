apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: streameval
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: streameval}
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: streameval, key: scrape}
      # By default instance is the pod's address, and a new one would start every alert again.
      # The namespace tells apart monitors whose pods have the same name.
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_name, __meta_kubernetes_namespace]
          separator: "."
          targetLabel: instance
        # Only monitors in one namespace can be a pair.
        - sourceLabels: [__meta_kubernetes_namespace]
          targetLabel: monitor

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
        credentials: {name: streameval, key: token}
      # By default instance is the pod's address, and a new one would start every alert again.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}

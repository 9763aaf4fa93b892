apiVersion: v1
kind: ConfigMap
metadata:
  name: streameval
data:
  config.yaml: |
    tokens:
      - {name: prometheus, secret_file: /etc/streameval-tokens/scrape, can: [scrape]}
      - {name: senders, secret_file: /etc/streameval-tokens/send, can: [send]}
      - {name: readers, secret_file: /etc/streameval-tokens/read, can: [read]}
    defaults:
      alerts:
        - {metric: ks, window: recent, min: 0.2, max: 0.75}
---
apiVersion: v1
kind: Service
metadata:
  name: streameval   # this becomes the job's name, which StreamevalDown looks for
  labels: {app.kubernetes.io/name: streameval}
spec:
  selector: {app.kubernetes.io/name: streameval}
  ports:
    - {name: http, port: 8642, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streameval
spec:
  replicas: 1   # for a pair, see ../README.md: every event must reach both
  serviceName: streameval
  selector:
    matchLabels: {app.kubernetes.io/name: streameval}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streameval}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streameval
          image: streameval:0.3.0   # put the name that you pushed it under
          env:
            - name: STREAMEVAL_TOKEN
              valueFrom:
                secretKeyRef: {name: streameval, key: token}
          ports:
            - {name: http, containerPort: 8642}
          startupProbe:   # ten minutes to load the state
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/streameval, readOnly: true}
            - {name: tokens, mountPath: /etc/streameval-tokens, readOnly: true}
            - {name: state, mountPath: /var/lib/streameval}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: streameval}}
        - {name: tokens, secret: {secretName: streameval}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}

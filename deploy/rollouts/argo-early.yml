# Argo Rollouts, before any label: goes on once the early gate passes, and rolls back if it fails.
# While it is undecided Argo asks again, and after two hours it pauses for a person.
# The first template is for a challenger, and the second for a new version of one model.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: streameval-early-gate
spec:
  args:
    - name: model
    - name: prometheus
      value: http://prometheus:9090
  metrics:
    - name: early-gate
      interval: 1m
      count: 120
      inconclusiveLimit: 119
      consecutiveSuccessLimit: 1
      successCondition: len(result) > 0 && result[0] == 1
      failureCondition: len(result) > 0 && result[0] == -1
      provider:
        prometheus:
          address: "{{args.prometheus}}"
          query: |
            min(sum by (instance) (streameval_challenger_early_gate{model="{{args.model}}",verdict="pass"})
              - sum by (instance) (streameval_challenger_early_gate{model="{{args.model}}",verdict="fail"}))
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: streameval-early-gate-of-versions
spec:
  args:
    - name: model
    - name: versions # the champion first, as in v1,v2
    - name: streameval
      value: http://streameval:8642
    - name: token
      valueFrom:
        secretKeyRef: {name: streameval, key: read}
  metrics:
    - name: early-gate
      initialDelay: 5m # for the new version's first predictions
      interval: 5m
      count: 24
      inconclusiveLimit: 23
      consecutiveSuccessLimit: 1
      successCondition: result == "pass"
      failureCondition: result == "fail"
      provider:
        web:
          url: "{{args.streameval}}/api/v1/report?model={{args.model}}&versions={{args.versions}}"
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          timeoutSeconds: 120
          jsonPath: "{$.challenges[0].early_gate.verdict}"

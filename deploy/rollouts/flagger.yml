# Flagger: 1 for `better` or `no_worse`, -1 for `worse`, and 0 for `undecided`. In the Canary:
#
#   metrics:
#     - name: verdict
#       templateRef: {name: streameval-challenger}
#       templateVariables: {model: credit-v2}
#       thresholdRange: {min: 1}
#       interval: 1m
#
# Flagger counts each check below `min` as failed, and rolls back after the analysis's `threshold`
# of them. So let `threshold` times the analysis's `interval` cover the wait for labels.
# For the gate that needs no labels, use streameval_challenger_early_gate, with `pass` and `fail`.
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata:
  name: streameval-challenger
spec:
  provider:
    type: prometheus
    address: http://prometheus:9090
  query: |
    min(sum by (instance) (streameval_challenger_verdict{model="{{ variables.model }}",verdict=~"better|no_worse"})
      - sum by (instance) (streameval_challenger_verdict{model="{{ variables.model }}",verdict="worse"}))

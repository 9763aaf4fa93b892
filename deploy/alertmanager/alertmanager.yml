route:
  receiver: ticket
  group_by: [alertname, model]
  group_wait: 30s           # time for an inhibiting alert to arrive too
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: ['severity="critical"']
      receiver: page
      repeat_interval: 4h

# Put your own pager and your own chat or ticket queue here.
receivers:
  - name: page
    webhook_configs:
      - url: http://127.0.0.1:5001/page
  - name: ticket
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket

inhibit_rules:
  # A page stands for the warnings of the same check, those of its segments included.
  - source_matchers: ['severity="critical"', 'alertname=~"Streameval.+"']
    target_matchers: ['severity="warning"']
    equal: [job, instance, model, window, metric, side]
  # With no predictions, labels and verdicts dry up too.
  - source_matchers: ['alertname="StreamevalFeedDead"']
    target_matchers: ['alertname=~"StreamevalLabelsDead|StreamevalNoVerdict"']
    equal: [job, instance, model]

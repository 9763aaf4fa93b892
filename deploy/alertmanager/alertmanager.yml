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
  # A page stands for the warning of the same check.
  - source_matchers: ['severity="critical"', 'alertname=~"Streameval.+"', 'model!=""']
    target_matchers: ['severity="warning"', 'alertname=~"Streameval.+"']
    equal: [job, instance, model, window, metric, side, segment, value, feature, class, check]
  # A page for a whole model stands for the same warning in its segments.
  - source_matchers: ['alertname=~"StreamevalKSLowCritical|StreamevalMetricCritical"']
    target_matchers: ['alertname="StreamevalSegmentOutOfRange"']
    equal: [job, instance, model, window, metric, side]
  # With no predictions, labels dry up too, and with either, verdicts.
  - source_matchers: ['alertname=~"StreamevalFeedDead.*"']
    target_matchers: ['alertname="StreamevalLabelsDead"']
    equal: [job, instance, model]
  - source_matchers: ['alertname=~"Streameval(FeedDead|LabelsDead|JoinFailing).*"']
    target_matchers: ['alertname="StreamevalNoVerdict"']
    equal: [job, instance, model]
  - source_matchers: ['alertname=~"StreamevalEventsRejected.*"']
    target_matchers: ['alertname="StreamevalManyRejections"']
    equal: [job, instance]

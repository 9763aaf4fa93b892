route:
  receiver: ticket
  group_by: [alertname, incident]   # one notification for all the alerts of an incident
  group_wait: 30s                   # time for its other alerts to arrive too
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: ['alertname="StreamevalMuted"']
      receiver: nobody
    - matchers: ['severity="critical"']
      receiver: page
      group_interval: 30s           # a model that joins later waits no longer than the first
      repeat_interval: 4h

# Put your own pager and your own chat or ticket queue here.
receivers:
  - name: nobody
  - name: page
    webhook_configs:
      - url: http://127.0.0.1:5001/page
  - name: ticket
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket

inhibit_rules:
  # `streameval mute`, and models that are retired.
  - source_matchers: ['alertname="StreamevalMuted"', 'muted="critical"']
    target_matchers: ['alertname=~"Streameval.+"', 'severity="critical"']
    equal: [job, instance, model, check]
  - source_matchers: ['alertname="StreamevalMuted"', 'muted="warning"']
    target_matchers: ['alertname=~"Streameval.+"', 'severity="warning"']
    equal: [job, instance, model, check]
  # These would only say again what an incident has said.
  - source_matchers: ['alertname=~"Streameval(Critical|Warning)"', 'check=~"feed_stale|labels_stale|join_failing"']
    target_matchers: ['alertname="StreamevalNoVerdict"']
    equal: [job, monitor, model]
  - source_matchers: ['alertname=~"Streameval(Critical|Warning)"', 'check="rejections"']
    target_matchers: ['alertname="StreamevalManyRejections"']
    equal: [job, instance]

# Every key has a default, and docs/configuration.md lists them all.
listen: 127.0.0.1:8642
state_dir: .streameval

# Who hears of alerts: see docs/messages.md.
# notify:
#   - {url: "${SLACK_URL}"}

# The settings of any model that sends events.
defaults:
  min_per_class: 50         # with fewer positives or negatives in a window, there is no verdict
  windows:
    recent: {last: 10000}   # the latest labelled events
    1h: {span: 1h}
    24h: {span: 24h}
    all: {}
  alerts:
    # Below 0.2 a model barely separates the classes; above 0.75, suspect label leakage.
    - {metric: ks, window: recent, min: 0.2, max: 0.75}

# A model that differs: each key here replaces the same key of defaults.
# models:
#   scorecard:
#     higher_is_positive: false   # fewer points mean more risk
#     threshold: 620
#     positive: [default]
#     negative: [repaid]
#     segments: [channel]
#     expect: {predictions: 3d, labels: 8d}   # a longer silence is critical
#     outcome_window: 12mo        # when a label is final; this adds the window matured
#     alerts:
#       - {metric: ks, window: matured, min: 0.3, max: 0.75}

# `streameval serve` reads this file. docs/configuration.md lists every key, and
# `streameval init FILE` writes a configuration from a file of your own scores.

# What each part of an event is called in your data. These names are the defaults.
fields: {id: id, timestamp: timestamp, score: score, label: label}

# The settings of any model that sends events.
defaults:
  windows:
    recent: {last: 10000}   # the latest labelled events
    1h: {span: 1h}
    24h: {span: 24h}
    all: {}
  alerts:
    # Below 0.2 a model barely separates the classes. Above 0.75, suspect that the label leaks.
    - {metric: ks, window: recent, min: 0.2, max: 0.75}

# Who hears of alerts: mail, Slack, Teams, PagerDuty or a webhook.
# notify:
#   - {url: "${SLACK_URL}"}

# A model whose labels come late. Each key here replaces the same key of the defaults.
# models:
#   credit:
#     outcome_window: 12mo        # when a label is final; this adds the window `matured`
#     segments: [channel]         # results are also split by these fields
#     features: [income, region]  # the inputs in which to look for the cause of a fall
#     expect: {predictions: 3d}   # a longer silence is critical
#     alerts:
#       - {metric: ks, window: matured, min: 0.3, max: 0.75}

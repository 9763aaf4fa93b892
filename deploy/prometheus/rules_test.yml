# promtool test rules rules_test.yml
# There is a sample a minute; "stale _x2" is three failed scrapes. An alert that a case does not
# list must be quiet, so each model that is missing from exp_alerts is a test too.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: low KS pages and then warns, through flips of level and a restart
    interval: 1m
    input_series:
      - series: streameval_alert{instance="a", model="m", window="w", metric="ks", side="low", team="risk"}
        values: 2 1 2 1 1 2 2 stale _x2 2 1 2 1 2 1 2 1x9 0x5
      - {series: 'streameval_info{instance="a", external_url="https://example.com/se"}', values: 1x40}
      - {series: 'streameval_ks{instance="a", model="m", window="w"}', values: 0.12345678x40}
      - {series: 'streameval_ks_lower{instance="a", model="m", window="w"}', values: 0.1x40}
      - {series: 'streameval_ks_upper{instance="a", model="m", window="w"}', values: 0.14x40}
      - {series: 'streameval_window_events{instance="a", model="m", window="w", label="positive"}', values: 900x40}
      - {series: 'streameval_window_events{instance="a", model="m", window="w", label="negative"}', values: 9100x40}
      - {series: 'streameval_symptom{instance="a", model="m", window="w", symptom="random"}', values: 1x40}
      - series: streameval_alert_limit{instance="a", model="m", window="w", metric="ks", side="low"}
        values: 0.2x40
      - series: streameval_alert_limit{instance="a", model="m", window="w", metric="ks", side="high"}
        values: 0.75x40
      - {series: 'streameval_ks{model="m", window="w"}', values: 0.6x40}
      - {series: 'streameval_alert{model="m", window="w", metric="ks", side="low"}', values: 0x40}
    alert_rule_test:
      - {alertname: StreamevalKSLowCritical, eval_time: 1m}
      - alertname: StreamevalKSLowCritical
        eval_time: 2m
        exp_alerts: &page
          - exp_labels: {severity: critical, instance: a, model: m, window: w, metric: ks, side: low, team: risk}
            exp_annotations:
              summary: Model "m" no longer separates the classes well enough
              description: &figures >-
                In window "w", ks is 0.1235 (95% interval 0.1 to 0.14), against a min of 0.2.
                Events: 9100 negative, 900 positive. The newest scores look random.
              model_url: https://example.com/se/?model=m&window=w
              runbook: https://example.com/se/runbook#streamevalkslowcritical
      - {alertname: StreamevalKSLowCritical, eval_time: 9m, exp_alerts: *page}
      - {alertname: StreamevalKSLowCritical, eval_time: 17m, exp_alerts: *page}
      - {alertname: StreamevalKSLowCritical, eval_time: 19m}
      - {alertname: StreamevalKSLow, eval_time: 14m}
      - alertname: StreamevalKSLow
        eval_time: 15m
        exp_alerts: &warning
          - exp_labels: {severity: warning, instance: a, model: m, window: w, metric: ks, side: low, team: risk}
            exp_annotations:
              summary: Model "m" separates the classes poorly
              description: *figures
              model_url: https://example.com/se/?model=m&window=w
              runbook: https://example.com/se/runbook#streamevalkslow
      - {alertname: StreamevalKSLow, eval_time: 22m, exp_alerts: *warning}
      - {alertname: StreamevalKSLow, eval_time: 28m}

  - name: a spike does not page, nor does KS that is merely high
    interval: 1m
    input_series:
      - {series: 'streameval_alert{model="spike", metric="ks", side="low"}', values: 2 1x20}
      - {series: 'streameval_alert{model="spike", metric="recall", side="low"}', values: 2 1x20}
      - {series: 'streameval_alert{model="good", metric="ks", side="high"}', values: 2x20}
      - {series: 'streameval_segment_alert{model="good", metric="ks", side="high"}', values: 2x20}
    alert_rule_test:
      - {alertname: StreamevalKSLowCritical, eval_time: 2m}
      - {alertname: StreamevalMetricCritical, eval_time: 2m}
      - {alertname: StreamevalSegmentCritical, eval_time: 10m}

  - name: any other critical alert pages, and an outage does not resolve it
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x4 0x59 1x9}
      - series: streameval_alert{job="streameval", instance="a", model="m", window="w", metric="recall", side="low"}
        values: 2x4 stale _x58 0x9
      - series: streameval_segment_alert{job="streameval", instance="a", model="m", window="w", segment="s", value="v", metric="ks", side="low"}
        values: 2x4 stale _x58 0x9
    alert_rule_test:
      - alertname: StreamevalMetricCritical
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: critical, job: streameval, instance: a, model: m, window: w, metric: recall, side: low}
            exp_annotations:
              summary: Model "m" has low recall
              description: In window "w", recall is unknown.
              model_url: http://a/?model=m&window=w
              runbook: http://a/runbook#streamevalmetriccritical
      - alertname: StreamevalSegmentCritical
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: critical, job: streameval, instance: a, model: m, window: w, segment: s, value: v, metric: ks, side: low}
            exp_annotations:
              summary: Model "m" has low ks where "s" is "v"
              description: In window "w", ks is unknown.
              model_url: http://a/?model=m&window=w&segment=s&value=v
              runbook: http://a/runbook#streamevalsegmentcritical
      - {alertname: StreamevalMetricCritical, eval_time: 70m}

  - name: a critical model stands for its segments, except for one that has paged already
    interval: 1m
    input_series:
      - {series: 'streameval_alert{model="m", metric="ks", side="low"}', values: 0x9 2x10}
      - {series: 'streameval_segment_alert{model="m", segment="s", value="early", metric="ks", side="low"}', values: 2x20}
      - {series: 'streameval_segment_alert{model="m", segment="s", value="late", metric="ks", side="low"}', values: 0x8 2x11}
    promql_expr_test:
      - expr: count by (value) (ALERTS{alertname="StreamevalSegmentCritical"})
        eval_time: 20m
        exp_samples: [{labels: '{value="early"}', value: 1}]

  - name: a feature warns, and pages if it is critical
    interval: 1m
    input_series:
      - {series: 'streameval_feature_alert{instance="a", model="m", window="w", feature="f", metric="feature_missing", side="high"}', values: 1x19 2x5}
      - {series: 'streameval_feature_alert{instance="a", model="m", window="w", feature="g", metric="feature_missing", side="high"}', values: 0x25}
      - {series: 'streameval_feature_missing{instance="a", model="m", window="w", feature="f"}', values: 0.22x25}
      - {series: 'streameval_feature_missing{instance="a", model="m", window="w", feature="g"}', values: 0.01x25}
    alert_rule_test:
      - {alertname: StreamevalFeatureOutOfRange, eval_time: 14m}
      - alertname: StreamevalFeatureOutOfRange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: m, window: w, feature: f, metric: feature_missing, side: high}
            exp_annotations:
              summary: Model "m" has high feature_missing for "f"
              description: In window "w", feature_missing is 0.22.
              model_url: http://a/?model=m&window=w
              runbook: http://a/runbook#streamevalfeatureoutofrange
      - {alertname: StreamevalFeatureCritical, eval_time: 19m}
      - alertname: StreamevalFeatureCritical
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, model: m, window: w, feature: f, metric: feature_missing, side: high}
            exp_annotations:
              summary: Model "m" has high feature_missing for "f"
              description: In window "w", feature_missing is 0.22.
              model_url: http://a/?model=m&window=w
              runbook: http://a/runbook#streamevalfeaturecritical

  - name: a class is named, and pages if it is critical
    interval: 1m
    input_series:
      - {series: 'streameval_class_alert{instance="a", model="m", window="w", class="spam & co", metric="ks", side="low"}', values: 1x19 2x5}
      - {series: 'streameval_class_alert{instance="a", model="m", window="w", class="ok", metric="ks", side="low"}', values: 0x25}
      - {series: 'streameval_class_ks{instance="a", model="m", window="w", class="spam & co"}', values: 0.11x25}
      - {series: 'streameval_class_ks{instance="a", model="m", window="w", class="ok"}', values: 0.8x25}
    alert_rule_test:
      - {alertname: StreamevalClassOutOfRange, eval_time: 14m}
      - alertname: StreamevalClassOutOfRange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, model: m, window: w, class: spam & co, metric: ks, side: low}
            exp_annotations:
              summary: Model "m" has low ks for the class "spam & co"
              description: In window "w", ks is 0.11.
              model_url: http://a/?model=m&window=w&class=spam+%26+co
              runbook: http://a/runbook#streamevalclassoutofrange
      - {alertname: StreamevalClassCritical, eval_time: 19m}
      - alertname: StreamevalClassCritical
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, model: m, window: w, class: spam & co, metric: ks, side: low}
            exp_annotations:
              summary: Model "m" has low ks for the class "spam & co"
              description: In window "w", ks is 0.11.
              model_url: http://a/?model=m&window=w&class=spam+%26+co
              runbook: http://a/runbook#streamevalclasscritical

  - name: each other metric has a rule that warns at either level
    interval: 1m
    input_series:
      - series: streameval_alert{model="m", window="w", metric="ks", side="high"}
        values: &flipping 1 2 1 2 2x11 0
      - {series: 'streameval_ks{model="m", window="w"}', values: 0.9x20}
      - {series: 'streameval_alert_limit{model="m", window="w", metric="ks", side="high"}', values: 0.75x20}
      - {series: 'streameval_alert{model="m", window="w", metric="psi", side="high"}', values: *flipping}
      - {series: 'streameval_psi{model="m", window="w"}', values: 0.4x20}
      - {series: 'streameval_alert_limit{model="m", window="w", metric="psi", side="high"}', values: 0.25x20}
      - {series: 'streameval_alert{model="m", window="w", metric="estimated_ks", side="low"}', values: *flipping}
      - {series: 'streameval_estimated_ks{model="m", window="w"}', values: 0.21x20}
      - {series: 'streameval_alert_limit{model="m", window="w", metric="estimated_ks", side="low"}', values: 0.3x20}
      # Held: the alert stands, but the window has no value.
      - {series: 'streameval_alert{model="m", window="w", metric="recall", side="low"}', values: *flipping}
      - {series: 'streameval_alert_limit{model="m", window="w", metric="recall", side="low"}', values: 0.8x20}
    alert_rule_test:
      - alertname: StreamevalKSHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w, metric: ks, side: high}
            exp_annotations:
              summary: Model "m" is suspiciously good; look for leakage
              description: In window "w", ks is 0.9, against a max of 0.75.
              model_url: http:///?model=m&window=w
              runbook: http:///runbook#streamevalkshigh
      - alertname: StreamevalScoreDrift
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w, metric: psi, side: high}
            exp_annotations:
              summary: The scores of model "m" have left their reference
              description: In window "w", psi is 0.4, against a max of 0.25.
              model_url: http:///?model=m&window=w
              runbook: http:///runbook#streamevalscoredrift
      - alertname: StreamevalEstimateOutOfRange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w, metric: estimated_ks, side: low}
            exp_annotations:
              summary: Model "m" is likely to miss a limit once labels come
              description: In window "w", estimated_ks is 0.21, against a min of 0.3.
              model_url: http:///?model=m&window=w
              runbook: http:///runbook#streamevalestimateoutofrange
      - alertname: StreamevalMetricOutOfRange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w, metric: recall, side: low}
            exp_annotations:
              summary: Model "m" has low recall
              description: In window "w", recall is unknown, against a min of 0.8.
              model_url: http:///?model=m&window=w
              runbook: http:///runbook#streamevalmetricoutofrange
      - {alertname: StreamevalKSLow, eval_time: 15m}
      - {alertname: StreamevalKSLowCritical, eval_time: 15m}
      - {alertname: StreamevalKSHigh, eval_time: 16m}
      - {alertname: StreamevalScoreDrift, eval_time: 16m}
      - {alertname: StreamevalEstimateOutOfRange, eval_time: 16m}
      - {alertname: StreamevalMetricOutOfRange, eval_time: 16m}

  - name: a segment warns, and its name stays text
    interval: 1m
    input_series:
      - series: streameval_segment_alert{model="m", window="w", segment="shop", value="\"}\\\n{{ . }}%s", metric="ks", side="low"}
        values: 1 2 1 2x27 0
      - series: streameval_segment_ks{model="m", window="w", segment="shop", value="\"}\\\n{{ . }}%s"}
        values: 0.05x40
      - {series: 'streameval_segment_ks{model="m", window="w", segment="shop", value="!"}', values: 0.5x40}
      - series: streameval_segment_alert_limit{model="m", window="w", segment="shop", value="\"}\\\n{{ . }}%s", metric="ks", side="low"}
        values: 0.2x40
    alert_rule_test:
      - alertname: StreamevalSegmentOutOfRange
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              {severity: warning, model: m, window: w, segment: shop, value: "\"}\\\n{{ . }}%s", metric: ks, side: low}
            exp_annotations:
              summary: Model "m" has low ks where "shop" is "\"}\\\n{{ . }}%s"
              description: In window "w", ks is 0.05, against a min of 0.2.
              model_url: http:///?model=m&window=w&segment=shop&value=%22%7D%5C%0A%7B%7B+.+%7D%7D%25s
              runbook: http:///runbook#streamevalsegmentoutofrange
      - {alertname: StreamevalSegmentOutOfRange, eval_time: 31m}

  - name: scores are reversed only beyond sampling and binning, on enough labels
    interval: 1m
    input_series:
      - {series: 'streameval_roc_auc_upper{model="m", window="w"}', values: 0.3x10 0.52}
      - {series: 'streameval_alert{model="m", window="w", metric="ks", side="low"}', values: 0x20}
      - {series: 'streameval_alert{model="m", window="few", metric="ks", side="low"}', values: 0x20}
      - {series: 'streameval_alert{model="coarse", metric="ks", side="low"}', values: 0x20}
      - {series: 'streameval_binning_error{model="m", window="w", metric="roc_auc"}', values: 0x20}
      - {series: 'streameval_alert_evaluable{model="m", window="w", metric="ks"}', values: 1x20}
      - {series: 'streameval_alert_evaluable{model="m", window="w", metric="recall"}', values: 1x20}
      - {series: 'streameval_roc_auc_upper{model="m", window="few"}', values: 0.3x20}
      - {series: 'streameval_binning_error{model="m", window="few", metric="roc_auc"}', values: 0x20}
      - {series: 'streameval_alert_evaluable{model="m", window="few", metric="ks"}', values: 0x20}
      - {series: 'streameval_alert_evaluable{model="m", window="few", metric="psi"}', values: 1x20}
      - {series: 'streameval_roc_auc_upper{model="coarse"}', values: 0.49x20}
      - {series: 'streameval_binning_error{model="coarse", metric="roc_auc"}', values: 0.03x20}
      - {series: 'streameval_alert_evaluable{model="coarse", metric="ks"}', values: 1x20}
    alert_rule_test:
      - alertname: StreamevalScoresReversed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w}
            exp_annotations:
              summary: The scores of model "m" look reversed
              description: In window "w", roc_auc is at most 0.3, where guessing gives 0.5.
              model_url: http:///?model=m&window=w
              runbook: http:///runbook#streamevalscoresreversed
      - {alertname: StreamevalScoresReversed, eval_time: 11m}

  - name: coarse bins warn once for a model
    interval: 1m
    input_series:
      - {series: 'streameval_binning_error{model="m", window="a", metric="ks"}', values: 0.03x60 0.01}
      - {series: 'streameval_binning_error{model="m", window="b", metric="roc_auc"}', values: 0.02x60 0}
      - {series: 'streameval_model_info{model="m", team="risk"}', values: 1x70}
    alert_rule_test:
      - alertname: StreamevalBinsTooCoarse
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, model: m, team: risk}
            exp_annotations:
              summary: Model "m" needs more bins
              description: Binning may have moved AUC or KS by 0.03, over 0.01.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevalbinstoocoarse
      - {alertname: StreamevalBinsTooCoarse, eval_time: 61m}

  - name: a thin or drained window lacks a verdict, and one that has yet to fill does not
    interval: 1m
    input_series:
      - {series: 'streameval_alert_evaluable{model="m", window="thin", metric="ks"}', values: 0x99 stale _x2 0x620 1}
      - {series: 'streameval_window_events{model="m", window="thin", label="unlabelled"}', values: 900x730}
      - {series: 'streameval_alert_evaluable{model="m", window="drained", metric="ks"}', values: 1 0x722 1}
      - {series: 'streameval_window_events{model="m", window="drained", label="positive"}', values: 60 0x730}
      - {series: 'streameval_alert_evaluable{model="m", window="delayed", metric="ks"}', values: 0x730}
      - {series: 'streameval_window_events{model="m", window="delayed", label="positive"}', values: 0x730}
      - {series: 'streameval_alert{model="m", window="thin", metric="ks", side="low"}', values: 0x730}
      - {series: 'streameval_alert{model="m", window="drained", metric="ks", side="low"}', values: 0x730}
      - {series: 'streameval_alert{model="m", window="delayed", metric="ks", side="low"}', values: 0x730}
    alert_rule_test:
      - {alertname: StreamevalNoVerdict, eval_time: 719m}
      - alertname: StreamevalNoVerdict
        eval_time: 722m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: thin, metric: ks}
            exp_annotations:
              summary: Model "m" is not being judged
              description: Window "thin" has long had too little data to judge ks.
              model_url: http:///?model=m&window=thin
              runbook: http:///runbook#streamevalnoverdict
          - exp_labels: {severity: warning, model: m, window: drained, metric: ks}
            exp_annotations:
              summary: Model "m" is not being judged
              description: Window "drained" has long had too little data to judge ks.
              model_url: http:///?model=m&window=drained
              runbook: http:///runbook#streamevalnoverdict
      - {alertname: StreamevalNoVerdict, eval_time: 725m}

  # A sample every ten minutes here.
  - name: a new change point warns for a day, and an old one seen again does not
    interval: 10m
    input_series:
      - {series: 'streameval_events_total{model="first"}', values: 9x150}
      - {series: 'streameval_last_change_point_timestamp_seconds{model="first"}', values: _x3 172800x147}
      - {series: 'streameval_events_total{model="again"}', values: 9x150}
      - {series: 'streameval_last_change_point_timestamp_seconds{model="again"}', values: 86400x2 864000x147}
      - {series: 'streameval_events_total{model="restarted"}', values: 9 stale _x140 9x8}
      - {series: 'streameval_last_change_point_timestamp_seconds{model="restarted"}', values: 86400 stale _x140 86400x8}
      - {series: 'streameval_events_total{model="newly scraped"}', values: _x100 9x50}
      - {series: 'streameval_last_change_point_timestamp_seconds{model="newly scraped"}', values: _x100 86400x50}
      - {series: 'streameval_events_total{model="withdrawn"}', values: 9x150}
      - {series: 'streameval_last_change_point_timestamp_seconds{model="withdrawn"}', values: 864000x2 86400x147}
      - {series: 'streameval_model_info{model="first"}', values: 1x150}
      - {series: 'streameval_model_info{model="again"}', values: 1x150}
      - {series: 'streameval_model_info{model="restarted"}', values: 1x150}
      - {series: 'streameval_model_info{model="newly scraped"}', values: 1x150}
      - {series: 'streameval_model_info{model="withdrawn"}', values: 1x150}
    alert_rule_test:
      - {alertname: StreamevalAUCFell, eval_time: 20m}
      - alertname: StreamevalAUCFell
        eval_time: 24h20m
        exp_alerts:
          - exp_labels: {severity: warning, model: first}
            exp_annotations:
              summary: The daily AUC of model "first" has fallen
              description: It fell for predictions of the day that began at 1970-01-03 00:00:00 +0000 UTC.
              model_url: http:///?model=first
              runbook: http:///runbook#streamevalaucfell
          - exp_labels: {severity: warning, model: again}
            exp_annotations:
              summary: The daily AUC of model "again" has fallen
              description: It fell for predictions of the day that began at 1970-01-11 00:00:00 +0000 UTC.
              model_url: http:///?model=again
              runbook: http:///runbook#streamevalaucfell
      - {alertname: StreamevalAUCFell, eval_time: 24h35m}

  - name: feed_stale warns at either level, and pages when critical
    interval: 1m
    input_series:
      - {series: 'streameval_health{model="m", check="feed_stale", team="risk"}', values: 1x15 2x3 0}
      - {series: 'streameval_health{model="well", check="feed_stale"}', values: 0x70}
      - {series: 'streameval_last_prediction_timestamp_seconds{model="m"}', values: 1800000000x20}
      - {series: 'streameval_health_limit{model="m", check="feed_stale"}', values: 600x20}
    alert_rule_test:
      - {alertname: StreamevalFeedDead, eval_time: 14m}
      - {alertname: StreamevalFeedDeadCritical, eval_time: 17m}
      - alertname: StreamevalFeedDead
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, check: feed_stale, team: risk}
            exp_annotations:
              summary: No predictions are arriving for model "m"
              description: The last came at 2027-01-15 08:00:00 +0000 UTC, and one is expected every 10m 0s.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevalfeeddead
      - alertname: StreamevalFeedDeadCritical
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, model: m, check: feed_stale, team: risk}
            exp_annotations:
              summary: No predictions are arriving for model "m"
              description: The last came at 2027-01-15 08:00:00 +0000 UTC, and one is expected every 10m 0s.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevalfeeddeadcritical

  - name: labels_stale warns at either level, and pages when critical
    interval: 1m
    input_series:
      - {series: 'streameval_health{model="m", check="labels_stale", team="risk"}', values: 1x60 2x3 0}
      - {series: 'streameval_health{model="well", check="labels_stale"}', values: 0x70}
    alert_rule_test:
      - {alertname: StreamevalLabelsDead, eval_time: 59m}
      - {alertname: StreamevalLabelsDeadCritical, eval_time: 62m}
      - alertname: StreamevalLabelsDead
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, check: labels_stale, team: risk}
            exp_annotations:
              summary: No labels are arriving for model "m"
              description: None has ever come.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevallabelsdead
      - alertname: StreamevalLabelsDeadCritical
        eval_time: 63m
        exp_alerts:
          - exp_labels: {severity: critical, model: m, check: labels_stale, team: risk}
            exp_annotations:
              summary: No labels are arriving for model "m"
              description: None has ever come.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevallabelsdeadcritical

  - name: join_failing warns at either level, and pages when critical
    interval: 1m
    input_series:
      - {series: 'streameval_health{model="m", check="join_failing", team="risk"}', values: 1x15 2x3 0}
      - {series: 'streameval_health{model="well", check="join_failing"}', values: 0x70}
      - {series: 'streameval_health_share{model="m", check="join_failing"}', values: 0.9x20}
      - {series: 'streameval_health_limit{model="m", check="join_failing"}', values: 0.5x20}
    alert_rule_test:
      - {alertname: StreamevalJoinFailing, eval_time: 14m}
      - {alertname: StreamevalJoinFailingCritical, eval_time: 17m}
      - alertname: StreamevalJoinFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, check: join_failing, team: risk}
            exp_annotations:
              summary: The labels of model "m" do not match its predictions
              description: 90% of its recent labels found no prediction with their id, against a limit of 50%. The model's page has examples.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevaljoinfailing
      - alertname: StreamevalJoinFailingCritical
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, model: m, check: join_failing, team: risk}
            exp_annotations:
              summary: The labels of model "m" do not match its predictions
              description: 90% of its recent labels found no prediction with their id, against a limit of 50%. The model's page has examples.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevaljoinfailingcritical

  - name: rejections warns at either level, and pages when critical
    interval: 1m
    input_series:
      - {series: 'streameval_health{model="m", check="rejections", team="risk"}', values: 1x15 2x3 0}
      - {series: 'streameval_health{model="well", check="rejections"}', values: 0x70}
      - {series: 'streameval_health_share{model="m", check="rejections"}', values: 1x20}
      - {series: 'streameval_model_events_rejected_total{model="m", reason="score_not_finite"}', values: 0+50x20}
      - {series: 'streameval_model_events_rejected_total{model="m", reason="label_unknown"}', values: 3x20}
    alert_rule_test:
      - {alertname: StreamevalEventsRejected, eval_time: 14m}
      - {alertname: StreamevalEventsRejectedCritical, eval_time: 17m}
      - alertname: StreamevalEventsRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, check: rejections, team: risk}
            exp_annotations:
              summary: The events of model "m" are being rejected
              description: 100% of its recent events were rejected. The main reason is score_not_finite. The model's page has examples.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevaleventsrejected
      - alertname: StreamevalEventsRejectedCritical
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, model: m, check: rejections, team: risk}
            exp_annotations:
              summary: The events of model "m" are being rejected
              description: 100% of its recent events were rejected. The main reason is score_not_finite. The model's page has examples.
              model_url: http:///?model=m
              runbook: http:///runbook#streamevaleventsrejectedcritical

  - name: a monitor with no model has no feed, and a receiver may fail
    interval: 1m
    input_series:
      - {series: 'streameval_store_writable{instance="a"}', values: 1x20}
      - {series: 'streameval_events_total{instance="a", model="m"}', values: _x16 1}
      - {series: 'streameval_notify_failing{receiver="slack"}', values: 1x10 0}
    alert_rule_test:
      - alertname: StreamevalFeedDead
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: No predictions are arriving
              description: None has ever come.
              model_url: http://a/?model=
              runbook: http://a/runbook#streamevalfeeddead
      - {alertname: StreamevalFeedDead, eval_time: 16m}
      - alertname: StreamevalMessagesFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, receiver: slack}
            exp_annotations:
              summary: The monitor cannot notify "slack"
              description: Its messages wait, and are sent once it takes them again.
              runbook: http:///runbook#streamevalmessagesfailing
      - {alertname: StreamevalMessagesFailing, eval_time: 11m}

  - name: rejections count by their share, once there are ten
    interval: 1m
    input_series:
      - {series: 'streameval_events_rejected_total{instance="some", reason="malformed"}', values: 0+10x30}
      - {series: 'streameval_events_rejected_total{instance="some", reason="label_unknown"}', values: 0+10x30}
      - {series: 'streameval_events_total{instance="some", model="m"}', values: 0+60x30}
      - {series: 'streameval_events_rejected_total{instance="all", reason="malformed"}', values: 0+20x30}
      - {series: 'streameval_events_rejected_total{instance="rare", reason="malformed"}', values: 0+20x30}
      - {series: 'streameval_events_total{instance="rare", model="m"}', values: 0+9000x30}
      - {series: 'streameval_events_rejected_total{instance="one", reason="malformed"}', values: 0 1x29}
    alert_rule_test:
      - {alertname: StreamevalManyRejections, eval_time: 14m}
      - alertname: StreamevalManyRejections
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: some}
            exp_annotations:
              summary: The monitor is rejecting events
              description: It rejected 25% of the last hour's, over 1%.
              runbook: http://some/runbook#streamevalmanyrejections
          - exp_labels: {severity: warning, instance: all}
            exp_annotations:
              summary: The monitor is rejecting events
              description: It rejected 100% of the last hour's, over 1%.
              runbook: http://all/runbook#streamevalmanyrejections

  - name: a source that stays down or shared warns, through a restart, and a moment of either does not
    interval: 1m
    input_series:
      - {series: 'streameval_source_up{source="s"}', values: 0x3 stale _x2 0x3 1}
      - {series: 'streameval_source_shared{source="s"}', values: 1x3 stale _x2 1x3 0}
      - {series: 'streameval_source_up{source="brief"}', values: 1x7 0x3}
      - {series: 'streameval_source_shared{source="brief"}', values: 0x7 1x3}
    alert_rule_test:
      - alertname: StreamevalSourceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, source: s}
            exp_annotations:
              summary: Source "s" cannot be read
              description: Its events are missing from the metrics until it can be read again.
              runbook: http:///runbook#streamevalsourcedown
      - alertname: StreamevalSourceShared
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, source: s}
            exp_annotations:
              summary: Source "s" is shared with another monitor
              description: They are in one consumer group, so each sees only a part of the events.
              runbook: http:///runbook#streamevalsourceshared
      - {alertname: StreamevalSourceDown, eval_time: 11m}
      - {alertname: StreamevalSourceShared, eval_time: 11m}

  - name: a gap warns for an hour, even one found before the first scrape
    interval: 1m
    input_series:
      - {series: 'streameval_source_gaps_total{source="s", instance="running"}', values: 0x129 1x70}
      - {series: 'streameval_source_gaps_total{source="s", instance="new"}', values: _x130 1x70}
      - {series: 'streameval_source_gaps_total{source="s", instance="restarted"}', values: 2x129 1x70}
      - {series: 'streameval_source_gaps_total{source="s", instance="long down"}', values: 1x9 stale _x119 1x70}
      - {series: 'streameval_source_gaps_total{source="s", instance="old gap"}', values: 1x69 stale _x2 1x55 stale _x2 1x70}
      - {series: 'streameval_source_gaps_total{source="s", instance="clean restart"}', values: 1x129 0x70}
      - {series: 'streameval_source_gaps_total{source="s", instance="clean start"}', values: _x130 0x70}
    alert_rule_test:
      - {alertname: StreamevalSourceGap, eval_time: 129m}
      - alertname: StreamevalSourceGap
        eval_time: 132m
        exp_alerts: &gaps
          - exp_labels: {severity: warning, source: s, instance: running}
            exp_annotations:
              summary: Source "s" has lost events
              description: They were gone before the monitor could read them, and will not be counted.
              runbook: http://running/runbook#streamevalsourcegap
          - exp_labels: {severity: warning, source: s, instance: new}
            exp_annotations:
              summary: Source "s" has lost events
              description: They were gone before the monitor could read them, and will not be counted.
              runbook: http://new/runbook#streamevalsourcegap
          - exp_labels: {severity: warning, source: s, instance: restarted}
            exp_annotations:
              summary: Source "s" has lost events
              description: They were gone before the monitor could read them, and will not be counted.
              runbook: http://restarted/runbook#streamevalsourcegap
          - exp_labels: {severity: warning, source: s, instance: long down}
            exp_annotations:
              summary: Source "s" has lost events
              description: They were gone before the monitor could read them, and will not be counted.
              runbook: http://long down/runbook#streamevalsourcegap
      - {alertname: StreamevalSourceGap, eval_time: 185m, exp_alerts: *gaps}
      - {alertname: StreamevalSourceGap, eval_time: 191m}

  - name: the monitor is down if it is not scraped, but not for a restart
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: _x5 1 0 0 1 0x3 1}
      - {series: 'up{job="other"}', values: 0x20}
    alert_rule_test:
      - alertname: StreamevalDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: streameval}
            exp_annotations:
              summary: The monitor is down, so no model is being watched
              description: Prometheus has no target in the job streameval. Read the error on its targets page, and the monitor's log.
      - {alertname: StreamevalDown, eval_time: 7m}
      - alertname: StreamevalDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: streameval, instance: a}
            exp_annotations:
              summary: The monitor is down, so no model is being watched
              description: Prometheus cannot scrape a. Read the error on its targets page, and the monitor's log.

  - name: a monitor that answers reports its own faults
    interval: 1m
    input_series:
      - {series: streameval_last_evaluation_timestamp_seconds, values: 0x12 780+60x9}
      - {series: streameval_store_writable, values: 0 1 0 0 1 0 1x9}
      - {series: streameval_config_reload_success, values: 0x10 1x9}
    alert_rule_test:
      - alertname: StreamevalEvaluationStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The monitor answers, but its numbers are stale
              description: It last evaluated its windows 12m 0s ago.
              runbook: http:///runbook#streamevalevaluationstalled
      - alertname: StreamevalStateNotWritable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The monitor cannot write its state
              description: Events get 503 until state_dir can be written again. Is the disk full?
              runbook: http:///runbook#streamevalstatenotwritable
      - alertname: StreamevalReloadRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The monitor refused its new configuration
              description: The old one is still in force, and a restart may fail on the new one.
              runbook: http:///runbook#streamevalreloadrefused
      - {alertname: StreamevalEvaluationStalled, eval_time: 13m}
      - {alertname: StreamevalStateNotWritable, eval_time: 13m}
      - {alertname: StreamevalReloadRefused, eval_time: 13m}

  - name: a target that vanishes pages once, and every kind of alert stands until it is back
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 stale _x59 1x9}
      - {series: 'streameval_alert{job="streameval", instance="a", model="m", metric="ks", side="low"}', values: 2x19 stale _x59 0x9}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale _x59 0x9}
      - {series: 'streameval_store_writable{job="streameval", instance="a"}', values: 0x19 stale _x59 1x9}
      - {series: 'streameval_events_total{job="streameval", instance="a", model="m"}', values: 1x19 stale _x59 1x9}
      - {series: 'streameval_source_up{job="streameval", instance="a", source="s"}', values: 0x19 stale _x59 1x9}
      - {series: 'streameval_source_up{job="streameval", instance="a", source="brief"}', values: 1x18 0 stale _x59 1x9}
      - {series: 'streameval_last_evaluation_timestamp_seconds{job="streameval", instance="a"}', values: 0x19 stale _x59 4800+60x9}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 79m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalKSLow", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalKSLowCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalStateNotWritable", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalSourceDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalEvaluationStalled", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 82m
        exp_samples: []

  - name: one of two monitors with the same models vanishes
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x4 stale _x60}
      - {series: 'up{job="streameval", instance="b"}', values: 1x65}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x4 stale _x60}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="feed_stale"}', values: 0x65}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="a"}', value: 1}
    alert_rule_test:
      - alertname: StreamevalDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, job: streameval, instance: a}
            exp_annotations:
              summary: The monitor is down, so no model is being watched
              description: >-
                Prometheus cannot scrape a. Read the error on its targets page, and the monitor's log.
                The target has vanished from that page.

  - name: a monitor comes back under another address, and its alerts end with the recovery there
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 0 stale _x70}
      - {series: 'up{job="streameval", instance="new"}', values: _x38 0 0 1x50}
      - {series: 'up{job="streameval", instance="b"}', values: 1x90}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale _x70}
      - {series: 'streameval_health{job="streameval", instance="new", model="m", check="feed_stale"}', values: _x40 2x29 0x20}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="feed_stale"}', values: 0x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="new"}', value: 1}
      - expr: *firing
        eval_time: 69m
        exp_samples:
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="new"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="new"}', value: 1}
      - expr: *firing
        eval_time: 73m
        exp_samples: []

  - name: a monitor that comes back well under another address leaves nothing firing
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 stale _x30}
      - {series: 'up{job="streameval", instance="new"}', values: _x30 1x20}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale _x30}
      - {series: 'streameval_health{job="streameval", instance="new", model="m", check="feed_stale"}', values: _x30 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 37m
        exp_samples: []

  - name: a rollout in which two pods overlap pages nobody
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 stale _x20}
      - {series: 'up{job="streameval", instance="new"}', values: _x18 1x22}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 0x19 stale _x20}
      - {series: 'streameval_health{job="streameval", instance="new", model="m", check="feed_stale"}', values: _x18 0x22}
    promql_expr_test:
      - expr: *firing
        eval_time: 24m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: []

  - name: a new monitor of other models does not take the place of one that is gone
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 stale _x40}
      - {series: 'up{job="streameval", instance="other"}', values: _x30 1x30}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale _x40}
      - {series: 'streameval_health{job="streameval", instance="other", model="n", check="feed_stale"}', values: _x30 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="a"}', value: 1}

  - name: a rollout with a long overlap pages nobody
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x39 stale _x60}
      - {series: 'up{job="streameval", instance="new"}', values: _x25 1x75}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 0x39 stale _x60}
      - {series: 'streameval_health{job="streameval", instance="new", model="m", check="feed_stale"}', values: _x25 0x75}
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples: []
      - expr: *firing
        eval_time: 100m
        exp_samples: []

  - name: a monitor is replaced while another is gone
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x9 stale _x90}
      - {series: 'up{job="streameval", instance="b"}', values: 1x39 stale _x60}
      - {series: 'up{job="streameval", instance="new"}', values: _x42 1x58}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 0x9 stale _x90}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="feed_stale"}', values: 2x39 stale _x60}
      - {series: 'streameval_health{job="streameval", instance="new", model="m", check="feed_stale"}', values: _x42 0x58}
    promql_expr_test:
      - expr: *firing
        eval_time: 100m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}

  - name: a monitor of other models is added beside two that share theirs
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 stale _x40}
      - {series: 'up{job="streameval", instance="b"}', values: 1x60}
      - {series: 'up{job="streameval", instance="other"}', values: _x30 1x30}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale _x40}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="feed_stale"}', values: 0x60}
      - {series: 'streameval_health{job="streameval", instance="other", model="n", check="feed_stale"}', values: _x30 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDeadCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalFeedDead", instance="a"}', value: 1}

  - name: a monitor that was taken away for good pages for a day
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 stale _x1500}
      - {series: 'up{job="streameval", instance="b"}', values: 1x1520}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 0x19 stale _x1500}
      - {series: 'streameval_health{job="streameval", instance="b", model="n", check="feed_stale"}', values: 0x1520}
    promql_expr_test:
      - expr: *firing
        eval_time: 24h
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 25h
        exp_samples: []

  - name: the checks of the storage share one rule, with a model or without
    interval: 1m
    input_series:
      - {series: 'streameval_health{instance="a", check="disk_space"}', values: 1x5 0}
      - {series: 'streameval_health{instance="a", check="journal_limit"}', values: 1x5 0}
      - {series: 'streameval_health{instance="a", model="m", check="events_lost"}', values: 1x5 0}
      - {series: 'streameval_health{instance="a", model="well", check="events_lost"}', values: 0x6}
      - {series: 'streameval_health{instance="a", model="m", check="rejections"}', values: 1x6}
    alert_rule_test:
      - alertname: StreamevalStorage
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, check: disk_space}
            exp_annotations:
              summary: The monitor's disk is filling
              description: Events will be refused once it is full. The monitor's page has the details.
              model_url: http://a/?model=
              runbook: http://a/runbook#streamevalstorage
          - exp_labels: {severity: warning, instance: a, check: journal_limit}
            exp_annotations:
              summary: The kept events are near their limit of size
              description: At limits.journal_bytes, the oldest go early. The monitor's page has the details.
              model_url: http://a/?model=
              runbook: http://a/runbook#streamevalstorage
          - exp_labels: {severity: warning, instance: a, check: events_lost, model: m}
            exp_annotations:
              summary: Model "m" has lost events
              description: A damaged file was set aside, or a restore left a gap. The monitor's page has the details.
              model_url: http://a/?model=m
              runbook: http://a/runbook#streamevalstorage
      - {alertname: StreamevalStorage, eval_time: 6m}

  - name: young cohorts fare worse
    input_series:
      - {series: 'streameval_health{instance="a", model="m", check="early_fall"}', values: 1x6}
    alert_rule_test:
      - {alertname: StreamevalEarlyFall, eval_time: 4m}
      - alertname: StreamevalEarlyFall
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, check: early_fall, model: m}
            exp_annotations:
              summary: The young cohorts of model "m" fare worse
              description: >-
                At the same age, they are separated less well than older cohorts were, or have more
                positives. The model's page says by how much, since when, and why.
              model_url: http://a/?model=m
              runbook: http://a/runbook#streamevalearlyfall

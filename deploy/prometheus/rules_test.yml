# promtool test rules rules_test.yml
# There is a sample a minute; "stale _x2" is three failed scrapes. An alert that a case does not
# list must be quiet, so each model that is missing from exp_alerts is a test too.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: low KS warns, then pages, through flips of level and a restart
    interval: 1m
    input_series:
      - series: streameval_alert{instance="a", model="m", window="w", metric="ks", side="low"}
        values: 2 1 2 1 1 2 stale _x2 2 1 2 1 2 1 2 1 1x9 0x5
      - {series: 'streameval_ks{instance="a", model="m", window="w"}', values: 0.12345678x40}
      - series: streameval_alert_limit{instance="a", model="m", window="w", metric="ks", side="low"}
        values: 0.2x40
      - series: streameval_alert_limit{instance="a", model="m", window="w", metric="ks", side="high"}
        values: 0.75x40
      - {series: 'streameval_ks{model="m", window="w"}', values: 0.6x40}
      - {series: 'streameval_alert{model="m", window="w", metric="ks", side="low"}', values: 0x40}
    alert_rule_test:
      - {alertname: StreamevalKSLowCritical, eval_time: 9m}
      - alertname: StreamevalKSLowCritical
        eval_time: 10m
        exp_alerts: &page
          - exp_labels: {severity: critical, instance: a, model: m, window: w, metric: ks, side: low}
            exp_annotations:
              summary: Model "m" no longer separates the classes well enough
              description: In window "w", ks is 0.1235, against a min of 0.2.
              runbook: docs/alerts.md#streamevalkslowcritical
      - {alertname: StreamevalKSLowCritical, eval_time: 17m, exp_alerts: *page}
      - {alertname: StreamevalKSLowCritical, eval_time: 22m}
      - {alertname: StreamevalKSLow, eval_time: 14m}
      - alertname: StreamevalKSLow
        eval_time: 15m
        exp_alerts: &warning
          - exp_labels: {severity: warning, instance: a, model: m, window: w, metric: ks, side: low}
            exp_annotations:
              summary: Model "m" separates the classes poorly
              description: In window "w", ks is 0.1235, against a min of 0.2.
              runbook: docs/alerts.md#streamevalkslow
      - {alertname: StreamevalKSLow, eval_time: 22m, exp_alerts: *warning}
      - {alertname: StreamevalKSLow, eval_time: 27m}

  - name: a spike does not page, even if the monitor then goes down
    interval: 1m
    input_series:
      - series: streameval_alert{model="spike", metric="ks", side="low"}
        values: 2 1x20
      - series: streameval_alert{model="spike and outage", metric="ks", side="low"}
        values: 2 stale _x3 1x20
    alert_rule_test:
      - {alertname: StreamevalKSLowCritical, eval_time: 10m}

  - name: each other metric has one rule, which only warns and ignores the level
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
              runbook: docs/alerts.md#streamevalkshigh
      - alertname: StreamevalScoreDrift
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w, metric: psi, side: high}
            exp_annotations:
              summary: The scores of model "m" have left their reference
              description: In window "w", psi is 0.4, against a max of 0.25.
              runbook: docs/alerts.md#streamevalscoredrift
      - alertname: StreamevalEstimateOutOfRange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w, metric: estimated_ks, side: low}
            exp_annotations:
              summary: Model "m" is likely to miss a limit once labels come
              description: In window "w", estimated_ks is 0.21, against a min of 0.3.
              runbook: docs/alerts.md#streamevalestimateoutofrange
      - alertname: StreamevalMetricOutOfRange
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w, metric: recall, side: low}
            exp_annotations:
              summary: Model "m" has low recall
              description: In window "w", recall is unknown, against a min of 0.8.
              runbook: docs/alerts.md#streamevalmetricoutofrange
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
      - {series: 'streameval_alert_limit{model="m", window="w", metric="ks", side="low"}', values: 0.2x40}
    alert_rule_test:
      - alertname: StreamevalSegmentOutOfRange
        eval_time: 30m
        exp_alerts:
          - exp_labels:
              {severity: warning, model: m, window: w, segment: shop, value: "\"}\\\n{{ . }}%s", metric: ks, side: low}
            exp_annotations:
              summary: Model "m" has low ks where "shop" is "\"}\\\n{{ . }}%s"
              description: In window "w", the segment's ks is 0.05; the model's min is 0.2.
              runbook: docs/alerts.md#streamevalsegmentoutofrange
      - {alertname: StreamevalSegmentOutOfRange, eval_time: 31m}

  - name: scores are reversed only beyond sampling and binning, on enough labels
    interval: 1m
    input_series:
      - {series: 'streameval_roc_auc_upper{model="m", window="w"}', values: 0.3x10 0.52}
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
              runbook: docs/alerts.md#streamevalscoresreversed
      - {alertname: StreamevalScoresReversed, eval_time: 11m}

  - name: coarse bins warn once for a model
    interval: 1m
    input_series:
      - {series: 'streameval_binning_error{model="m", window="a", metric="ks"}', values: 0.03x60 0.01}
      - {series: 'streameval_binning_error{model="m", window="b", metric="roc_auc"}', values: 0.02x60 0}
    alert_rule_test:
      - alertname: StreamevalBinsTooCoarse
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: Model "m" needs more bins
              description: Binning may have moved AUC or KS by 0.03, over 0.01.
              runbook: docs/alerts.md#streamevalbinstoocoarse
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
    alert_rule_test:
      - {alertname: StreamevalNoVerdict, eval_time: 719m}
      - alertname: StreamevalNoVerdict
        eval_time: 722m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: thin, metric: ks}
            exp_annotations:
              summary: Model "m" is not being judged
              description: Window "thin" has long had too little data to judge ks.
              runbook: docs/alerts.md#streamevalnoverdict
          - exp_labels: {severity: warning, model: m, window: drained, metric: ks}
            exp_annotations:
              summary: Model "m" is not being judged
              description: Window "drained" has long had too little data to judge ks.
              runbook: docs/alerts.md#streamevalnoverdict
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
    alert_rule_test:
      - {alertname: StreamevalAUCFell, eval_time: 20m}
      - alertname: StreamevalAUCFell
        eval_time: 24h20m
        exp_alerts:
          - exp_labels: {severity: warning, model: first}
            exp_annotations:
              summary: The daily AUC of model "first" has fallen
              description: It fell for predictions of the day that began at 1970-01-03 00:00:00 +0000 UTC.
              runbook: docs/alerts.md#streamevalaucfell
          - exp_labels: {severity: warning, model: again}
            exp_annotations:
              summary: The daily AUC of model "again" has fallen
              description: It fell for predictions of the day that began at 1970-01-11 00:00:00 +0000 UTC.
              runbook: docs/alerts.md#streamevalaucfell
      - {alertname: StreamevalAUCFell, eval_time: 24h35m}

  - name: a feed is dead if predictions stopped or never began, whatever labels come
    interval: 1m
    input_series:
      - {series: 'streameval_store_writable', values: 1x20}
      - {series: 'streameval_events_total{model="stopped"}', values: 9+1x16}
      - {series: 'streameval_last_event_timestamp_seconds{model="stopped"}', values: 0+60x16}
      - {series: 'streameval_last_prediction_timestamp_seconds{model="stopped"}', values: -7200x15 960}
      - {series: 'streameval_events_total{model="never"}', values: 0x15 1}
      - {series: 'streameval_last_prediction_timestamp_seconds{model="never"}', values: _x16 960}
      - {series: 'streameval_events_total{model="only labels"}', values: 1+1x16}
      - {series: 'streameval_last_prediction_timestamp_seconds{model="only labels"}', values: _x16 960}
      - {series: 'streameval_events_total{model="alive"}', values: 1+1x16}
      - {series: 'streameval_last_prediction_timestamp_seconds{model="alive"}', values: 0+60x16}
      - {series: 'streameval_store_writable{instance="no models"}', values: 1x20}
      - {series: 'streameval_events_total{instance="no models", model="m"}', values: _x16 1}
      - {series: 'streameval_last_prediction_timestamp_seconds{instance="no models", model="m"}', values: _x16 960}
    alert_rule_test:
      - alertname: StreamevalFeedDead
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: stopped}
            exp_annotations:
              summary: No predictions are arriving for model "stopped"
              description: The last came 2h 15m 0s ago.
              runbook: docs/alerts.md#streamevalfeeddead
          - exp_labels: {severity: warning, model: never}
            exp_annotations:
              summary: No predictions are arriving for model "never"
              description: None has ever come.
              runbook: docs/alerts.md#streamevalfeeddead
          - exp_labels: {severity: warning, model: only labels}
            exp_annotations:
              summary: No predictions are arriving for model "only labels"
              description: None has ever come.
              runbook: docs/alerts.md#streamevalfeeddead
          - exp_labels: {severity: warning, instance: no models}
            exp_annotations:
              summary: No predictions are arriving
              description: None has ever come.
              runbook: docs/alerts.md#streamevalfeeddead
      - {alertname: StreamevalFeedDead, eval_time: 16m}

  - name: labels are dead if they stopped or can no longer come, and an alert needs them
    interval: 1m
    input_series:
      - {series: 'streameval_events_total{model="stopped"}', values: 9x70}
      - {series: 'streameval_alert_evaluable{model="stopped", metric="ks"}', values: 1x70}
      - {series: 'streameval_last_label_timestamp_seconds{model="stopped"}', values: -259200x60 3660}
      - {series: 'streameval_events_total{model="no ids"}', values: 9x70}
      - {series: 'streameval_alert_evaluable{model="no ids", metric="ks"}', values: 0x70}
      - {series: 'streameval_join_waiting{model="no ids", side="prediction"}', values: 0x60 1}
      - {series: 'streameval_events_total{model="timed out"}', values: 9x70}
      - {series: 'streameval_alert_evaluable{model="timed out", metric="ks"}', values: 0x70}
      - {series: 'streameval_join_waiting{model="timed out", side="prediction"}', values: 8x70}
      - {series: 'streameval_join_total{model="timed out", outcome="expired"}', values: 1x70}
      - {series: 'streameval_last_label_timestamp_seconds{model="timed out"}', values: _x61 3660}
      - {series: 'streameval_events_total{model="maturing"}', values: 9x70}
      - {series: 'streameval_alert_evaluable{model="maturing", metric="ks"}', values: 0x70}
      - {series: 'streameval_join_waiting{model="maturing", side="prediction"}', values: 9x70}
      - {series: 'streameval_join_total{model="maturing", outcome="expired"}', values: 0x70}
      - {series: 'streameval_events_total{model="drift only"}', values: 9x70}
      - {series: 'streameval_alert_evaluable{model="drift only", metric="psi"}', values: 1x70}
    alert_rule_test:
      - alertname: StreamevalLabelsDead
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, model: stopped}
            exp_annotations:
              summary: No labels are arriving for model "stopped"
              description: The last came 3d 1h 0m 0s ago.
              runbook: docs/alerts.md#streamevallabelsdead
          - exp_labels: {severity: warning, model: no ids}
            exp_annotations:
              summary: No labels are arriving for model "no ids"
              description: None has ever come.
              runbook: docs/alerts.md#streamevallabelsdead
          - exp_labels: {severity: warning, model: timed out}
            exp_annotations:
              summary: No labels are arriving for model "timed out"
              description: None has ever come.
              runbook: docs/alerts.md#streamevallabelsdead
      - {alertname: StreamevalLabelsDead, eval_time: 61m}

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
              runbook: docs/alerts.md#streamevalmanyrejections
          - exp_labels: {severity: warning, instance: all}
            exp_annotations:
              summary: The monitor is rejecting events
              description: It rejected 100% of the last hour's, over 1%.
              runbook: docs/alerts.md#streamevalmanyrejections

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
              runbook: docs/alerts.md#streamevalsourcedown
      - alertname: StreamevalSourceShared
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, source: s}
            exp_annotations:
              summary: Source "s" is shared with another monitor
              description: They are in one consumer group, so each sees only a part of the events.
              runbook: docs/alerts.md#streamevalsourceshared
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
            exp_annotations: &gap
              summary: Source "s" has lost events
              description: They were gone before the monitor could read them, and will not be counted.
              runbook: docs/alerts.md#streamevalsourcegap
          - {exp_labels: {severity: warning, source: s, instance: new}, exp_annotations: *gap}
          - {exp_labels: {severity: warning, source: s, instance: restarted}, exp_annotations: *gap}
          - {exp_labels: {severity: warning, source: s, instance: long down}, exp_annotations: *gap}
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
          - exp_labels: {severity: warning, job: streameval}
            exp_annotations:
              summary: The monitor is down, so no model is being watched
              description: Prometheus has no target in the job streameval.
              runbook: docs/alerts.md#streamevaldown
      - {alertname: StreamevalDown, eval_time: 7m}
      - alertname: StreamevalDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: streameval, instance: a}
            exp_annotations:
              summary: The monitor is down, so no model is being watched
              description: Prometheus cannot scrape a.
              runbook: docs/alerts.md#streamevaldown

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
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The monitor answers, but its numbers are stale
              description: It last evaluated its windows 12m 0s ago.
              runbook: docs/alerts.md#streamevalevaluationstalled
      - alertname: StreamevalStateNotWritable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The monitor cannot write its state
              description: Events get 503 until state_dir can be written again.
              runbook: docs/alerts.md#streamevalstatenotwritable
      - alertname: StreamevalReloadRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The monitor refused its new configuration
              description: The old one is still in force, and a restart may fail on the new one.
              runbook: docs/alerts.md#streamevalreloadrefused
      - {alertname: StreamevalEvaluationStalled, eval_time: 13m}
      - {alertname: StreamevalStateNotWritable, eval_time: 13m}
      - {alertname: StreamevalReloadRefused, eval_time: 13m}

# promtool test rules rules_test.yml
# There is a sample a minute; "stale _x2" is three failed scrapes. An alert that a case does not
# list must be quiet, so each model that is missing from exp_alerts is a test too.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a critical alert pages with its cause, through flips of level and a restart, and then warns
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x6 0x2 1x40}
      - series: streameval_incident_alert{job="streameval", instance="a", incident="m", model="m", window="w", check="ks", side="low", team="risk"}
        values: 2 1 2 1 1 2 2 stale _x2 2 1 2 1 2 1 2 1x20 stale
      - {series: 'streameval_info{instance="a", external_url="https://example.com/se"}', values: 1x40}
      - {series: 'streameval_incident_cause{job="streameval", instance="a", model="m", kind="input", field="income", fault="stuck"}', values: 1x40}
      - {series: 'streameval_ks{job="streameval", instance="a", model="m", window="w"}', values: 0.12345678x40}
      - {series: 'streameval_ks_lower{job="streameval", instance="a", model="m", window="w"}', values: 0.1x40}
      - {series: 'streameval_ks_upper{job="streameval", instance="a", model="m", window="w"}', values: 0.14x40}
      - {series: 'streameval_window_events{job="streameval", instance="a", model="m", window="w", label="positive"}', values: 900x40}
      - {series: 'streameval_window_events{job="streameval", instance="a", model="m", window="w", label="negative"}', values: 9100x40}
      - {series: 'streameval_symptom{job="streameval", instance="a", model="m", window="w", symptom="random"}', values: 1x40}
      - {series: 'streameval_alert_limit{job="streameval", instance="a", model="m", window="w", metric="ks", side="low"}', values: 0.2x40}
      - {series: 'streameval_alert_limit{job="streameval", instance="a", model="m", window="w", metric="ks", side="high"}', values: 0.75x40}
      - {series: 'streameval_ks{model="m", window="w"}', values: 0.6x40}
    alert_rule_test:
      - {alertname: StreamevalCritical, eval_time: 1m}
      - alertname: StreamevalCritical
        eval_time: 2m
        exp_alerts: &page
          - exp_labels: {severity: critical, job: streameval, instance: a, incident: m, model: m, window: w, check: ks, side: low, team: risk}
            exp_annotations: &said
              summary: Model "m" has low ks
              cause: The input "income" is broken (stuck).
              description: >-
                In window "w", ks is 0.1235 (95% interval 0.1 to 0.14), against a min of 0.2.
                Events: 9100 negative, 900 positive. The newest scores look random.
              model_url: https://example.com/se/?model=m&window=w
              runbook: https://example.com/se/runbook#ks_low
      - {alertname: StreamevalCritical, eval_time: 9m, exp_alerts: *page}
      - {alertname: StreamevalCritical, eval_time: 17m, exp_alerts: *page}
      - {alertname: StreamevalCritical, eval_time: 19m}
      - {alertname: StreamevalWarning, eval_time: 32m}
      - alertname: StreamevalWarning
        eval_time: 34m
        exp_alerts:
          - exp_labels: {severity: warning, job: streameval, instance: a, incident: m, model: m, window: w, check: ks, side: low, team: risk}
            exp_annotations: *said
      - {alertname: StreamevalWarning, eval_time: 38m}

  - name: spikes do not page, nor does KS that is merely high, and both still warn
    interval: 1m
    input_series:
      - {series: 'streameval_incident_alert{model="spikes", check="recall", side="low"}', values: 2 1x6 2 1x6 2 1x9}
      - {series: 'streameval_incident_alert{model="good", check="ks", side="high"}', values: 2x20}
      - {series: 'streameval_incident_alert{check="source_down"}', values: 1x20}
    promql_expr_test:
      - expr: &told count by (alertname, model, check, value, after_mute) (ALERTS{alertstate="firing", alertname=~"Streameval(Critical|Warning)"})
        eval_time: 14m
        exp_samples: []
      - expr: *told
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="StreamevalWarning", model="spikes", check="recall"}', value: 1}
          - {labels: '{alertname="StreamevalWarning", model="good", check="ks"}', value: 1}

  - name: a page stands for its model's segments and first warnings, but not for a later one or another model's
    interval: 1m
    input_series:
      - {series: 'streameval_incident_alert{model="m", check="ks"}', values: _x10 2x60}
      - {series: 'streameval_incident_alert{model="m", check="ks", segment="s", value="paged already"}', values: 2x70}
      - {series: 'streameval_incident_alert{model="m", check="ks", segment="s", value="echo"}', values: _x9 2x61}
      - {series: 'streameval_incident_alert{model="m", check="ks", segment="s", value="late echo"}', values: _x40 1x30}
      - {series: 'streameval_incident_alert{model="m", check="psi"}', values: _x8 1x62}
      - {series: 'streameval_incident_alert{model="m", check="rejections"}', values: _x40 1x30}
      - {series: 'streameval_incident_alert{model="other", check="ks"}', values: _x10 1x60}
    promql_expr_test:
      - expr: *told
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", model="m", check="ks"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", model="m", check="ks", value="paged already"}', value: 1}
          - {labels: '{alertname="StreamevalWarning", model="m", check="rejections"}', value: 1}
          - {labels: '{alertname="StreamevalWarning", model="other", check="ks"}', value: 1}

  - name: an incident recovers as one, but no model waits over an hour for the others
    interval: 1m
    input_series:
      - {series: 'streameval_incident_alert{incident="a", model="a", check="ks"}', values: 2x9 stale}
      - {series: 'streameval_incident_alert{incident="a", model="b", check="ks"}', values: 2x19 stale}
      - {series: 'streameval_incident_alert{incident="e", model="e", check="ks"}', values: 2x9 stale}
      - {series: 'streameval_incident_alert{incident="e", model="muted", check="ks"}', values: 2x80}
      - {series: 'streameval_muted{model="muted", check="ks"}', values: 1x80}
      - {series: 'streameval_incident_alert{incident="c", model="c", check="ks"}', values: 2x9 stale}
      - {series: 'streameval_incident_alert{incident="c", model="d", check="ks"}', values: 2x80}
    promql_expr_test:
      - expr: &paging count by (incident) (ALERTS{alertstate="firing", alertname="StreamevalCritical"})
        eval_time: 19m
        exp_samples: [{labels: '{incident="a"}', value: 2}, {labels: '{incident="c"}', value: 2}]
      - expr: *paging
        eval_time: 20m
        exp_samples: [{labels: '{incident="c"}', value: 2}]
      - expr: *paging
        eval_time: 71m
        exp_samples: [{labels: '{incident="c"}', value: 1}]

  - name: a warning that turns critical in another incident has not recovered
    interval: 1m
    input_series:
      - {series: 'streameval_incident_alert{incident="m", model="m", check="ks"}', values: 1x19 stale}
      - {series: 'streameval_incident_alert{incident="other", model="m", check="ks"}', values: _x20 2x79 stale}
    promql_expr_test:
      - expr: &by_incident count by (alertname, incident) (ALERTS{alertstate="firing", alertname!="StreamevalDown"})
        eval_time: 99m
        exp_samples:
          - {labels: '{alertname="StreamevalWarning", incident="m"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", incident="other"}', value: 1}
      - {expr: *by_incident, eval_time: 100m, exp_samples: []}

  - name: a mute keeps a page from starting and from reading as a recovery, and its end sends both
    interval: 1m
    input_series:
      - {series: 'streameval_incident_alert{incident="before", model="before", check="ks"}', values: 2x60}
      - {series: 'streameval_incident_alert{incident="during", model="during", check="ks"}', values: _x12 2x48}
      - {series: 'streameval_muted{model="before", check="ks"}', values: _x10 1x29 stale}
      - {series: 'streameval_muted{model="during", check="ks"}', values: _x12 1x27 stale}
    alert_rule_test:
      - {alertname: StreamevalMuted, eval_time: 9m}
      - alertname: StreamevalMuted
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: none, model: before, check: ks, muted: critical}
            exp_annotations:
              summary: An alert is muted in streameval
              description: The monitor's page of alerts says why, and until when.
      - {alertname: StreamevalMuted, eval_time: 40m}
    promql_expr_test:
      - expr: *told
        eval_time: 39m
        exp_samples: [{labels: '{alertname="StreamevalCritical", model="before", check="ks"}', value: 1}]
      - expr: *told
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", model="before", check="ks"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", model="before", check="ks", after_mute="true"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", model="during", check="ks"}', value: 1}

  - name: a mute holds while its monitor is away
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x4 0x30}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="ks"}', values: 2x4 stale}
      - {series: 'streameval_muted{job="streameval", instance="a", model="m", check="ks"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: *told, eval_time: 30m, exp_samples: []}

  - name: each kind of metric is named with its figures, and a user's text stays text
    interval: 1m
    input_series:
      - {series: 'streameval_incident_alert{model="m", window="w", segment="shop", value="\"}\\\n{{ . }}%s", check="ks", side="low"}', values: 1x15}
      - {series: 'streameval_segment_ks{model="m", window="w", segment="shop", value="\"}\\\n{{ . }}%s"}', values: 0.05x15}
      - {series: 'streameval_segment_ks{model="m", window="w", segment="shop", value="!"}', values: 0.5x15}
      - {series: 'streameval_segment_alert_limit{model="m", window="w", segment="shop", value="\"}\\\n{{ . }}%s", metric="ks", side="low"}', values: 0.2x15}
      - {series: 'streameval_incident_cause{model="m", kind="slice", field="shop"}', values: 1x15}
      - {series: 'streameval_incident_alert{model="f", window="w", feature="age", check="feature_missing", side="high"}', values: 1x15}
      - {series: 'streameval_feature_missing{model="f", window="w", feature="age"}', values: 0.22x15}
      - {series: 'streameval_feature_missing{model="f", window="w", feature="other"}', values: 0.01x15}
      - {series: 'streameval_feature_alert_limit{model="f", window="w", feature="age", metric="feature_missing", side="high"}', values: 0.1x15}
      - {series: 'streameval_incident_alert{model="c", window="w", class="spam & co", check="recall", side="low"}', values: 1x15}
      - {series: 'streameval_class_recall{model="c", window="w", class="spam & co"}', values: 0.11x15}
      - {series: 'streameval_incident_alert{model="p", window="w", check="psi", side="high"}', values: 1x15}
      - {series: 'streameval_incident_cause{model="p", kind="version", field="version"}', values: 1x15}
      - {series: 'streameval_incident_alert{model="e", window="w", check="events", side="low"}', values: 1x15}
      - {series: 'streameval_alert_limit{model="e", window="w", metric="events", side="low"}', values: 500x15}
      - {series: 'streameval_window_events{model="e", window="w", label="unlabelled"}', values: 12x15}
    alert_rule_test:
      - alertname: StreamevalWarning
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, window: w, segment: shop, value: "\"}\\\n{{ . }}%s", check: ks, side: low}
            exp_annotations:
              summary: Model "m" has low ks where "shop" is "\"}\\\n{{ . }}%s"
              cause: The fault lies in one slice of "shop".
              description: In window "w", ks is 0.05, against a min of 0.2.
              model_url: http:///?model=m&window=w&segment=shop&value=%22%7D%5C%0A%7B%7B+.+%7D%7D%25s
              runbook: http:///runbook#segment
          - exp_labels: {severity: warning, model: f, window: w, feature: age, check: feature_missing, side: high}
            exp_annotations:
              summary: Model "f" has high feature_missing for "age"
              cause: ""
              description: In window "w", feature_missing is 0.22, against a max of 0.1.
              model_url: http:///?model=f&window=w
              runbook: http:///runbook#feature
          - exp_labels: {severity: warning, model: c, window: w, class: spam & co, check: recall, side: low}
            exp_annotations:
              summary: Model "c" has low recall for the class "spam & co"
              cause: ""
              description: In window "w", recall is 0.11.
              model_url: http:///?model=c&window=w&class=spam+%26+co
              runbook: http:///runbook#class
          - exp_labels: {severity: warning, model: p, window: w, check: psi, side: high}
            exp_annotations:
              summary: Model "p" has high psi
              cause: The fault lies in one version.
              description: In window "w", psi is unknown.
              model_url: http:///?model=p&window=w
              runbook: http:///runbook#psi
          - exp_labels: {severity: warning, model: e, window: w, check: events, side: low}
            exp_annotations:
              summary: Model "e" has low events
              cause: ""
              description: 'In window "w", the number of predictions is too low, against a min of 500. Events: 12 unlabelled.'
              model_url: http:///?model=e&window=w
              runbook: http:///runbook#metric

  - name: each kind of health check is named with its figures
    interval: 1m
    input_series:
      - {series: 'streameval_incident_alert{model="m", check="feed_stale"}', values: 1x15}
      - {series: 'streameval_last_prediction_timestamp_seconds{model="m"}', values: 1800000000x15}
      - {series: 'streameval_health_limit{model="m", check="feed_stale"}', values: 600x15}
      - {series: 'streameval_incident_alert{model="m", check="labels_stale"}', values: 1x15}
      - {series: 'streameval_incident_alert{model="m", check="volume"}', values: 1x15}
      - {series: 'streameval_health_share{model="m", check="volume"}', values: 0.1x15}
      - {series: 'streameval_incident_alert{model="m", check="join_failing"}', values: 1x15}
      - {series: 'streameval_health_share{model="m", check="join_failing"}', values: 0.9x15}
      - {series: 'streameval_health_limit{model="m", check="join_failing"}', values: 0.5x15}
      - {series: 'streameval_incident_alert{model="m", check="rejections"}', values: 1x15}
      - {series: 'streameval_health_share{model="m", check="rejections"}', values: 1x15}
      - {series: 'streameval_model_events_rejected_total{model="m", reason="score_not_finite"}', values: 0+50x15}
      - {series: 'streameval_model_events_rejected_total{model="m", reason="label_unknown"}', values: 3x15}
      - {series: 'streameval_incident_alert{check="disk_space"}', values: 1x15}
    alert_rule_test:
      - alertname: StreamevalWarning
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, check: feed_stale}
            exp_annotations:
              summary: Model "m" gets no predictions
              cause: ""
              description: The last came at 2027-01-15 08:00:00 +0000 UTC, and one is expected every 10m 0s.
              model_url: http:///?model=m
              runbook: http:///runbook#feed_stale
          - exp_labels: {severity: warning, model: m, check: labels_stale}
            exp_annotations:
              summary: Model "m" gets no labels
              cause: ""
              description: None has ever come.
              model_url: http:///?model=m
              runbook: http:///runbook#labels_stale
          - exp_labels: {severity: warning, model: m, check: volume}
            exp_annotations:
              summary: Model "m" gets far fewer predictions than usual
              cause: ""
              description: 10% of its usual predictions have come. The monitor's page has the details.
              model_url: http:///?model=m
              runbook: http:///runbook#volume
          - exp_labels: {severity: warning, model: m, check: join_failing}
            exp_annotations:
              summary: Model "m" gets labels that do not match its predictions
              cause: ""
              description: 90% of its recent labels found no prediction with their id, against a limit of 50%. The monitor's page has the details.
              model_url: http:///?model=m
              runbook: http:///runbook#join_failing
          - exp_labels: {severity: warning, model: m, check: rejections}
            exp_annotations:
              summary: Model "m" has its events rejected
              cause: ""
              description: 100% of its recent events were rejected. The main reason is score_not_finite. The monitor's page has the details.
              model_url: http:///?model=m
              runbook: http:///runbook#rejections
          - exp_labels: {severity: warning, check: disk_space}
            exp_annotations:
              summary: The monitor is running out of disk
              cause: ""
              description: The monitor's page has the details.
              model_url: http:///?model=
              runbook: http:///runbook#disk_space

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
      - {series: 'streameval_roc_auc_upper{model="paged"}', values: 0.3x20}
      - {series: 'streameval_binning_error{model="paged", metric="roc_auc"}', values: 0x20}
      - {series: 'streameval_alert_evaluable{model="paged", metric="ks"}', values: 1x20}
      - {series: 'streameval_alert{model="paged", metric="ks", side="low"}', values: 2x20}
      - {series: 'streameval_incident_alert{model="paged", check="ks", side="low"}', values: 2x20}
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

  - name: a monitor with no model has no feed, and a receiver may fail
    interval: 1m
    input_series:
      - {series: 'streameval_store_writable{instance="a"}', values: 1x20}
      - {series: 'streameval_events_total{instance="a", model="m"}', values: _x16 1}
      - {series: 'streameval_notify_failing{receiver="slack"}', values: 1x10 0}
    alert_rule_test:
      - alertname: StreamevalNoEvents
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: No predictions are arriving
              description: The monitor has no model, since no event has ever come.
              runbook: http://a/runbook#streamevalnoevents
      - {alertname: StreamevalNoEvents, eval_time: 16m}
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
      - {series: 'streameval_events_rejected_total{instance="muted", reason="malformed"}', values: 0+20x30}
      - {series: 'streameval_muted{instance="muted", model="m", check="rejections"}', values: 1x30}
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
          - exp_labels: {severity: warning, source: s, check: source_down}
            exp_annotations:
              summary: Source "s" cannot be read
              description: Its events are missing from the metrics until it can be read again.
              runbook: http:///runbook#source_down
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
          - exp_labels: {severity: critical, check: state_not_writable}
            exp_annotations:
              summary: The monitor cannot write its state
              description: Events get 503 until state_dir can be written again. Is the disk full?
              runbook: http:///runbook#state_not_writable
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
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="n", check="psi"}', values: 1x19 stale}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale _x59 0x9}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale}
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
          - {labels: '{alertname="StreamevalWarning", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalStateNotWritable", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalSourceDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalEvaluationStalled", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 82m
        exp_samples: []

  - name: one of two monitors with the same models vanishes, and they were not known to agree
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x4 stale _x60}
      - {series: 'up{job="streameval", instance="b"}', values: 1x65}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x4 stale _x60}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x4 stale}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="feed_stale"}', values: 0x65}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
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
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale}
      - {series: 'streameval_health{job="streameval", instance="new", model="m", check="feed_stale"}', values: _x40 2x29 0x20}
      - {series: 'streameval_incident_alert{job="streameval", instance="new", model="m", check="feed_stale"}', values: _x40 2x29 stale}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="feed_stale"}', values: 0x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 69m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 73m
        exp_samples: []

  - name: a monitor that comes back well under another address leaves nothing firing
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 stale _x30}
      - {series: 'up{job="streameval", instance="new"}', values: _x30 1x20}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale _x30}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale}
      - {series: 'streameval_health{job="streameval", instance="new", model="m", check="feed_stale"}', values: _x30 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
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
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale}
      - {series: 'streameval_health{job="streameval", instance="other", model="n", check="feed_stale"}', values: _x30 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}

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
      - {series: 'streameval_incident_alert{job="streameval", instance="b", model="m", check="feed_stale"}', values: 2x39 stale}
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
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="feed_stale"}', values: 2x19 stale}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="feed_stale"}', values: 0x60}
      - {series: 'streameval_health{job="streameval", instance="other", model="n", check="feed_stale"}', values: _x30 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}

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

  - name: a pair pages once under one name, and the page outlives the monitor that it came from
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x9 0x40}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 5x9 stale}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x9 stale}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x9 stale}
      - {series: 'streameval_window_events{job="streameval", instance="a", model="m", window="w", label="positive"}', values: 1000+100x9 stale}
      - {series: 'up{job="streameval", instance="b"}', values: 1x50}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 9x50}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x50}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x50}
      - {series: 'streameval_window_events{job="streameval", instance="b", model="m", window="w", label="positive"}', values: 950+100x50}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", incident="older"}', values: _x2 2x7 stale}
      - {series: 'streameval_incident_alert{job="streameval", instance="b", model="m", check="volume", incident="younger"}', values: _x2 2x27 stale}
      - {series: 'streameval_incident_cause{job="streameval", instance="b", model="m", kind="labels"}', values: 1x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalPairBroken", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 33m
        exp_samples:
          - {labels: '{alertname="StreamevalPairBroken", instance="a"}', value: 1}
    alert_rule_test:
      - {alertname: StreamevalPairBroken, eval_time: 12m}
      - {alertname: StreamevalPairDiffers, eval_time: 29m}
      - alertname: StreamevalPairBroken
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: streameval, instance: a}
            exp_annotations:
              summary: One monitor of a pair is down
              description: Prometheus cannot scrape a. The other still watches its models, and now has no stand-in.
              runbook: http://b/runbook#streamevalpairbroken
      - alertname: StreamevalCritical
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: streameval, instance: a, incident: older, model: m, check: volume}
            exp_annotations:
              summary: Model "m" gets far fewer predictions than usual
              cause: The labels have changed.
              description: The monitor's page has the details.
              model_url: http://b/?model=m
              runbook: http://b/runbook#volume

  - name: a mute on the survivor holds, and the loss of both pages with the alert still standing
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x9 0x50}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 5x9 stale}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x9 stale}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x9 stale}
      - {series: 'streameval_window_events{job="streameval", instance="a", model="m", window="w", label="positive"}', values: 100x9 stale}
      - {series: 'up{job="streameval", instance="b"}', values: 1x29 0x30}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 9x29 stale}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x29 stale}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x29 stale}
      - {series: 'streameval_window_events{job="streameval", instance="b", model="m", window="w", label="positive"}', values: 100x29 stale}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume"}', values: 2x9 stale}
      - {series: 'streameval_incident_alert{job="streameval", instance="b", model="m", check="volume"}', values: 2x29 stale}
      - {series: 'streameval_muted{job="streameval", instance="b", model="m", check="volume"}', values: _x15 1x4 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalMuted", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalPairBroken", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 55m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 2}
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalDown", instance="b"}', value: 1}
          - {labels: '{alertname="StreamevalPairBroken", instance="a"}', value: 1}

  - name: two that differ warn, and the loss of one of them pages
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19 0x20}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 5x19 stale}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x19 stale}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x19 stale}
      - {series: 'streameval_window_events{job="streameval", instance="a", model="m", window="w", label="positive"}', values: 1000x19 stale}
      - {series: 'up{job="streameval", instance="b"}', values: 1x40}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 9x40}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x40}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x40}
      - {series: 'streameval_window_events{job="streameval", instance="b", model="m", window="w", label="positive"}', values: 1030x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalPairDiffers"}', value: 1}
    alert_rule_test:
      - {alertname: StreamevalPairDiffers, eval_time: 14m}
      - alertname: StreamevalPairDiffers
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: streameval, model: m}
            exp_annotations:
              summary: Two monitors differ on model "m"
              description: >-
                One lacks it, or their counts or KS are apart. If they are no pair, give
                their targets different values of the label monitor.
              runbook: http://a/runbook#streamevalpairdiffers

  - name: the label monitor keeps two monitors of one model apart
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a", monitor="live"}', values: 1x20}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a", monitor="live"}', values: 5x20}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m", monitor="live"}', values: 1x20}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume", monitor="live"}', values: 0x20}
      - {series: 'streameval_window_events{job="streameval", instance="a", model="m", window="w", label="positive", monitor="live"}', values: 1000x20}
      - {series: 'up{job="streameval", instance="b", monitor="trial"}', values: 1x20}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b", monitor="trial"}', values: 9x20}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m", monitor="trial"}', values: 1x20}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume", monitor="trial"}', values: 0x20}
      - {series: 'streameval_window_events{job="streameval", instance="b", model="m", window="w", label="positive", monitor="trial"}', values: 10x20}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", monitor="live"}', values: 2x20}
      - {series: 'streameval_incident_alert{job="streameval", instance="b", model="m", check="volume", monitor="trial"}', values: 2x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalCritical", instance="b"}', value: 1}

  - name: a backup warns once two have been missed
    interval: 1m
    input_series:
      - {series: 'streameval_backup_age_seconds{instance="a"}', values: 7000+60x19 0+60x10}
      - {series: 'streameval_backup_every_seconds{instance="a"}', values: 3600x30}
    alert_rule_test:
      - {alertname: StreamevalBackupOld, eval_time: 18m}
      - alertname: StreamevalBackupOld
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The monitor's backups have stopped
              description: It has made none for 2h 15m 40s. Its log says why.
              runbook: http://a/runbook#streamevalbackupold
      - {alertname: StreamevalBackupOld, eval_time: 21m}

  - name: a page keeps its labels when its monitor is seeded from one that names the incident otherwise
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x9 0x9 1x9}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x9 stale _x9 9x9}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x9 stale _x9 1x9}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x9 stale _x9 0x9}
      - {series: 'up{job="streameval", instance="b"}', values: 1x29}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x29}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x29}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x29}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", incident="m"}', values: 2x9 stale}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", incident="n"}', values: _x20 2x9}
      - {series: 'streameval_incident_alert{job="streameval", instance="b", model="m", check="volume", incident="n"}', values: 2x29}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}

  - name: a page stands through a failed scrape of the only monitor that still has its alert
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x29}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x29}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x29}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x29}
      - {series: 'up{job="streameval", instance="b"}', values: 1x19 0 1x8}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x19 stale 2x8}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x19 stale 1x8}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x19 stale 0x8}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", incident="m"}', values: 2x9 stale}
      - {series: 'streameval_incident_alert{job="streameval", instance="b", model="m", check="volume", incident="m"}', values: 2x19 stale 2x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}

  - name: the last word of a dead monitor does not page against the survivor
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x5 0x23}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x5 stale _x23}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x5 stale _x23}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x5 stale _x23}
      - {series: 'up{job="streameval", instance="b"}', values: 1x29}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x29}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x29}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x29}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", incident="m"}', values: _x5 2 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="StreamevalPairBroken", instance="a"}', value: 1}

  - name: a monitor that comes back with an alert that is over does not page while it catches up
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x9 0x14 1x9}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x9 stale _x14 9x9}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x9 stale _x14 1x9}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x9 stale _x14 0x9}
      - {series: 'up{job="streameval", instance="b"}', values: 1x34}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x34}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x34}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x34}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", incident="m"}', values: 2x9 stale _x14 2x3 stale}
      - {series: 'streameval_incident_alert{job="streameval", instance="b", model="m", check="volume", incident="m"}', values: 2x14 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 28m
        exp_samples: []

  - name: a rolling restart pages nobody, and its warning outlasts a failed scrape of the survivor
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x10 0x18}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x10 stale _x18}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x10 stale _x18}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x10 stale _x18}
      - {series: 'up{job="streameval", instance="b"}', values: 1x9 0 1x8 0 1x8}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x9 stale 9x8 stale 9x8}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x9 stale 1x8 stale 1x8}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x9 stale 0x8 stale 0x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="StreamevalPairBroken", instance="a"}', value: 1}
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {labels: '{alertname="StreamevalPairBroken", instance="a"}', value: 1}

  - name: a mute of a whole model on one holds for an alert that only the other has
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x9}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x9}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x9}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x9}
      - {series: 'up{job="streameval", instance="b"}', values: 1x9}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x9}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x9}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x9}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", incident="m"}', values: 2x9}
      - {series: 'streameval_muted{job="streameval", instance="b", model="m"}', values: 1x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []

  - name: a pair differs if one lacks a model
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x19}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x19}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x19}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x19}
      - {series: 'up{job="streameval", instance="b"}', values: 1x19}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x19}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x19}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x19}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="n"}', values: 1x19}
    promql_expr_test:
      - expr: *firing
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="StreamevalPairDiffers"}', value: 1}

  - name: a monitor that was away for long does not stand in for the survivor
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x6 0x12 1x9}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x6 stale _x11 9x9}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x6 stale _x11 1x9}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x6 stale _x11 0x9}
      - {series: 'up{job="streameval", instance="b"}', values: 1x18 0x10}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x18 stale}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="m"}', values: 1x18 stale}
      - {series: 'streameval_health{job="streameval", instance="b", model="m", check="volume"}', values: 0x18 stale}
      - {series: 'streameval_incident_alert{job="streameval", instance="b", model="m", check="volume", incident="m"}', values: _x10 2x8 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 24m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="b"}', value: 1}
          - {labels: '{alertname="StreamevalDown", instance="b"}', value: 1}

  - name: a monitor with another label monitor does not take the place of one that is gone
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a", monitor="live"}', values: 1x11 stale}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a", monitor="live"}', values: 1x11 stale}
      - {series: 'streameval_model_info{job="streameval", instance="a", monitor="live", model="m"}', values: 1x11 stale}
      - {series: 'streameval_health{job="streameval", instance="a", monitor="live", model="m", check="volume"}', values: 0x11 stale}
      - {series: 'up{job="streameval", instance="b", monitor="trial"}', values: _x13 1x12}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b", monitor="trial"}', values: _x13 2x12}
      - {series: 'streameval_model_info{job="streameval", instance="b", monitor="trial", model="m"}', values: _x13 1x12}
      - {series: 'streameval_health{job="streameval", instance="b", monitor="trial", model="m", check="volume"}', values: _x13 0x12}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", model="m", check="volume", incident="m", monitor="live"}', values: 2x11 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 24m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="a"}', value: 1}
          - {labels: '{alertname="StreamevalDown", instance="a"}', value: 1}

  - name: the recovery of one monitor's own check does not wait for another's
    interval: 1m
    input_series:
      - {series: 'up{job="streameval", instance="a"}', values: 1x15}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="a"}', values: 1x15}
      - {series: 'streameval_model_info{job="streameval", instance="a", model="m"}', values: 1x15}
      - {series: 'streameval_health{job="streameval", instance="a", model="m", check="volume"}', values: 0x15}
      - {series: 'up{job="streameval", instance="b"}', values: 1x15}
      - {series: 'streameval_start_timestamp_seconds{job="streameval", instance="b"}', values: 2x15}
      - {series: 'streameval_model_info{job="streameval", instance="b", model="n"}', values: 1x15}
      - {series: 'streameval_health{job="streameval", instance="b", model="n", check="volume"}', values: 0x15}
      - {series: 'streameval_incident_alert{job="streameval", instance="a", check="disk_space", incident="disk_space"}', values: 2x7 stale}
      - {series: 'streameval_incident_alert{job="streameval", instance="b", check="disk_space", incident="disk_space"}', values: 2x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="StreamevalCritical", instance="b"}', value: 1}

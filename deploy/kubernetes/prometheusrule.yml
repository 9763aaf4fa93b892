# Written by copy-rules.sh: edit ../prometheus/rules.yml instead.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: streameval
spec:
  groups:
    - name: streameval-models
      rules:
        - record: streameval:alert:last5m
          expr: last_over_time(streameval_alert[5m])
        - record: streameval:alert_evaluable:last5m
          expr: last_over_time(streameval_alert_evaluable[5m])
        - alert: StreamevalKSLow
          expr: streameval:alert:last5m{metric="ks", side="low"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} separates the classes poorly
            description: &value_and_limit >-
              {{ $of := printf "job=%q,instance=%q,model=%q,window=%q"
              $labels.job $labels.instance $labels.model $labels.window -}}
              In window {{ printf "%q" $labels.window }}, {{ $labels.metric }} is
              {{ with printf "streameval_%s{%s}" $labels.metric $of | query -}}
              {{ first . | value | printf "%.4g" }}{{ else }}unknown{{ end }}
              {{- with printf "streameval_alert_limit{%s,metric=%q,side=%q}"
              $of $labels.metric $labels.side | query }}, against a
              {{ if eq $labels.side "low" }}min{{ else }}max{{ end }} of
              {{ first . | value | printf "%.4g" }}{{ end }}.
            runbook: docs/alerts.md#streamevalkslow
        - alert: StreamevalKSLowCritical
          expr: |
            streameval:alert:last5m{metric="ks", side="low"} > 0
            and max_over_time(streameval:alert:last5m{metric="ks", side="low"}[4m]) == 2
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} no longer separates the classes well enough
            description: *value_and_limit
            runbook: docs/alerts.md#streamevalkslowcritical
        - alert: StreamevalKSHigh
          expr: streameval:alert:last5m{metric="ks", side="high"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} is suspiciously good; look for leakage
            description: *value_and_limit
            runbook: docs/alerts.md#streamevalkshigh
        - alert: StreamevalScoreDrift
          expr: streameval:alert:last5m{metric="psi"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The scores of model {{ printf "%q" $labels.model }} have left their reference
            description: *value_and_limit
            runbook: docs/alerts.md#streamevalscoredrift
        - alert: StreamevalEstimateOutOfRange
          expr: streameval:alert:last5m{metric=~"estimated_.+"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} is likely to miss a limit once labels come
            description: *value_and_limit
            runbook: docs/alerts.md#streamevalestimateoutofrange
        - alert: StreamevalMetricOutOfRange
          expr: streameval:alert:last5m{metric!~"ks|psi|estimated_.+"} > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} has {{ $labels.side }} {{ $labels.metric }}
            description: *value_and_limit
            runbook: docs/alerts.md#streamevalmetricoutofrange
        - alert: StreamevalSegmentOutOfRange
          expr: last_over_time(streameval_segment_alert[5m]) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: >-
              Model {{ printf "%q" $labels.model }} has {{ $labels.side }} {{ $labels.metric }}
              where {{ printf "%q is %q" $labels.segment $labels.value }}
            description: >-
              {{ $of := printf "job=%q,instance=%q,model=%q,window=%q"
              $labels.job $labels.instance $labels.model $labels.window -}}
              In window {{ printf "%q" $labels.window }}, the segment's {{ $labels.metric }} is
              {{ with printf "streameval_segment_%s{%s,segment=%q,value=%q}"
              $labels.metric $of $labels.segment $labels.value | query -}}
              {{ first . | value | printf "%.4g" }}{{ else }}too {{ $labels.side }}{{ end }}
              {{- with printf "streameval_alert_limit{%s,metric=%q,side=%q}"
              $of $labels.metric $labels.side | query }}; the model's
              {{ if eq $labels.side "low" }}min{{ else }}max{{ end }} is
              {{ first . | value | printf "%.4g" }}{{ end }}.
            runbook: docs/alerts.md#streamevalsegmentoutofrange
        - alert: StreamevalScoresReversed
          expr: |
            last_over_time(streameval_roc_auc_upper[5m])
              + ignoring (metric) last_over_time(streameval_binning_error{metric="roc_auc"}[5m]) < 0.5
            and ignoring (metric) streameval:alert_evaluable:last5m{metric!~"psi|estimated_.+"} == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The scores of model {{ printf "%q" $labels.model }} look reversed
            description: >-
              In window {{ printf "%q" $labels.window }}, roc_auc is at most
              {{ printf "%.4g" $value }}, where guessing gives 0.5.
            runbook: docs/alerts.md#streamevalscoresreversed
        - alert: StreamevalBinsTooCoarse
          expr: max without (window, metric) (last_over_time(streameval_binning_error[5m])) > 0.01
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} needs more bins
            description: Binning may have moved AUC or KS by {{ printf "%.4g" $value }}, over 0.01.
            runbook: docs/alerts.md#streamevalbinstoocoarse
        - alert: StreamevalNoVerdict
          expr: |
            streameval:alert_evaluable:last5m == 0
            and on (job, instance, model, window, metric) (
              (
                streameval:alert_evaluable:last5m
                and ignoring (metric, label) last_over_time(streameval_window_events[5m]) > 0
              )
              or max_over_time(streameval_alert_evaluable[1h]) == 1
              or last_over_time(ALERTS{alertname="StreamevalNoVerdict"}[1h])
            )
          for: 12h
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} is not being judged
            description: >-
              Window {{ printf "%q" $labels.window }} has long had too little data to judge
              {{ $labels.metric }}.
            runbook: docs/alerts.md#streamevalnoverdict
    - name: streameval-history
      interval: 2m  # it reads days of samples
      rules:
        - alert: StreamevalAUCFell
          expr: |
            last_over_time(streameval_last_change_point_timestamp_seconds[1h]) > (
              max_over_time(streameval_last_change_point_timestamp_seconds[3d] offset 1d)
              or 0 * last_over_time(streameval_events_total[3d] offset 1d)
            )
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The daily AUC of model {{ printf "%q" $labels.model }} has fallen
            description: It fell for predictions of the day that began at {{ humanizeTimestamp $value }}.
            runbook: docs/alerts.md#streamevalaucfell
    - name: streameval-feeds
      rules:
        - alert: StreamevalFeedDead
          expr: |
            time() - last_over_time(streameval_last_prediction_timestamp_seconds[5m]) > 3600
            or (
              0 * last_over_time(streameval_events_total[5m])
              unless last_over_time(streameval_last_prediction_timestamp_seconds[5m])
            )
            or (0 * streameval_store_writable unless ignoring (model) streameval_events_total)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              No predictions are arriving{{ with $labels.model }} for model {{ printf "%q" . }}{{ end }}
            description: &age >-
              {{ with $value }}The last came {{ humanizeDuration . }} ago{{ else }}None has ever
              come{{ end }}.
            runbook: docs/alerts.md#streamevalfeeddead
        - alert: StreamevalLabelsDead
          expr: |
            (
              time() - last_over_time(streameval_last_label_timestamp_seconds[5m]) > 2 * 86400
              or (
                0 * (last_over_time(streameval_events_total[5m]) > 0)
                unless last_over_time(streameval_last_label_timestamp_seconds[5m])
                unless ignoring (side) (
                  last_over_time(streameval_join_waiting{side="prediction"}[5m]) > 0
                  unless ignoring (side, outcome)
                    last_over_time(streameval_join_total{outcome="expired"}[5m]) > 0
                )
              )
            )
            and ignoring (window, metric)
              last_over_time(streameval_alert_evaluable{metric!~"psi|estimated_.+"}[5m])
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: No labels are arriving for model {{ printf "%q" $labels.model }}
            description: *age
            runbook: docs/alerts.md#streamevallabelsdead
        - record: streameval:events_rejected:increase1h
          expr: sum without (reason) (increase(streameval_events_rejected_total[1h]))
        - alert: StreamevalManyRejections
          expr: |
            (streameval:events_rejected:increase1h >= 10) / (
              streameval:events_rejected:increase1h
                + sum without (model) (increase(streameval_events_total[1h]))
              or streameval:events_rejected:increase1h
            ) > 0.01
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The monitor is rejecting events
            description: It rejected {{ humanizePercentage $value }} of the last hour's, over 1%.
            runbook: docs/alerts.md#streamevalmanyrejections
    - name: streameval-sources
      rules:
        - alert: StreamevalSourceDown
          expr: last_over_time(streameval_source_up[5m]) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Source {{ printf "%q" $labels.source }} cannot be read
            description: Its events are missing from the metrics until it can be read again.
            runbook: docs/alerts.md#streamevalsourcedown
        - alert: StreamevalSourceGap
          expr: |
            increase(streameval_source_gaps_total[1h]) > 0
            or (
              last_over_time(streameval_source_gaps_total[5m]) > 0
              unless last_over_time(streameval_source_gaps_total[5m] offset 1h)
            )
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: Source {{ printf "%q" $labels.source }} has lost events
            description: They were gone before the monitor could read them, and will not be counted.
            runbook: docs/alerts.md#streamevalsourcegap
        - alert: StreamevalSourceShared
          expr: last_over_time(streameval_source_shared[5m]) == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Source {{ printf "%q" $labels.source }} is shared with another monitor
            description: They are in one consumer group, so each sees only a part of the events.
            runbook: docs/alerts.md#streamevalsourceshared
    - name: streameval-monitor
      rules:
        - alert: StreamevalDown
          expr: up{job="streameval"} == 0 or absent(up{job="streameval"})
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: The monitor is down, so no model is being watched
            description: >-
              Prometheus {{ with $labels.instance }}cannot scrape {{ . }}{{ else }}has no target in the
              job streameval{{ end }}.
            runbook: docs/alerts.md#streamevaldown
        - alert: StreamevalEvaluationStalled
          expr: time() - streameval_last_evaluation_timestamp_seconds > 300
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The monitor answers, but its numbers are stale
            description: It last evaluated its windows {{ humanizeDuration $value }} ago.
            runbook: docs/alerts.md#streamevalevaluationstalled
        - alert: StreamevalStateNotWritable
          expr: min_over_time(streameval_store_writable[3m]) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The monitor cannot write its state
            description: Events get 503 until state_dir can be written again.
            runbook: docs/alerts.md#streamevalstatenotwritable
        - alert: StreamevalReloadRefused
          expr: last_over_time(streameval_config_reload_success[5m]) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The monitor refused its new configuration
            description: The old one is still in force, and a restart may fail on the new one.
            runbook: docs/alerts.md#streamevalreloadrefused

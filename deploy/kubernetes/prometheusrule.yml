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
          expr: |
            last_over_time(streameval_alert[5m])
            or (streameval:alert:last5m and on (job, instance) streameval:monitor:away)
        - record: streameval:segment_alert:last5m
          expr: |
            last_over_time(streameval_segment_alert[5m])
            or (streameval:segment_alert:last5m and on (job, instance) streameval:monitor:away)
        - record: streameval:feature_alert:last5m
          expr: |
            last_over_time(streameval_feature_alert[5m])
            or (streameval:feature_alert:last5m and on (job, instance) streameval:monitor:away)
        - record: streameval:class_alert:last5m
          expr: |
            last_over_time(streameval_class_alert[5m])
            or (streameval:class_alert:last5m and on (job, instance) streameval:monitor:away)
        - record: streameval:alert_evaluable:last5m
          expr: last_over_time(streameval_alert_evaluable[5m])
        - alert: StreamevalKSLow
          expr: |
            streameval:alert:last5m{metric="ks", side="low"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalKSLow"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} separates the classes poorly
            description: &figures >-
              {{ $kind := "" }}{{ $of := printf "job=%q,instance=%q,model=%q,window=%q"
              $labels.job $labels.instance $labels.model $labels.window -}}
              {{ if $labels.segment }}{{ $kind = "segment_" }}{{ $of = printf "%s,segment=%q,value=%q"
              $of $labels.segment $labels.value }}{{ end -}}
              In window {{ printf "%q" $labels.window }}, {{ $labels.metric }} is
              {{ with printf "streameval_%s%s{%s}" $kind $labels.metric $of | query -}}
              {{ first . | value | printf "%.4g" }}{{ else }}unknown{{ end }}
              {{- with printf "streameval_%s%s_lower{%s}" $kind $labels.metric $of | query }}
              (95% interval {{ first . | value | printf "%.4g" }} to
              {{ range printf "streameval_%s%s_upper{%s}" $kind $labels.metric $of | query -}}
              {{ value . | printf "%.4g" }}{{ end }}){{ end }}
              {{- with printf "streameval_%salert_limit{%s,metric=%q,side=%q}"
              $kind $of $labels.metric $labels.side | query }}, against a
              {{ if eq $labels.side "low" }}min{{ else }}max{{ end }} of
              {{ first . | value | printf "%.4g" }}{{ end }}.
              {{- with printf "streameval_%swindow_events{%s}" $kind $of | query | sortByLabel "label" }}
              Events:{{ range $n, $count := . }}{{ if $n }},{{ end }}
              {{ value $count | printf "%.0f" }} {{ label "label" $count }}{{ end }}.{{ end }}
              {{- range printf "streameval_symptom{%s}" $of | query }} The newest scores look
              {{ label "symptom" . }}.{{ end }}
            model_url: &model_url >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /?model={{ urlquery $labels.model }}
              {{- with $labels.window }}&window={{ urlquery . }}{{ end }}
              {{- with $labels.segment }}&segment={{ urlquery . }}&value={{ urlquery $labels.value }}{{ end }}
              {{- with $labels.class }}&class={{ urlquery . }}{{ end }}
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalkslow
        - alert: StreamevalKSLowCritical
          expr: |
            streameval:alert:last5m{metric="ks", side="low"} > 0
            and max_over_time(streameval:alert:last5m[90s]) == 2
            or ignoring (alertname) streameval:held{alertname="StreamevalKSLowCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} no longer separates the classes well enough
            description: *figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalkslowcritical
        - alert: StreamevalKSHigh
          expr: |
            streameval:alert:last5m{metric="ks", side="high"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalKSHigh"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} is suspiciously good; look for leakage
            description: *figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalkshigh
        - alert: StreamevalScoreDrift
          expr: |
            streameval:alert:last5m{metric="psi"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalScoreDrift"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The scores of model {{ printf "%q" $labels.model }} have left their reference
            description: *figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalscoredrift
        - alert: StreamevalEstimateOutOfRange
          expr: |
            streameval:alert:last5m{metric=~"estimated_.+"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalEstimateOutOfRange"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} is likely to miss a limit once labels come
            description: *figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalestimateoutofrange
        - alert: StreamevalMetricOutOfRange
          expr: |
            streameval:alert:last5m{metric!~"ks|psi|estimated_.+"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalMetricOutOfRange"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: &metric Model {{ printf "%q" $labels.model }} has {{ $labels.side }} {{ $labels.metric }}
            description: *figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalmetricoutofrange
        - alert: StreamevalMetricCritical
          expr: |
            streameval:alert:last5m{metric!="ks"} > 0
            and max_over_time(streameval:alert:last5m[90s]) == 2
            or ignoring (alertname) streameval:held{alertname="StreamevalMetricCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: *metric
            description: *figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalmetriccritical
        - alert: StreamevalSegmentOutOfRange
          expr: |
            streameval:segment_alert:last5m > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalSegmentOutOfRange"}
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: &segment >-
              Model {{ printf "%q" $labels.model }} has {{ $labels.side }} {{ $labels.metric }}
              where {{ printf "%q is %q" $labels.segment $labels.value }}
            description: *figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalsegmentoutofrange
        - alert: StreamevalSegmentCritical
          expr: |
            streameval:segment_alert:last5m > 0
            and max_over_time(streameval:segment_alert:last5m[90s]) == 2
            unless streameval:segment_alert:last5m{metric="ks", side="high"}
            unless (
              streameval:segment_alert:last5m
              and ignoring (segment, value) max_over_time(streameval:alert:last5m[90s]) == 2
              unless ignoring (alertname, alertstate, severity)
              ALERTS{alertname="StreamevalSegmentCritical", alertstate="firing"}
            )
            or ignoring (alertname) streameval:held{alertname="StreamevalSegmentCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: *segment
            description: *figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalsegmentcritical
        - alert: StreamevalFeatureOutOfRange
          expr: |
            streameval:feature_alert:last5m > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalFeatureOutOfRange"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: &feature >-
              Model {{ printf "%q" $labels.model }} has {{ $labels.side }} {{ $labels.metric }}
              for {{ printf "%q" $labels.feature }}
            description: &feature_figures >-
              In window {{ printf "%q" $labels.window }}, {{ $labels.metric }} is
              {{ with printf "streameval_%s{job=%q,instance=%q,model=%q,window=%q,feature=%q}"
              $labels.metric $labels.job $labels.instance $labels.model $labels.window $labels.feature | query -}}
              {{ first . | value | printf "%.4g" }}{{ else }}unknown{{ end }}.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalfeatureoutofrange
        - alert: StreamevalFeatureCritical
          expr: |
            streameval:feature_alert:last5m > 0
            and max_over_time(streameval:feature_alert:last5m[90s]) == 2
            or ignoring (alertname) streameval:held{alertname="StreamevalFeatureCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: *feature
            description: *feature_figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalfeaturecritical
        - alert: StreamevalClassOutOfRange
          expr: |
            streameval:class_alert:last5m > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalClassOutOfRange"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: &class >-
              Model {{ printf "%q" $labels.model }} has {{ $labels.side }} {{ $labels.metric }}
              for the class {{ printf "%q" $labels.class }}
            description: &class_figures >-
              In window {{ printf "%q" $labels.window }}, {{ $labels.metric }} is
              {{ with printf "streameval_class_%s{job=%q,instance=%q,model=%q,window=%q,class=%q}"
              $labels.metric $labels.job $labels.instance $labels.model $labels.window $labels.class | query -}}
              {{ first . | value | printf "%.4g" }}{{ else }}unknown{{ end }}.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalclassoutofrange
        - alert: StreamevalClassCritical
          expr: |
            streameval:class_alert:last5m > 0
            and max_over_time(streameval:class_alert:last5m[90s]) == 2
            or ignoring (alertname) streameval:held{alertname="StreamevalClassCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: *class
            description: *class_figures
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalclasscritical
        - alert: StreamevalScoresReversed
          expr: |
            (
              last_over_time(streameval_roc_auc_upper[5m])
                + ignoring (metric) last_over_time(streameval_binning_error{metric="roc_auc"}[5m]) < 0.5
              and ignoring (metric)
                streameval:alert_evaluable:last5m{metric!~"psi|estimated_.+|flag_rate|mean_score"} == 1
            )
            + on (job, instance, model, window) group_right
              0 * max without (metric, side) (streameval:alert:last5m)
            or ignoring (alertname) streameval:held{alertname="StreamevalScoresReversed"}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The scores of model {{ printf "%q" $labels.model }} look reversed
            description: >-
              In window {{ printf "%q" $labels.window }}, roc_auc is
              {{ with $value }}at most {{ printf "%.4g" . }}{{ else }}low{{ end }}, where guessing gives 0.5.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalscoresreversed
        - alert: StreamevalBinsTooCoarse
          expr: |
            (max without (window, metric) (last_over_time(streameval_binning_error[5m])) > 0.01)
            * on (job, instance, model) group_right last_over_time(streameval_model_info[5m])
            or ignoring (alertname) streameval:held{alertname="StreamevalBinsTooCoarse"}
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} needs more bins
            description: Binning may have moved AUC or KS by {{ with $value }}{{ printf "%.4g" . }}, {{ end }}over 0.01.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalbinstoocoarse
        - alert: StreamevalNoVerdict
          expr: |
            max without (side) (streameval:alert:last5m)
            and on (job, instance, model, window, metric) streameval:alert_evaluable:last5m == 0
            and on (job, instance, model, window, metric) (
              (
                streameval:alert_evaluable:last5m
                and ignoring (metric, label) last_over_time(streameval_window_events[5m]) > 0
              )
              or max_over_time(streameval_alert_evaluable[1h]) == 1
              or last_over_time(ALERTS{alertname="StreamevalNoVerdict"}[1h])
            )
            or ignoring (alertname) streameval:held{alertname="StreamevalNoVerdict"}
          for: 12h
          labels: {severity: warning}
          annotations:
            summary: Model {{ printf "%q" $labels.model }} is not being judged
            description: >-
              Window {{ printf "%q" $labels.window }} has long had too little data to judge
              {{ $labels.metric }}.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalnoverdict
    - name: streameval-history
      interval: 2m  # it reads days of samples
      rules:
        - alert: StreamevalAUCFell
          expr: |
            (
              last_over_time(streameval_last_change_point_timestamp_seconds[1h]) > (
                max_over_time(streameval_last_change_point_timestamp_seconds[3d] offset 1d)
                or 0 * last_over_time(streameval_events_total[3d] offset 1d)
              )
            )
            * on (job, instance, model) group_right last_over_time(streameval_model_info[1h])
            or ignoring (alertname) streameval:held{alertname="StreamevalAUCFell"}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The daily AUC of model {{ printf "%q" $labels.model }} has fallen
            description: It fell{{ with $value }} for predictions of the day that began at {{ humanizeTimestamp . }}{{ end }}.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalaucfell
    - name: streameval-feeds
      rules:
        - record: streameval:health:last5m
          expr: |
            last_over_time(streameval_health[5m])
            or (streameval:health:last5m and on (job, instance) streameval:monitor:away)
        - alert: StreamevalFeedDead
          expr: |
            streameval:health:last5m{check="feed_stale"} > 0
            or (
              0 * last_over_time(streameval_store_writable[5m])
              unless on (job, instance) last_over_time(streameval_events_total[5m])
            )
            or ignoring (alertname) streameval:held{alertname="StreamevalFeedDead"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: &no_predictions >-
              No predictions are arriving{{ with $labels.model }} for model {{ printf "%q" . }}{{ end }}
            description: &silence >-
              {{ $of := printf "job=%q,instance=%q,model=%q" $labels.job $labels.instance $labels.model -}}
              {{ $kind := "prediction" }}{{ if eq $labels.check "labels_stale" }}{{ $kind = "label" }}{{ end -}}
              {{ with printf "last_over_time(streameval_last_%s_timestamp_seconds{%s}[1d])" $kind $of | query -}}
              The last came at {{ first . | value | printf "%.0f" | humanizeTimestamp }}
              {{- range printf "streameval_health_limit{%s,check=%q}" $of $labels.check | query }}, and
              one is expected every {{ value . | humanizeDuration }}{{ end }}
              {{- else }}None has ever come{{ end }}.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalfeeddead
        - alert: StreamevalFeedDeadCritical
          expr: |
            streameval:health:last5m{check="feed_stale"} == 2
            or ignoring (alertname) streameval:held{alertname="StreamevalFeedDeadCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: *no_predictions
            description: *silence
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalfeeddeadcritical
        - alert: StreamevalLabelsDead
          expr: |
            streameval:health:last5m{check="labels_stale"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalLabelsDead"}
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: &no_labels No labels are arriving for model {{ printf "%q" $labels.model }}
            description: *silence
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevallabelsdead
        - alert: StreamevalLabelsDeadCritical
          expr: |
            streameval:health:last5m{check="labels_stale"} == 2
            or ignoring (alertname) streameval:held{alertname="StreamevalLabelsDeadCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: *no_labels
            description: *silence
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevallabelsdeadcritical
        - alert: StreamevalJoinFailing
          expr: |
            streameval:health:last5m{check="join_failing"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalJoinFailing"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: &join The labels of model {{ printf "%q" $labels.model }} do not match its predictions
            description: &share >-
              {{ $of := printf "job=%q,instance=%q,model=%q,check=%q"
              $labels.job $labels.instance $labels.model $labels.check -}}
              {{ with printf "streameval_health_share{%s}" $of | query -}}
              {{ first . | value | humanizePercentage }}{{ else }}Many{{ end }} of its recent
              {{ if eq $labels.check "rejections" }}events were rejected
              {{- else }}labels found no prediction with their id{{ end }}
              {{- range printf "streameval_health_limit{%s}" $of | query }}, against a limit of
              {{ value . | humanizePercentage }}{{ end }}.
              {{- if eq $labels.check "rejections" }}{{ range printf
              "topk(1, streameval_model_events_rejected_total{job=%q,instance=%q,model=%q} - (streameval_model_events_rejected_total offset 1h or 0 * streameval_model_events_rejected_total))"
              $labels.job $labels.instance $labels.model | query }} The main reason is
              {{ label "reason" . }}.{{ end }}{{ end }} The model's page has examples.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevaljoinfailing
        - alert: StreamevalJoinFailingCritical
          expr: |
            streameval:health:last5m{check="join_failing"} == 2
            or ignoring (alertname) streameval:held{alertname="StreamevalJoinFailingCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: *join
            description: *share
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevaljoinfailingcritical
        - alert: StreamevalEarlyFall
          expr: |
            streameval:health:last5m{check="early_fall"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalEarlyFall"}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The young cohorts of model {{ printf "%q" $labels.model }} fare worse
            description: >-
              At the same age, they are separated less well than older cohorts were, or have more
              positives. The model's page says by how much, since when, and why.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalearlyfall
        - alert: StreamevalEventsRejected
          expr: |
            streameval:health:last5m{check="rejections"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalEventsRejected"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: &rejected The events of model {{ printf "%q" $labels.model }} are being rejected
            description: *share
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevaleventsrejected
        - alert: StreamevalEventsRejectedCritical
          expr: |
            streameval:health:last5m{check="rejections"} == 2
            or ignoring (alertname) streameval:held{alertname="StreamevalEventsRejectedCritical"}
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: *rejected
            description: *share
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevaleventsrejectedcritical
        - record: streameval:events_rejected:increase1h
          expr: sum without (reason) (increase(streameval_events_rejected_total[1h]))
        - alert: StreamevalManyRejections
          expr: |
            (streameval:events_rejected:increase1h >= 10) / (
              streameval:events_rejected:increase1h
                + sum without (model) (increase(streameval_events_total[1h]))
              or streameval:events_rejected:increase1h
            ) > 0.01
            or ignoring (alertname) streameval:held{alertname="StreamevalManyRejections"}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The monitor is rejecting events
            description: It rejected {{ with $value }}{{ humanizePercentage . }}{{ else }}many{{ end }} of the last hour's, over 1%.
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalmanyrejections
        - alert: StreamevalStorage
          expr: |
            streameval:health:last5m{check=~"disk_space|journal_limit|events_lost"} > 0
            or ignoring (alertname) streameval:held{alertname="StreamevalStorage"}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ if eq $labels.check "disk_space" }}The monitor's disk is filling
              {{- else if eq $labels.check "journal_limit" }}The kept events are near their limit of size
              {{- else }}Model {{ printf "%q" $labels.model }} has lost events{{ end }}
            description: >-
              {{ if eq $labels.check "disk_space" }}Events will be refused once it is full.
              {{- else if eq $labels.check "journal_limit" }}At limits.journal_bytes, the oldest go early.
              {{- else }}A damaged file was set aside, or a restore left a gap.{{ end }}
              The monitor's page has the details.
            model_url: *model_url
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalstorage
    - name: streameval-sources
      rules:
        - alert: StreamevalSourceDown
          expr: |
            last_over_time(streameval_source_up[5m]) == 0
            or ignoring (alertname) streameval:held{alertname="StreamevalSourceDown"}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Source {{ printf "%q" $labels.source }} cannot be read
            description: Its events are missing from the metrics until it can be read again.
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalsourcedown
        - alert: StreamevalSourceGap
          expr: |
            increase(streameval_source_gaps_total[1h]) > 0
            or (
              last_over_time(streameval_source_gaps_total[5m]) > 0
              unless last_over_time(streameval_source_gaps_total[5m] offset 1h)
            )
            or ignoring (alertname) streameval:held{alertname="StreamevalSourceGap"}
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: Source {{ printf "%q" $labels.source }} has lost events
            description: They were gone before the monitor could read them, and will not be counted.
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalsourcegap
        - alert: StreamevalSourceShared
          expr: |
            last_over_time(streameval_source_shared[5m]) == 1
            or ignoring (alertname) streameval:held{alertname="StreamevalSourceShared"}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Source {{ printf "%q" $labels.source }} is shared with another monitor
            description: They are in one consumer group, so each sees only a part of the events.
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalsourceshared
    - name: streameval-monitor
      rules:
        - record: streameval:monitors:up
          expr: |
            count by (job) (up{job="streameval"} == 1)
            or count by (job, model) (group by (job, instance, model) (streameval_health{job="streameval", model!=""}))
        - record: streameval:monitors:last5m
          expr: max_over_time(streameval:monitors:up[5m])
        - record: streameval:monitor:peers
          expr: |
            (
              group by (job, instance, model) (streameval_health{job="streameval", model!=""})
              or on (job, instance) group by (job, instance) (up{job="streameval"} == 1)
            ) * on (job, model) group_left min_over_time(streameval:monitors:last5m[30m])
            or on (job, instance) (
              streameval:monitor:peers
              and on (job, instance) (last_over_time(up{job="streameval"}[5m]) or streameval:monitor:away)
            )
        - record: streameval:monitor:away
          expr: |
            group without () (
              up{job="streameval"} == 0
              or (last_over_time(up{job="streameval"}[5m]) or streameval:monitor:away)
                and on (job, instance) (streameval:monitor:peers unless on (job, instance) up)
                unless on (job, instance)
                  streameval:monitor:peers <= on (job, model) group_left streameval:monitors:up
                unless on (job, instance) (
                  streameval:monitor:away and on (job) streameval:monitors:up
                  unless last_over_time(up{job="streameval"}[1d])
                )
            )
        - record: streameval:held
          expr: |
            0 * group without (alertstate, severity) (
              ALERTS{job="streameval", alertstate="firing", alertname!="StreamevalDown"}
              and on (job, instance) last_over_time(streameval:monitor:away[5m])
              or ALERTS{job="streameval", alertstate="firing", alertname!="StreamevalDown"}
              and on (job, alertname, model, window, metric, side, segment, value, feature, class, check, source, receiver)
                (ALERTS{job="streameval"} and on (job, instance) (up{job="streameval"} or streameval:monitor:away))
            )
            unless on (job, instance) up{job="streameval"} == 1
        - alert: StreamevalDown
          expr: streameval:monitor:away or on (job) absent(up{job="streameval"})
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: The monitor is down, so no model is being watched
            description: >-
              Prometheus {{ with $labels.instance }}cannot scrape {{ . }}{{ else }}has no target in the
              job streameval{{ end }}. Read the error on its targets page, and the monitor's log.
              {{- if $labels.instance }}{{ if printf "up{job=%q,instance=%q}" $labels.job $labels.instance | query | not }}
              The target has vanished from that page.{{ end }}{{ end }}
        - alert: StreamevalEvaluationStalled
          expr: |
            time() - streameval_last_evaluation_timestamp_seconds > 300
            or ignoring (alertname) streameval:held{alertname="StreamevalEvaluationStalled"}
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The monitor answers, but its numbers are stale
            description: It last evaluated its windows {{ with $value }}{{ humanizeDuration . }}{{ else }}long{{ end }} ago.
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalevaluationstalled
        - alert: StreamevalStateNotWritable
          expr: |
            min_over_time(streameval_store_writable[3m]) == 0
            or ignoring (alertname) streameval:held{alertname="StreamevalStateNotWritable"}
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The monitor cannot write its state
            description: Events get 503 until state_dir can be written again. Is the disk full?
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalstatenotwritable
        - alert: StreamevalReloadRefused
          expr: |
            last_over_time(streameval_config_reload_success[5m]) == 0
            or ignoring (alertname) streameval:held{alertname="StreamevalReloadRefused"}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The monitor refused its new configuration
            description: The old one is still in force, and a restart may fail on the new one.
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalreloadrefused
        - alert: StreamevalMessagesFailing
          expr: |
            last_over_time(streameval_notify_failing[5m]) == 1
            or ignoring (alertname) streameval:held{alertname="StreamevalMessagesFailing"}
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The monitor cannot notify {{ printf "%q" $labels.receiver }}
            description: Its messages wait, and are sent once it takes them again.
            runbook: >-
              {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
              {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
              /runbook#streamevalmessagesfailing

# A model's limits are set in streameval's configuration, not here. docs/messages.md says where
# these alerts go, and how soon.
#
# One failed scrape ends a series, so the rules remember or read the last value of five minutes: a
# restart of the monitor then neither resolves an alert nor starts its `for` again. So that an outage
# never reads as a recovery, each alert ends with a line that keeps it firing while its monitor is
# away. The group streameval-monitor records what these need.
#
# Monitors that have the same model are a pair, unless their targets differ in the label `monitor`.
# Names are users' text, so templates write them with %q.
groups:
  # Every alert and health check that the monitor judges. The label `incident` says which belong
  # together, and Alertmanager makes one notification of them.
  - name: streameval-incidents
    rules:
      - record: streameval:monitor:silent
        expr: |
          group by (job, instance) (last_over_time(up{job="streameval"}[5m]) or streameval:monitor:away)
          unless on (job, instance) up{job="streameval"} == 1

      # The models of a monitor that has been silent for a while, if another that agreed with it answers.
      - record: streameval:monitor:relieved
        expr: |
          streameval:pair:agreed and on (job, monitor, model) streameval_model_info
          unless on (job, instance) max_over_time(up{job="streameval"}[90s]) == 1

      - record: streameval:monitor:settled
        expr: streameval_start_timestamp_seconds == streameval_start_timestamp_seconds offset 5m

      # What each monitor last said, until another has taken that over. Beside one that has settled, a
      # monitor that has just started begins no alert, as it may be catching up. Two of the monitor's
      # own checks have rules of their own.
      - record: streameval:known
        expr: |
          streameval_incident_alert{check!~"source_down|state_not_writable"} unless (
            streameval_incident_alert unless on (job, instance) streameval:monitor:settled
            and on (job, monitor, model) (streameval_model_info and on (job, instance) streameval:monitor:settled)
            unless ignoring (instance, pod, incident) streameval:known
          )
          or streameval:known and on (job, instance) streameval:monitor:silent
          unless on (job, instance, model) streameval:monitor:relieved
          unless (
            streameval:known{model!=""} and ignoring (instance, pod, incident) streameval_incident_alert
            unless on (job, instance) max_over_time(up{job="streameval"}[90s]) == 1
          )

      - record: streameval:level
        expr: max without (instance, pod, incident) (streameval:known{model!=""})

      # Each alert once, at the highest level that any monitor gives it. It takes the labels of the
      # monitor that has run longest, so that an incident has one name. After a minute it keeps them,
      # unless it turns critical and has not paged yet.
      - record: streameval:reported
        expr: |
          streameval:known{model=""}
          or streameval:level + ignoring (instance, pod, incident) group_right 0 * (
            streameval:reported and ignoring (alertname, alertstate, severity) ALERTS{alertname="StreamevalCritical", alertstate="firing"}
            or streameval:reported and streameval:reported offset 1m unless (
              max_over_time(streameval:reported[90s]) == 1 and ignoring (instance, pod, incident) streameval:level == 2
            )
            or ignoring (instance, pod, incident) bottomk without (instance, pod, incident) (
              1,
              (streameval:known == ignoring (instance, pod, incident) group_left streameval:level)
              + on (job, instance) group_left last_over_time(streameval_start_timestamp_seconds[5m])
              or (streameval:known == ignoring (instance, pod, incident) group_left streameval:level) + time()
            )
          )

      - record: streameval:mutes
        expr: |
          streameval_muted
          or streameval:mutes and on (job, instance) streameval:monitor:silent
          unless on (job, instance, model) streameval:monitor:relieved

      # A mute on either of a pair holds for both.
      - record: streameval:muted
        expr: |
          streameval:mutes
          or group by (job, instance, monitor, model, check) (
            streameval:reported{model!=""} and on (job, monitor, model, check) streameval:mutes
            or streameval:reported{model!=""} and on (job, monitor, model) streameval:mutes{check=""}
          )

      # Alertmanager would not repeat what it sent before a mute, so at the mute's end such an alert
      # gets a twin, with the label after_mute.
      - record: streameval:firing
        expr: |
          streameval:reported
          or (
            label_replace(streameval:reported, "after_mute", "true", "", "")
            and on (job, instance, model, check) (
              streameval:firing{after_mute="true"}
              or ALERTS{alertname="StreamevalMuted"} unless on (job, instance, model, check) streameval:muted
            )
          )

      # The range bridges a dip to warning. It is shorter than `for`, so one spike cannot page.
      - record: streameval:critical
        expr: |
          streameval:firing and max_over_time(streameval:firing[90s]) == 2
          unless streameval:firing{check="ks", side="high"}

      # A critical model stands for its segments. A page that has gone out stays through a mute, and
      # waits up to an hour for the rest of its incident, so that there is one recovery.
      - alert: StreamevalCritical
        expr: |
          streameval:critical
          unless on (job, instance, model, check) streameval:muted
          unless (streameval:critical{segment!=""} and ignoring (instance, pod, segment, value) streameval:critical{segment=""})
          or (
            streameval:critical
            or max_over_time(streameval:critical{model!=""}[1h]) and on (job, monitor, incident)
              (streameval:critical unless on (job, instance, model, check) streameval:muted)
            or max_over_time(streameval:critical[1h]) and on (job, instance, incident)
              (streameval:critical unless on (job, instance, model, check) streameval:muted)
          ) and ignoring (alertname, alertstate, severity) ALERTS{alertname="StreamevalCritical", alertstate="firing"}
        for: 2m
        labels: {severity: critical}
        annotations: &member
          summary: >-
            {{ with $labels.model }}Model {{ printf "%q" . }}{{ else }}The monitor{{ end }}
            {{ if eq $labels.check "feed_stale" }}gets no predictions
            {{- else if eq $labels.check "volume" }}gets far fewer predictions than usual
            {{- else if eq $labels.check "labels_stale" }}gets no labels
            {{- else if eq $labels.check "join_failing" }}gets labels that do not match its predictions
            {{- else if eq $labels.check "rejections" }}has its events rejected
            {{- else if eq $labels.check "early_fall" }}does worse on its young cohorts
            {{- else if eq $labels.check "events_lost" }}has lost events
            {{- else if eq $labels.check "disk_space" }}is running out of disk
            {{- else if eq $labels.check "journal_limit" }}is near its limit on kept events
            {{- else }}has {{ $labels.side }} {{ $labels.check }}{{ end }}
            {{- with $labels.segment }} where {{ printf "%q is %q" . $labels.value }}{{ end }}
            {{- with $labels.feature }} for {{ printf "%q" . }}{{ end }}
            {{- with $labels.class }} for the class {{ printf "%q" . }}{{ end }}
          # The cause and the figures are looked up, since as labels they would make a new alert.
          # $at is the alert's own monitor or, if that is gone, the other of its pair.
          cause: >-
            {{ $at := $labels.instance }}{{ range printf "topk(1, streameval_model_info{job=%q,monitor=%q,model=%q}) unless on (job) up{instance=%q} == 1"
            $labels.job $labels.monitor $labels.model $at | query }}{{ $at = label "instance" . }}{{ end -}}
            {{ range printf "streameval_incident_cause{job=%q,instance=%q,model=%q}"
            $labels.job $at $labels.model | query }}{{ $kind := label "kind" . -}}
            {{ if eq $kind "input" }}The input {{ label "field" . | printf "%q" }} is broken ({{ label "fault" . }}).
            {{- else if eq $kind "slice" }}The fault lies in one slice of {{ label "field" . | printf "%q" }}.
            {{- else if eq $kind "mix" }}The mix of {{ label "field" . | printf "%q" }} has changed.
            {{- else if eq $kind "unexplained" }}The kept fields do not explain it.
            {{- else if eq $kind "labels" }}The labels have changed.
            {{- else }}The fault lies in one {{ $kind }}.{{ end }}{{ end }}
          description: >-
            {{ $at := $labels.instance }}{{ range printf "topk(1, streameval_model_info{job=%q,monitor=%q,model=%q}) unless on (job) up{instance=%q} == 1"
            $labels.job $labels.monitor $labels.model $at | query }}{{ $at = label "instance" . }}{{ end -}}
            {{ $model := printf "job=%q,instance=%q,model=%q" $labels.job $at $labels.model -}}
            {{ $check := printf "%s,check=%q" $model $labels.check -}}
            {{ $kind := "" }}{{ $of := printf "%s,window=%q,segment=%q,value=%q,feature=%q,class=%q"
            $model $labels.window $labels.segment $labels.value $labels.feature $labels.class -}}
            {{ if $labels.segment }}{{ $kind = "segment_" }}{{ else if $labels.class }}{{ $kind = "class_" }}{{ end -}}
            {{ if $labels.window }}In window {{ printf "%q" $labels.window }}
            {{- if ne $labels.check "events" }}, {{ $labels.check }} is
            {{ with printf "streameval_%s%s{%s}" $kind $labels.check $of | query -}}
            {{ first . | value | printf "%.4g" }}{{ else }}unknown{{ end }}
            {{- else }}, the number of predictions is too {{ $labels.side }}{{ end }}
            {{- with printf "streameval_%s%s_lower{%s}" $kind $labels.check $of | query }}
            (95% interval {{ first . | value | printf "%.4g" }} to
            {{ range printf "streameval_%s%s_upper{%s}" $kind $labels.check $of | query -}}
            {{ value . | printf "%.4g" }}{{ end }}){{ end }}
            {{- with printf "streameval_%salert_limit{%s,metric=%q,side=%q}"
            (or $kind (and $labels.feature "feature_")) $of $labels.check $labels.side | query }}, against a
            {{ if eq $labels.side "low" }}min{{ else }}max{{ end }} of
            {{ first . | value | printf "%.4g" }}{{ end }}.
            {{- with printf "streameval_%swindow_events{%s}" $kind $of | query | sortByLabel "label" }}
            Events:{{ range $n, $count := . }}{{ if $n }},{{ end }}
            {{ value $count | printf "%.0f" }} {{ label "label" $count }}{{ end }}.{{ end }}
            {{- range printf "streameval_symptom{%s}" $of | query }} The newest scores look
            {{ label "symptom" . }}.{{ end }}
            {{- else if match "_stale$" $labels.check }}
            {{- $kind = "prediction" }}{{ if eq $labels.check "labels_stale" }}{{ $kind = "label" }}{{ end }}
            {{- with printf "last_over_time(streameval_last_%s_timestamp_seconds{%s}[1d])" $kind $model | query -}}
            The last came at {{ first . | value | printf "%.0f" | humanizeTimestamp }}
            {{- range printf "streameval_health_limit{%s}" $check | query }}, and
            one is expected every {{ value . | humanizeDuration }}{{ end }}
            {{- else }}None has ever come{{ end }}.
            {{- else }}{{ range printf "streameval_health_share{%s}" $check | query -}}
            {{ value . | humanizePercentage }} of its
            {{ if eq $labels.check "volume" }}usual predictions have come
            {{- else if eq $labels.check "rejections" }}recent events were rejected
            {{- else }}recent labels found no prediction with their id{{ end }}
            {{- range printf "streameval_health_limit{%s}" $check | query }}, against a limit of
            {{ value . | humanizePercentage }}{{ end }}. {{ end }}
            {{- if eq $labels.check "rejections" }}{{ range printf
            "topk(1, streameval_model_events_rejected_total{%s} - (streameval_model_events_rejected_total offset 1h or 0 * streameval_model_events_rejected_total))"
            $model | query }}The main reason is {{ label "reason" . }}. {{ end }}{{ end -}}
            The monitor's page has the details.{{ end }}
          model_url: &model_url >-
            {{ $at := $labels.instance }}{{ range printf "topk(1, streameval_model_info{job=%q,monitor=%q,model=%q}) unless on (job) up{instance=%q} == 1"
            $labels.job $labels.monitor $labels.model $at | query }}{{ $at = label "instance" . }}{{ end -}}
            {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $at | query }}
            {{- first . | label "external_url" }}{{ else }}http://{{ $at }}{{ end -}}
            /?model={{ urlquery $labels.model }}
            {{- with $labels.window }}&window={{ urlquery . }}{{ end }}
            {{- with $labels.segment }}&segment={{ urlquery . }}&value={{ urlquery $labels.value }}{{ end }}
            {{- with $labels.class }}&class={{ urlquery . }}{{ end }}
          runbook: >-
            {{ $at := $labels.instance }}{{ range printf "topk(1, streameval_model_info{job=%q,monitor=%q,model=%q}) unless on (job) up{instance=%q} == 1"
            $labels.job $labels.monitor $labels.model $at | query }}{{ $at = label "instance" . }}{{ end -}}
            {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $at | query }}
            {{- first . | label "external_url" }}{{ else }}http://{{ $at }}{{ end -}}
            /runbook#{{ if $labels.segment }}segment{{ else if $labels.feature }}feature
            {{- else if $labels.class }}class{{ else if eq $labels.check "ks" }}ks_{{ $labels.side }}
            {{- else if and $labels.window (ne $labels.check "psi") }}metric
            {{- else }}{{ $labels.check }}{{ end }}

      # While a model's page fires, it stands for what is critical, for the same check in the model's
      # segments, and for the warnings that were there in its first 15 minutes.
      - record: streameval:paged
        expr: |
          (
            streameval:critical
            or streameval:paged
            or (streameval:firing and ignoring (instance, pod, segment, value) streameval:critical{segment=""})
            or (streameval:firing unless on (job, monitor, model) ALERTS{alertname="StreamevalCritical", alertstate="firing"} offset 15m)
          )
          and streameval:firing
          and on (job, monitor, model) streameval:critical
          and on (job, monitor, model) ALERTS{alertname="StreamevalCritical", alertstate="firing"}

      # A warning that has gone out stays in the same way as a page. It also stays beneath one, even
      # if it has joined another incident by turning critical.
      - alert: StreamevalWarning
        expr: |
          streameval:firing
          unless on (job, instance, model, check) streameval:muted
          unless streameval:paged
          or streameval:firing and ignoring (alertname, alertstate, severity) ALERTS{alertname="StreamevalWarning", alertstate="firing"}
          or (
            group without (alertname, alertstate, severity) (ALERTS{alertname="StreamevalWarning", alertstate="firing", model!=""})
            and ignoring (instance, pod, incident) (
              streameval:firing
              or max_over_time(streameval:firing[1h]) and on (job, monitor, incident)
                (streameval:firing unless on (job, instance, model, check) streameval:muted)
            )
          )
        for: 15m
        labels: {severity: warning}
        annotations: *member

      # Nobody gets this one. It inhibits the reminders of a muted alert, and ends together with that
      # alert, since Alertmanager sends no recovery for one that is inhibited.
      - alert: StreamevalMuted
        expr: |
          group by (job, instance, model, check, muted) (
            label_replace(ALERTS{alertname=~"Streameval.+", alertstate="firing", severity!="none"}, "muted", "$1", "severity", "(.*)")
            and on (job, instance, model, check) streameval:muted
          )
        labels: {severity: none}
        annotations:
          summary: An alert is muted in streameval
          description: The monitor's page of alerts says why, and until when.

  # What the monitor does not judge itself.
  - name: streameval-models
    rules:
      - record: streameval:alert:last5m
        expr: |
          last_over_time(streameval_alert[5m])
          or (streameval:alert:last5m and on (job, instance) streameval:monitor:away)

      - record: streameval:alert_evaluable:last5m
        expr: last_over_time(streameval_alert_evaluable[5m])

      # A verdict that needs labels shows that the window has enough of them. An alert's series
      # lends its tags. A page says this already.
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
          unless on (job, monitor, model) (
            streameval:critical
            unless on (job, monitor, model) ALERTS{alertname="StreamevalScoresReversed", alertstate="firing"}
          )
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

      # A delayed window is rightly empty for months, so an empty one counts only if it has lost a
      # verdict. ALERTS remembers that for as long as it lasts.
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
      # The gauge may name a day months ago, so what is recent is its rise since yesterday. A model
      # seen then without the gauge counts as 0; one not seen at all has nothing to compare with.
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
      - alert: StreamevalNoEvents
        expr: |
          0 * last_over_time(streameval_store_writable[5m])
          unless on (job, instance) last_over_time(streameval_events_total[5m])
          or ignoring (alertname) streameval:held{alertname="StreamevalNoEvents"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No predictions are arriving
          description: The monitor has no model, since no event has ever come.
          runbook: >-
            {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
            {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
            /runbook#streamevalnoevents

      - record: streameval:events_rejected:increase1h
        expr: sum without (reason) (increase(streameval_events_rejected_total[1h]))

      # This also covers rows too broken to name a model. If every event is rejected there is no
      # model, and so no count of accepted ones to add.
      - alert: StreamevalManyRejections
        expr: |
          (streameval:events_rejected:increase1h >= 10) / (
            streameval:events_rejected:increase1h
              + sum without (model) (increase(streameval_events_total[1h]))
            or streameval:events_rejected:increase1h
          ) > 0.01
          unless on (job, instance) streameval:muted{check="rejections"}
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

  - name: streameval-sources
    rules:
      - alert: StreamevalSourceDown
        expr: |
          last_over_time(streameval_source_up[5m]) == 0
          or ignoring (alertname, check) streameval:held{alertname="StreamevalSourceDown"}
        for: 10m
        labels: {severity: warning, check: source_down}
        annotations:
          summary: Source {{ printf "%q" $labels.source }} cannot be read
          description: Its events are missing from the metrics until it can be read again.
          runbook: >-
            {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
            {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
            /runbook#source_down

      # A gap is most often found at start-up, before the first scrape, where increase() is blind.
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
      # How many monitors answer: in all, and for each model.
      - record: streameval:monitors:up
        expr: |
          count by (job) (up{job="streameval"} == 1)
          or count by (job, monitor, model) (group by (job, instance, monitor, model) (streameval_health{job="streameval", model!=""}))

      - record: streameval:monitors:last5m
        expr: max_over_time(streameval:monitors:up[5m])

      # For each model of a monitor, how many monitors had it before this one stopped answering.
      # One with no model counts them all. The least of half an hour leaves out a rollout's overlap.
      - record: streameval:monitor:peers
        expr: |
          (
            group by (job, instance, monitor, model) (streameval_health{job="streameval", model!=""})
            or on (job, instance) group by (job, instance) (up{job="streameval"} == 1)
          ) * on (job, monitor, model) group_left min_over_time(streameval:monitors:last5m[30m])
          or on (job, instance) (
            streameval:monitor:peers
            and on (job, instance) (last_over_time(up{job="streameval"}[5m]) or streameval:monitor:away)
          )

      # The scrape fails, or the target has vanished and nothing has taken its place. Its place is
      # taken once one of its models has as many monitors as before. While any other monitor
      # answers, it is given up after a day.
      - record: streameval:monitor:away
        expr: |
          group without () (
            up{job="streameval"} == 0
            or (last_over_time(up{job="streameval"}[5m]) or streameval:monitor:away)
              and on (job, instance) (streameval:monitor:peers unless on (job, instance) up)
              unless on (job, instance)
                streameval:monitor:peers <= on (job, monitor, model) group_left streameval:monitors:up
              unless on (job, instance) (
                streameval:monitor:away and on (job) streameval:monitors:up
                unless last_over_time(up{job="streameval"}[1d])
              )
          )

      # The other alerts of a monitor that does not answer. They stand while it is away. If it has a pair,
      # or comes back under another address, they stand until they have ended there. Their $value is 0.
      - record: streameval:held
        expr: |
          0 * group without (alertstate, severity) (
            ALERTS{job="streameval", alertstate="firing"}
            and on (job, instance) last_over_time(streameval:monitor:away[5m])
            unless on (job, instance, model) streameval:monitor:relieved
            or ALERTS{job="streameval", alertstate="firing"}
            and on (job, alertname, model, window, metric, side, segment, value, feature, class, check, source, receiver)
              (
                ALERTS{job="streameval"} and on (job, instance) (up{job="streameval"} or streameval:monitor:away)
                unless on (job, instance, model) streameval:monitor:relieved
              )
          )
          unless on (job, instance) up{job="streameval"} == 1

      - record: streameval:pair:answering
        expr: streameval_model_info and on (job, monitor, model) count by (job, monitor, model) (streameval_model_info) > 1

      # The two of a pair are scraped and evaluated a little apart. So they differ only if all of one's
      # values in two minutes lie above all of the other's, or if one lacks a model.
      - record: streameval:pair:differs
        expr: |
          group by (job, monitor, model) (
            max without (instance, pod) (min_over_time(streameval_window_events[2m]) and streameval_window_events)
            > 1.01 * min without (instance, pod) (max_over_time(streameval_window_events[2m]) and streameval_window_events) + 10
            or
            max without (instance, pod) (min_over_time(streameval_ks[2m]) and streameval_ks)
            > min without (instance, pod) (max_over_time(streameval_ks[2m]) and streameval_ks) + 0.01
            or streameval_model_info and on (job, instance) streameval:pair:answering unless streameval:pair:answering
          )

      # Each model on which a monitor agreed with another, until that other had been silent for a while.
      - record: streameval:pair:agreed
        expr: |
          (
            group by (job, instance, monitor, model) (streameval:pair:answering)
            or streameval:pair:agreed and on (job, instance) (last_over_time(up{job="streameval"}[5m]) or streameval:monitor:away)
            unless (
              streameval:pair:agreed and on (job, instance) up{job="streameval"} == 1
              and on (job, monitor, model) streameval:monitor:relieved
            )
          )
          unless on (job, monitor, model) streameval:pair:differs

      # A monitor that is away, while all its models are watched by another that it agreed with.
      - record: streameval:pair:broken
        expr: |
          streameval:monitor:away and on (job, instance) streameval:pair:agreed
          unless on (job, instance) (
            streameval:monitor:peers unless on (job, instance, model)
              (streameval:pair:agreed and on (job, monitor, model) streameval_model_info)
          )

      - alert: StreamevalPairBroken
        expr: |
          streameval:pair:broken
          or streameval:monitor:away and on (job, instance) ALERTS{alertname="StreamevalPairBroken", alertstate="firing"}
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: One monitor of a pair is down
          description: >-
            Prometheus cannot scrape {{ $labels.instance }}. The other still watches its models, and
            now has no stand-in.
          runbook: >-
            {{ with printf "streameval_model_info and on (job, monitor, model) streameval:pair:agreed{instance=%q}"
            $labels.instance | query }}{{ $at := first . | label "instance" -}}
            {{ with printf "streameval_info{instance=%q}" $at | query }}
            {{- first . | label "external_url" }}{{ else }}http://{{ $at }}{{ end }}{{ end -}}
            /runbook#streamevalpairbroken

      - alert: StreamevalPairDiffers
        expr: |
          streameval:pair:differs
          or group by (job, monitor, model) (ALERTS{alertname="StreamevalPairDiffers", alertstate="firing"})
          and on (job, monitor, model) (streameval:monitor:peers and on (job, instance) streameval:monitor:away)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Two monitors differ on model {{ printf "%q" $labels.model }}
          description: >-
            One lacks it, or their counts or KS are apart. If they are no pair, give
            their targets different values of the label monitor.
          runbook: >-
            {{ with printf "streameval_model_info{job=%q,monitor=%q,model=%q}"
            $labels.job $labels.monitor $labels.model | query | sortByLabel "instance" }}{{ $at := first . | label "instance" -}}
            {{ with printf "streameval_info{instance=%q}" $at | query }}
            {{- first . | label "external_url" }}{{ else }}http://{{ $at }}{{ end }}{{ end -}}
            /runbook#streamevalpairdiffers

      - alert: StreamevalDown
        expr: streameval:monitor:away unless streameval:pair:broken or on (job) absent(up{job="streameval"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The monitor is down, so no model is being watched
          description: >-
            Prometheus {{ with $labels.instance }}cannot scrape {{ . }}{{ else }}has no target in the
            job streameval{{ end }}. Read the error on its targets page, and the monitor's log.
            {{- if $labels.instance }}{{ if printf "up{job=%q,instance=%q}" $labels.job $labels.instance | query | not }}
            The target has vanished from that page.{{ end }}{{ end }}

      # Keep the five minutes above evaluate_every.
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

      # On a nearly full disk a small write succeeds now and then, which the range bridges.
      - alert: StreamevalStateNotWritable
        expr: |
          min_over_time(streameval_store_writable[3m]) == 0
          or ignoring (alertname, check) streameval:held{alertname="StreamevalStateNotWritable"}
        for: 5m
        labels: {severity: critical, check: state_not_writable}
        annotations:
          summary: The monitor cannot write its state
          description: Events get 503 until state_dir can be written again. Is the disk full?
          runbook: >-
            {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
            {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
            /runbook#state_not_writable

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

      - alert: StreamevalBackupOld
        expr: |
          last_over_time(streameval_backup_age_seconds[5m]) > 2 * last_over_time(streameval_backup_every_seconds[5m])
          or ignoring (alertname) streameval:held{alertname="StreamevalBackupOld"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The monitor's backups have stopped
          description: It has made none for {{ with $value }}{{ humanizeDuration . }}{{ else }}long{{ end }}. Its log says why.
          runbook: >-
            {{ with printf "last_over_time(streameval_info{instance=%q}[1d])" $labels.instance | query }}
            {{- first . | label "external_url" }}{{ else }}http://{{ $labels.instance }}{{ end -}}
            /runbook#streamevalbackupold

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

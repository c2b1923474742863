# The one copy of the alert rules. Prometheus loads it as it is; the chart fills in the job and the two base URLs.
# Tests: tests/operations/alerts.test.yaml. Runbooks: docs/runbooks.md.
groups:
  - name: tracegrade-quality
    rules:
      # Only the monitor's leader reports these, always with tracegrade_judge_queue_jobs. Each record drops the
      # leader's identity and keeps its own last value while no leader reports, so neither a handover nor an
      # outage resolves an alert and pages again.
      - record: monitor:tracegrade_drift_firing:held
        expr: |
          max without (instance, pod, role) (tracegrade_drift_firing{job="tracegrade"})
          or (monitor:tracegrade_drift_firing:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)
      - record: monitor:tracegrade_objective_firing:held
        expr: |
          max without (instance, pod, role) (tracegrade_objective_firing{job="tracegrade"})
          or (monitor:tracegrade_objective_firing:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)
      - record: monitor:tracegrade_missing_firing:held
        expr: |
          max without (instance, pod, role) (tracegrade_missing_firing{job="tracegrade"})
          or (monitor:tracegrade_missing_firing:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)
      - record: monitor:tracegrade_shift_firing:held
        expr: |
          max without (instance, pod, role) (tracegrade_shift_firing{job="tracegrade"})
          or (monitor:tracegrade_shift_firing:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)
      - record: monitor:tracegrade_judge_drift_firing:held
        expr: |
          max without (instance, pod, role) (tracegrade_judge_drift_firing{job="tracegrade"})
          or (monitor:tracegrade_judge_drift_firing:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)
      - record: monitor:tracegrade_new_topic_firing:held
        expr: |
          max without (instance, pod, role) (tracegrade_new_topic_firing{job="tracegrade"})
          or (monitor:tracegrade_new_topic_firing:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)
      - record: monitor:tracegrade_evidence_fresh:held
        expr: |
          max without (instance, pod, role) (tracegrade_evidence_fresh{job="tracegrade"})
          or (monitor:tracegrade_evidence_fresh:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)
      - record: monitor:tracegrade_budget_factor:held
        expr: |
          max without (instance, pod, role) (tracegrade_budget_factor{job="tracegrade"})
          or (monitor:tracegrade_budget_factor:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)
      - record: lane:tracegrade_lane_state:held
        expr: |
          max without (instance, pod, role) (tracegrade_lane_state{job="tracegrade"})
          or (lane:tracegrade_lane_state:held{job="tracegrade"} unless on (job) tracegrade_judge_queue_jobs)

      - alert: TracegradeDrift
        expr: monitor:tracegrade_drift_firing:held{job="tracegrade"} == 1
        labels:
          severity: '{{ or $labels.severity "critical" }}'
        annotations:
          summary: The pass rate has fallen below its baseline.
          description: >-
            {{ $labels.grader }} on {{ $labels.monitor }} passes less often than it used to. Read the failing
            traces, and look at what was released.
            {{- with printf "tracegrade_incident_cause_info{kind='drift',job=%q,monitor=%q,grader=%q}" $labels.job $labels.monitor $labels.grader | query }}
            Look at {{ . | first | label "cause" }}.{{ end }}
          traces_url: |-
            http://localhost:4318
            {{- with printf "tracegrade_incident_start_timestamp_seconds{kind='drift',job=%q,monitor=%q,grader=%q}" $labels.job $labels.monitor $labels.grader | query -}}
            /incidents/{{ . | first | label "incident" }}{{ else }}/monitors/{{ $labels.monitor }}{{ end }}
          runbook_url: docs/runbooks.md#tracegradedrift

      - alert: TracegradeObjectiveMissed
        expr: monitor:tracegrade_objective_firing:held{job="tracegrade"} == 1
        labels:
          severity: '{{ or $labels.severity "critical" }}'
        annotations:
          summary: The pass rate is below its objective.
          description: >-
            {{ $labels.grader }} on {{ $labels.monitor }} is below the monitor's objective by more than sampling
            explains.
            {{- with printf "tracegrade_incident_cause_info{kind='objective',job=%q,monitor=%q,grader=%q}" $labels.job $labels.monitor $labels.grader | query }}
            Look at {{ . | first | label "cause" }}.{{ end }}
          traces_url: |-
            http://localhost:4318
            {{- with printf "tracegrade_incident_start_timestamp_seconds{kind='objective',job=%q,monitor=%q,grader=%q}" $labels.job $labels.monitor $labels.grader | query -}}
            /incidents/{{ . | first | label "incident" }}{{ else }}/monitors/{{ $labels.monitor }}{{ end }}
          runbook_url: docs/runbooks.md#tracegradeobjectivemissed

      - alert: TracegradeVerdictsMissing
        expr: monitor:tracegrade_missing_firing:held{job="tracegrade"} == 1
        labels:
          severity: '{{ or $labels.severity "warning" }}'
          tracegrade_outage: effect
        annotations:
          summary: More verdicts than usual are unknown or errors.
          description: >-
            {{ $labels.grader }} on {{ $labels.monitor }} cannot grade part of its traffic, and failures may
            hide there.
            {{- with printf "tracegrade_incident_cause_info{kind='missing',job=%q,monitor=%q,grader=%q}" $labels.job $labels.monitor $labels.grader | query }}
            Look at {{ . | first | label "cause" }}.{{ end }}
          traces_url: |-
            http://localhost:4318
            {{- with printf "tracegrade_incident_start_timestamp_seconds{kind='missing',job=%q,monitor=%q,grader=%q}" $labels.job $labels.monitor $labels.grader | query -}}
            /incidents/{{ . | first | label "incident" }}{{ else }}/monitors/{{ $labels.monitor }}{{ end }}
          runbook_url: docs/runbooks.md#tracegradeverdictsmissing

      - alert: TracegradeShift
        expr: monitor:tracegrade_shift_firing:held{job="tracegrade"} == 1
        labels:
          severity: '{{ or $labels.severity "warning" }}'
        annotations:
          summary: Numbers, labels or tool use have moved.
          description: >-
            What {{ $labels.grader }} records on {{ $labels.monitor }}, or the tools that are called there, has
            left its usual range. The incident says what moved.
            {{- with printf "tracegrade_incident_cause_info{job=%q,incident=%q}" $labels.job $labels.incident | query }}
            Look at {{ . | first | label "cause" }}.{{ end }}
          traces_url: |-
            http://localhost:4318
            {{- with $labels.incident -}}
            /incidents/{{ . }}{{ else }}/monitors/{{ $labels.monitor }}{{ end }}
          runbook_url: docs/runbooks.md#tracegradeshift

      - alert: TracegradeNoFreshEvidence
        expr: monitor:tracegrade_evidence_fresh:held{job="tracegrade"} == 0
        for: 10m
        labels:
          severity: '{{ or $labels.severity "warning" }}'
          tracegrade_outage: effect
        annotations:
          summary: A grader has no fresh verdicts.
          description: >-
            {{ $labels.grader }} on {{ $labels.monitor }} has gone quiet, so its quality is unknown. Check that
            traces still arrive and still match.
          traces_url: http://localhost:4318/monitors/{{ $labels.monitor }}
          runbook_url: docs/runbooks.md#tracegradenofreshevidence

      # A monitor's own severity is for its pass rates: a new subject never pages.
      - alert: TracegradeNewTopic
        expr: monitor:tracegrade_new_topic_firing:held{job="tracegrade"} == 1
        labels:
          severity: warning
        annotations:
          summary: Users ask about something new.
          description: >-
            Requests to {{ $labels.monitor }} are about a subject that was not there before. Unless they carry user
            ids, tracegrade cannot tell how many people asked. Read the examples, and check that the application can
            handle it.
          traces_url: |-
            http://localhost:4318
            {{- with printf "tracegrade_incident_start_timestamp_seconds{kind='new_topic',job=%q,monitor=%q}" $labels.job $labels.monitor | query -}}
            /incidents/{{ . | first | label "incident" }}{{ else }}/monitors/{{ $labels.monitor }}/topics{{ end }}
          runbook_url: docs/runbooks.md#tracegradenewtopic

      - alert: TracegradeJudgeDrift
        expr: monitor:tracegrade_judge_drift_firing:held{job="tracegrade"} == 1
        labels:
          severity: '{{ or $labels.severity "warning" }}'
        annotations:
          summary: A judge has changed its mind about the same labelled traces.
          description: >-
            The judge behind {{ $labels.grader }} on {{ $labels.monitor }} has changed, so a move in its pass
            rate may not be the application's.
          traces_url: http://localhost:4318/monitors/{{ $labels.monitor }}
          runbook_url: docs/runbooks.md#tracegradejudgedrift

      # The alerts above already cover the live_quality lane.
      - alert: TracegradeLaneFailed
        expr: lane:tracegrade_lane_state:held{job="tracegrade", state="fail", lane!="live_quality"} == 1
        for: 1m
        labels:
          severity: '{{ or $labels.severity "warning" }}'
        annotations:
          summary: A lane has failed.
          description: >-
            The latest {{ $labels.lane }} evidence for {{ $labels.scope }} is a failure.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradelanefailed

      - alert: TracegradeLaneUnknown
        expr: lane:tracegrade_lane_state:held{job="tracegrade", state="unknown", lane!="live_quality"} == 1
        for: 15m
        labels:
          severity: '{{ or $labels.severity "warning" }}'
          tracegrade_outage: effect
        annotations:
          summary: An expected lane has no fresh evidence.
          description: >-
            {{ $labels.lane }} evidence for {{ $labels.scope }} is absent or too old.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradelaneunknown

      - alert: TracegradeBudgetPressure
        expr: monitor:tracegrade_budget_factor:held{job="tracegrade"} < 0.5
        for: 30m
        labels:
          severity: '{{ or $labels.severity "warning" }}'
        annotations:
          summary: The judge budget has more than halved sampling.
          description: >-
            {{ $labels.monitor }} is judged at {{ $value | humanizePercentage }} of its rate, so drops take
            longer to show.
          traces_url: http://localhost:4318/monitors/{{ $labels.monitor }}
          runbook_url: docs/runbooks.md#tracegradebudgetpressure

  - name: tracegrade-pipeline
    rules:
      - alert: TracegradeDown
        expr: max by (job, role) (up{job="tracegrade"}) == 0 or absent(up{job="tracegrade"})
        for: 5m
        labels:
          severity: critical
          tracegrade_outage: cause
        annotations:
          summary: tracegrade is down.
          description: >-
            No {{ or $labels.role "tracegrade" }} process answers Prometheus.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradedown

      - alert: TracegradeDatabaseDown
        expr: max by (job) (tracegrade_database_up{job="tracegrade"}) == 0
        for: 5m
        labels:
          severity: critical
          tracegrade_outage: cause
        annotations:
          summary: tracegrade cannot reach PostgreSQL.
          description: >-
            Grading is paused. Traces wait in Kafka; without Kafka, senders are refused.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradedatabasedown

      - alert: TracegradeNoLeader
        expr: |
          max by (job) (tracegrade_database_up{job="tracegrade"}) == 1
          unless on (job) tracegrade_judge_queue_jobs
        for: 5m
        labels:
          severity: critical
          tracegrade_outage: cause
        annotations:
          summary: No process reports quality metrics.
          description: >-
            The database is up but no monitor leads, so no quality alert can fire or resolve.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradenoleader

      - alert: TracegradeSourceTopicMissing
        expr: max by (job) (tracegrade_missing_topics{job="tracegrade"}) > 0
        for: 5m
        labels:
          severity: critical
          tracegrade_outage: cause
        annotations:
          summary: A source topic does not exist.
          description: >-
            A topic under kafka.topics or kafka.logs_topics is absent, or hidden by an ACL.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradesourcetopicmissing

      - alert: TracegradeConsumersFailing
        expr: |
          sum by (job) (rate(tracegrade_consumer_failures_total{job="tracegrade"}[2m])) > 0
          unless on (job) max by (job) (min_over_time(tracegrade_database_up{job="tracegrade"}[2m])) == 0
        for: 5m
        labels:
          severity: critical
          tracegrade_outage: cause
        annotations:
          summary: A consumer keeps failing and starting over.
          description: Nothing is lost, but its partitions are not being graded. Read its log.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradeconsumersfailing

      # An outage of the database has its own alert, and stops every loop.
      - alert: TracegradeStandstill
        expr: |
          max by (job, loop, cause) (max_over_time(tracegrade_standstill_seconds{job="tracegrade"}[1m])) > 180
          unless on (job) max by (job) (min_over_time(tracegrade_database_up{job="tracegrade"}[2m])) == 0
        labels:
          severity: critical
        annotations:
          summary: Part of tracegrade makes no progress.
          description: >-
            The loop {{ $labels.loop }} has stood still for {{ $value | humanizeDuration }}. Cause:
            {{ $labels.cause }}. The process's /readyz says more.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradestandstill

      - alert: TracegradeConfigsDiffer
        expr: max by (job) (tracegrade_configurations{job="tracegrade"}) > 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Processes on one database run different configurations.
          description: >-
            A rolling update has not finished in half an hour, or a second installation uses this database.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradeconfigsdiffer

      - alert: TracegradeLagging
        expr: max by (job) (max_over_time(tracegrade_clock_lag_seconds{job="tracegrade"}[1m])) > 120
        for: 5m
        labels:
          severity: warning
          tracegrade_outage: cause
        annotations:
          summary: Consumers are behind.
          description: >-
            Verdicts describe traffic from {{ $value | humanizeDuration }} ago.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradelagging

      - alert: TracegradeLateSpans
        expr: |
          sum by (job) (rate(tracegrade_late_spans_total{job="tracegrade"}[15m]))
          / (sum by (job) (rate(tracegrade_spans_total{job="tracegrade"}[15m])) > 0) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Many spans arrive after their trace has closed.
          description: >-
            {{ $value | humanizePercentage }} of spans are late, so graders see partial traces. Raise
            assembly.quiet.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradelatespans

      - alert: TracegradeTracesIncomplete
        expr: |
          sum by (job) (rate(tracegrade_traces_total{job="tracegrade", closed=~"unfinished|too_old|too_large|damaged|evicted"}[15m]))
          / sum by (job) (rate(tracegrade_traces_total{job="tracegrade"}[15m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Many traces are closed before they are complete.
          description: >-
            {{ $value | humanizePercentage }} of traces never ended or hit a limit, and get unknown
            verdicts.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradetracesincomplete

      - alert: TracegradeAuditGap
        # A gap stays for good, so this warns for six hours after it last changed.
        expr: |
          max by (job, partition) (last_over_time(tracegrade_audit_gap{job="tracegrade"}[10m])) != 0
          unless max by (job, partition) (last_over_time(tracegrade_audit_gap{job="tracegrade"}[10m]))
            == max by (job, partition) (last_over_time(tracegrade_audit_gap{job="tracegrade"}[1h] offset 6h))
        labels:
          severity: warning
        annotations:
          summary: Spans that were read are not accounted for.
          description: >-
            The audit of {{ $labels.partition }} is off by {{ $value }} spans or records. Above zero they were
            lost, and below it counted twice.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradeauditgap

      - alert: TracegradeDeadLetters
        expr: time() - max by (job) (max_over_time(tracegrade_last_dead_letter_timestamp_seconds{job="tracegrade"}[30m])) < 1800
        labels:
          severity: warning
        annotations:
          summary: Some input cannot be read.
          description: >-
            A record was dead-lettered in the last half hour. Its neighbours were graded.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradedeadletters

      - alert: TracegradeUnkeyedRecords
        expr: sum by (job) (increase(tracegrade_unkeyed_records_total{job="tracegrade"}[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A topic declared keyed has records without a key.
          description: >-
            Traces may be split across partitions and graded in part. Set kafka.keyed to false, or key the
            producer.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradeunkeyedrecords

      - alert: TracegradeVerdictEventsStuck
        expr: |
          (
            max by (job, sink) (tracegrade_verdict_events_pending{job="tracegrade"}) > 0
            unless sum by (job, sink) (increase(tracegrade_verdict_events_total{job="tracegrade", outcome="delivered"}[5m])) > 0
          )
          or sum by (job, sink) (increase(tracegrade_verdict_events_total{job="tracegrade", outcome!="delivered"}[30m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Verdict events are not getting through.
          description: Events for the {{ $labels.sink }} sink are waiting, refused or dropped. Grading is not affected.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradeverdicteventsstuck

      - alert: TracegradeConfigRefused
        expr: min by (job) (tracegrade_config_valid{job="tracegrade"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The configuration file was refused.
          description: >-
            The previous configuration is still in force, but a restarted process will not start.
          traces_url: http://localhost:4318/
          runbook_url: docs/runbooks.md#tracegradeconfigrefused

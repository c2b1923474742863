# promtool test rules tests/operations/alerts.test.yaml
# Each check lists everything that is firing, so one with no exp_samples asserts silence.
rule_files: [../../helm/tracegrade/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: drift pages the monitor's team with a link to the incident, then resolves
    interval: 1m
    input_series:
      - &up
        series: up{job="tracegrade", instance="a"}
        values: 1x90
      - &leader
        series: tracegrade_judge_queue_jobs{job="tracegrade", instance="a"}
        values: 0x90
      - series: tracegrade_drift_firing{job="tracegrade", instance="a", monitor="support", grader="polite", team="support"}
        values: 0 0 1 1 0
      - series: tracegrade_incident_start_timestamp_seconds{job="tracegrade", instance="a", monitor="support", grader="polite", kind="drift", incident="7"}
        values: _ _ 60 60 stale
      - series: tracegrade_incident_cause_info{job="tracegrade", instance="a", monitor="support", grader="polite", kind="drift", incident="7", cause="model=small"}
        values: _ _ 1 1 stale
    promql_expr_test:
      - expr: &firing count by (alertname, severity, team) (ALERTS{alertstate="firing"})
        eval_time: 1m
      - expr: *firing
        eval_time: 4m
    alert_rule_test:
      - alertname: TracegradeDrift
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: tracegrade, monitor: support, grader: polite, team: support, severity: critical}
            exp_annotations:
              summary: The pass rate has fallen below its baseline.
              description: polite on support passes less often than it used to. Read the failing traces, and look at what was released. Look at model=small.
              traces_url: http://localhost:4318/incidents/7
              runbook_url: docs/runbooks.md#tracegradedrift

  - name: a half hour without a leader, and a new leader, do not resolve an alert
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_judge_queue_jobs{job="tracegrade", instance="a"}
        values: 0 0 stale
      - series: tracegrade_drift_firing{job="tracegrade", instance="a", pod="a", monitor="support", grader="polite", team="support"}
        values: 1 1 stale
      - series: tracegrade_judge_queue_jobs{job="tracegrade", instance="b"}
        values: _x32 0x9
      - series: tracegrade_drift_firing{job="tracegrade", instance="b", pod="b", monitor="support", grader="polite", team="support"}
        values: _x32 1 1 0
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="TracegradeDrift"}[1h])
        eval_time: 33m
        exp_samples:
          - labels: '{alertname="TracegradeDrift", alertstate="firing", job="tracegrade", monitor="support", grader="polite", team="support", severity="critical"}'
            value: 34  # every minute so far
      - expr: *firing
        eval_time: 34m

  - name: a removed monitor's alert resolves, and a later outage does not revive it
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_judge_queue_jobs{job="tracegrade", instance="a"}
        values: 0 0 0 stale
      - series: tracegrade_drift_firing{job="tracegrade", instance="a", monitor="support", grader="polite", team="support"}
        values: 1 1 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="TracegradeDrift", severity="critical", team="support"}', value: 1}
      - expr: *firing
        eval_time: 2m
      - expr: *firing
        eval_time: 4m

  - name: a monitor's own severity wins, and without an incident the link is to the monitor
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_objective_firing{job="tracegrade", instance="a", monitor="support", grader="polite", team="support", severity="ticket"}
        values: 0 1
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
    alert_rule_test:
      - alertname: TracegradeObjectiveMissed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: tracegrade, monitor: support, grader: polite, team: support, severity: ticket}
            exp_annotations:
              summary: The pass rate is below its objective.
              description: polite on support is below the monitor's objective by more than sampling explains.
              traces_url: http://localhost:4318/monitors/support
              runbook_url: docs/runbooks.md#tracegradeobjectivemissed

  - name: missing verdicts warn
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_missing_firing{job="tracegrade", instance="a", monitor="support", grader="polite", team="support"}
        values: 0 1
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="TracegradeVerdictsMissing", severity="warning", team="support"}', value: 1}

  - name: a shift warns until it is over
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_shift_firing{job="tracegrade", instance="a", monitor="support", grader="latency", team="support"}
        values: 0 1 0
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="TracegradeShift", severity="warning", team="support"}', value: 1}
      - expr: *firing
        eval_time: 2m

  - name: a second shift is an alert of its own
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_shift_firing{job="tracegrade", instance="a", monitor="support", grader="latency", incident="one"}
        values: 1 1 stale
      - series: tracegrade_shift_firing{job="tracegrade", instance="a", monitor="support", grader="latency", incident="two"}
        values: _ 1 1
      - series: tracegrade_incident_cause_info{job="tracegrade", instance="a", incident="one", cause="model=small"}
        values: 1 1 stale
    alert_rule_test:
      - alertname: TracegradeShift
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: tracegrade, monitor: support, grader: latency, incident: one, severity: warning}
            exp_annotations:
              summary: Numbers, labels or tool use have moved.
              description: >-
                What latency records on support, or the tools that are called there, has left its usual range.
                The incident says what moved. Look at model=small.
              traces_url: http://localhost:4318/incidents/one
              runbook_url: docs/runbooks.md#tracegradeshift
          - exp_labels: {job: tracegrade, monitor: support, grader: latency, incident: two, severity: warning}
            exp_annotations:
              summary: Numbers, labels or tool use have moved.
              description: >-
                What latency records on support, or the tools that are called there, has left its usual range.
                The incident says what moved.
              traces_url: http://localhost:4318/incidents/two
              runbook_url: docs/runbooks.md#tracegradeshift
    promql_expr_test:
      - expr: count(ALERTS{alertname="TracegradeShift"})
        eval_time: 2m
        exp_samples: [{labels: '{}', value: 1}]

  - name: a new topic only warns, even on a monitor that pages
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_new_topic_firing{job="tracegrade", instance="a", monitor="support", team="support", severity="critical"}
        values: 0 1
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="TracegradeNewTopic", severity="warning", team="support"}', value: 1}

  - name: judge drift warns
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_judge_drift_firing{job="tracegrade", instance="a", monitor="support", grader="polite", team="support"}
        values: 0 1
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="TracegradeJudgeDrift", severity="warning", team="support"}', value: 1}

  - name: stale evidence waits longer than an outage takes to page
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_evidence_fresh{job="tracegrade", instance="a", monitor="support", grader="polite", team="support"}
        values: 1 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="TracegradeNoFreshEvidence", severity="warning", team="support"}', value: 1}

  - name: lanes warn when failed or long unknown, except live quality
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_lane_state{job="tracegrade", instance="a", lane="runtime", scope="bot", state="fail", team="support"}
        values: 1x20
      - series: tracegrade_lane_state{job="tracegrade", instance="a", lane="effect", scope="bot", state="unknown", team="support"}
        values: 1x20
      - series: tracegrade_lane_state{job="tracegrade", instance="a", lane="review", scope="bot", state="pass", team="support"}
        values: 1x20
      - series: tracegrade_lane_state{job="tracegrade", instance="a", lane="live_quality", scope="bot", state="fail", team="support"}
        values: 1x20
      - series: tracegrade_lane_state{job="tracegrade", instance="a", lane="live_quality", scope="bot", state="unknown", team="support"}
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
      - expr: *firing
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="TracegradeLaneFailed", severity="warning", team="support"}', value: 1}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TracegradeLaneFailed", severity="warning", team="support"}', value: 1}
          - {labels: '{alertname="TracegradeLaneUnknown", severity="warning", team="support"}', value: 1}

  - name: only lasting, heavy budget pressure warns
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_budget_factor{job="tracegrade", instance="a", monitor="support", team="support"}
        values: 0.6x9 0.2x40
    promql_expr_test:
      - expr: *firing
        eval_time: 39m
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="TracegradeBudgetPressure", severity="warning", team="support"}', value: 1}

  - name: one replica down is quiet, but a whole role pages
    interval: 1m
    input_series:
      - series: up{job="tracegrade", instance="a", role="api"}
        values: 1x30
      - series: up{job="tracegrade", instance="b", role="consumer"}
        values: 0x30
      - series: up{job="tracegrade", instance="c", role="consumer"}
        values: 1x9 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TracegradeDown", severity="critical"}', value: 1}

  - name: no target at all pages
    interval: 1m
    input_series:
      - series: up{job="tracegrade", instance="a"}
        values: 1 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TracegradeDown", severity="critical"}', value: 1}

  - name: a database outage pages once, not also for the leader and the consumers
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_database_up{job="tracegrade", instance="a"}
        values: 1 0x9
      - series: tracegrade_consumer_failures_total{job="tracegrade", instance="a"}
        values: 0+30x9
      - series: tracegrade_judge_queue_jobs{job="tracegrade", instance="a"}
        values: 0 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TracegradeDatabaseDown", severity="critical"}', value: 1}

  - name: no leader pages
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_database_up{job="tracegrade", instance="a"}
        values: 1x9
      - series: tracegrade_judge_queue_jobs{job="tracegrade", instance="a"}
        values: 0 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TracegradeNoLeader", severity="critical"}', value: 1}

  - name: a missing source topic pages
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_missing_topics{job="tracegrade", instance="a"}
        values: 0 1x9
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TracegradeSourceTopicMissing", severity="critical"}', value: 1}

  - name: a consumer that keeps failing pages, but one failure does not
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_consumer_failures_total{job="tracegrade", instance="a"}
        values: 0 1x8 2+30x9
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TracegradeConsumersFailing", severity="critical"}', value: 1}

  - name: lag warns
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_clock_lag_seconds{job="tracegrade", instance="a"}
        values: 0+60x20
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TracegradeLagging", severity="warning"}', value: 1}

  - name: late spans warn above one in twenty
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_spans_total{job="tracegrade", instance="a"}
        values: 0+100x60
      - series: tracegrade_late_spans_total{job="tracegrade", instance="a"}
        values: 0+4x19 96+20x40
    promql_expr_test:
      - expr: *firing
        eval_time: 34m
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="TracegradeLateSpans", severity="warning"}', value: 1}

  - name: evicted traces warn, rootless ones do not
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_traces_total{job="tracegrade", instance="a", closed="rootless"}
        values: 0+100x60
      - series: tracegrade_traces_total{job="tracegrade", instance="a", closed="evicted"}
        values: 0x19 100+100x40
    promql_expr_test:
      - expr: *firing
        eval_time: 34m
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="TracegradeTracesIncomplete", severity="warning"}', value: 1}

  - name: a gap in the audit warns for six hours, and again when it grows
    interval: 1m
    input_series:
      - series: up{job="tracegrade", instance="a"}
        values: 1x420
      - series: tracegrade_judge_queue_jobs{job="tracegrade", instance="a"}
        values: 0x420
      - series: tracegrade_audit_gap{job="tracegrade", instance="a", partition="spans:0"}
        values: 0x9 3x399 5x10
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
      - expr: *firing
        eval_time: 10m
        exp_samples: &gap
          - {labels: '{alertname="TracegradeAuditGap", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 369m
        exp_samples: *gap
      - expr: *firing
        eval_time: 371m
      - expr: *firing
        eval_time: 411m
        exp_samples: *gap

  - name: a dead letter warns for half an hour
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_last_dead_letter_timestamp_seconds{job="tracegrade", instance="a"}
        values: _ _ 120x60
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="TracegradeDeadLetters", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 32m

  - name: an unkeyed record warns
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_unkeyed_records_total{job="tracegrade", instance="a"}
        values: 0 0 1x9
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="TracegradeUnkeyedRecords", severity="warning"}', value: 1}

  - name: verdict events warn when stuck or refused, but not while a backlog moves
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_verdict_events_pending{job="tracegrade", instance="a", sink="kafka"}
        values: 9x40
      - series: tracegrade_verdict_events_total{job="tracegrade", instance="a", sink="kafka", outcome="delivered"}
        values: 0+5x10 50x30
      - series: tracegrade_verdict_events_total{job="tracegrade", instance="a", sink="otlp", outcome="refused"}
        values: 0x19 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 23m
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TracegradeVerdictEventsStuck", severity="warning"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TracegradeVerdictEventsStuck", severity="warning"}', value: 2}

  - name: a loop that stands still pages with its cause, unless the database is down
    interval: 1m
    input_series:
      - *up
      - *leader
      - series: tracegrade_standstill_seconds{job="tracegrade", instance="a", loop="harvest", cause="hung"}
        values: 60+60x9
      - series: tracegrade_database_up{job="tracegrade", instance="a"}
        values: 1x5 0x3
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
      - expr: *firing
        eval_time: 7m
    alert_rule_test:
      - alertname: TracegradeStandstill
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: tracegrade, loop: harvest, cause: hung, severity: critical}
            exp_annotations:
              summary: Part of tracegrade makes no progress.
              description: "The loop harvest has stood still for 4m 0s. Cause: hung. The process's /readyz says more."
              traces_url: http://localhost:4318/
              runbook_url: docs/runbooks.md#tracegradestandstill

  - name: configurations may differ for a rolling update, but not for good
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_configurations{job="tracegrade", instance="a"}
        values: 1 2x40
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - {labels: '{alertname="TracegradeConfigsDiffer", severity="warning"}', value: 1}

  - name: a refused configuration warns
    interval: 1m
    input_series:
      - *up
      - series: tracegrade_config_valid{job="tracegrade", instance="a"}
        values: 1 0x9
      - series: tracegrade_config_valid{job="tracegrade", instance="b"}
        values: 1x9
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TracegradeConfigRefused", severity="warning"}', value: 1}

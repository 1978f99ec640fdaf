# For `promtool test rules`. Nothing fires on a healthy stream, and each alert on its own fault.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a worker that keeps up, and a standby
    interval: 1m
    input_series:
      - {series: 'deftstream_phase{job="a", instance="1", phase="scoring"}', values: 1x90}
      - {series: 'deftstream_phase{job="a", instance="1", phase="collecting"}', values: 0x90}
      - {series: 'deftstream_phase{job="a", instance="2", phase="scoring"}', values: 0x90}
      - {series: 'deftstream_ready{job="a", instance="1"}', values: 0 0 1x88}
      - {series: 'deftstream_last_commit_seconds{job="a", instance="1", shard="0"}', values: 0+60x90}
      - {series: 'process_start_time_seconds{job="a", instance="1"}', values: 5x40 2400x50}
      - {series: 'process_start_time_seconds{job="another program", instance="9"}', values: 0+60x90}
      # A backlog that shrinks.
      - {series: 'deftstream_lag_records{job="a", instance="1", topic="t", partition="0"}', values: 900000-5000x90}
      - {series: 'deftstream_recoveries_total{job="a", instance="1"}', values: 1x90}
      - {series: 'deftstream_rejected_total{job="a", instance="1", reason="late"}', values: 7x90}
      - {series: 'deftstream_gaps_total{job="a", instance="1"}', values: 0x90}
      - {series: 'deftstream_edges_total{job="a", instance="1"}', values: 0+1000x90}
      - {series: 'deftstream_late_total{job="a", instance="1"}', values: 0+1x90}
      - {series: 'deftstream_scores_total{job="a", instance="1"}', values: 0+1000x90}
      - {series: 'deftstream_alerts_total{job="a", instance="1"}', values: 0+20x90}
      # One server of two is being replaced.
      - {series: 'deftstream_serve_ready{job="a", instance="4"}', values: 1x90}
      - {series: 'deftstream_serve_ready{job="a", instance="5"}', values: 1x40 0x10 1x40}
      - {series: 'deftstream_serve_stale{job="a", instance="5"}', values: 0x40 1x3 0x47}
      - {series: 'deftstream_serve_model_behind{job="a", instance="5"}', values: 0x40 1 0x49}
      - {series: 'deftstream_serve_rules_broken{job="a", instance="4"}', values: 0x40 1 0x49}
      - {series: 'deftstream_serve_requests_total{job="a", instance="4", status="200"}', values: 0+1000x90}
      - {series: 'deftstream_serve_requests_total{job="a", instance="4", status="422"}', values: 0+100x90}
      - {series: 'deftstream_serve_requests_total{job="a", instance="4", status="503"}', values: 0+1x90}
      - {series: 'deftstream_serve_seconds_bucket{job="a", instance="4", le="0.01"}', values: 0+995x90}
      - {series: 'deftstream_serve_seconds_bucket{job="a", instance="4", le="1.0"}', values: 0+1000x90}
      - {series: 'deftstream_serve_seconds_bucket{job="a", instance="4", le="+Inf"}', values: 0+1000x90}
      # An idle stream makes no commits.
      - {series: 'deftstream_last_commit_seconds{job="b", instance="3", shard="0"}', values: 0x90}
      - {series: 'deftstream_lag_records{job="b", instance="3", topic="t", partition="0"}', values: 0x90}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[90m])
        eval_time: 90m
        exp_samples: []

  - name: only a standby is left
    interval: 1m
    input_series:
      - {series: 'deftstream_phase{job="a", instance="2", phase="scoring"}', values: 0x10}
      - {series: 'deftstream_phase{job="a", instance="2", phase="standby"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="DeftstreamNoWorker"}', value: 1}

  - name: everything else is wrong
    interval: 1m
    input_series:
      - {series: 'deftstream_phase{job="a", instance="1", phase="collecting"}', values: 1x90}
      - {series: 'deftstream_ready{job="a", instance="1"}', values: 0x90}
      - {series: 'process_start_time_seconds{job="a", instance="1"}', values: 0+60x90}
      - {series: 'deftstream_last_commit_seconds{job="a", instance="1", shard="0"}', values: 0x90}
      - {series: 'deftstream_lag_records{job="a", instance="1", topic="t", partition="0"}', values: 0+9000x90}
      - {series: 'deftstream_recoveries_total{job="a", instance="1"}', values: 0+1x90}
      - {series: 'deftstream_rejected_total{job="a", instance="1", reason="late"}', values: 0x85 1x5}
      - {series: 'deftstream_gaps_total{job="a", instance="1"}', values: 0x60 1x30}
      - {series: 'deftstream_edges_total{job="a", instance="1"}', values: 0+1000x90}
      - {series: 'deftstream_late_total{job="a", instance="1"}', values: 0+50x90}
      - {series: 'deftstream_scores_total{job="a", instance="1"}', values: 0+1000x90}
      - {series: 'deftstream_alerts_total{job="a", instance="1"}', values: 0+500x90}
      - {series: 'deftstream_serve_ready{job="a", instance="4"}', values: 1x40 stale}
      - {series: 'deftstream_serve_stale{job="a", instance="5"}', values: 1x90}
      - {series: 'deftstream_serve_model_behind{job="a", instance="5"}', values: 1x90}
      - {series: 'deftstream_field_missing{job="a", instance="1", field="amount"}', values: 1x90}
      - {series: 'deftstream_serve_rules_broken{job="a", instance="5"}', values: 1x90}
      - {series: 'deftstream_serve_requests_total{job="a", instance="5", status="200"}', values: 0+1000x90}
      - {series: 'deftstream_serve_requests_total{job="a", instance="5", status="503"}', values: 0+50x90}
      - {series: 'deftstream_serve_seconds_bucket{job="a", instance="5", le="0.01"}', values: 0+900x90}
      - {series: 'deftstream_serve_seconds_bucket{job="a", instance="5", le="1.0"}', values: 0+1000x90}
      - {series: 'deftstream_serve_seconds_bucket{job="a", instance="5", le="+Inf"}', values: 0+1000x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="DeftstreamWorkerNotReady"}', value: 1}
          - {labels: '{alertname="DeftstreamWorkerRestarting"}', value: 1}
          - {labels: '{alertname="DeftstreamNotCommitting"}', value: 1}
          - {labels: '{alertname="DeftstreamRecoveringOften"}', value: 1}
          - {labels: '{alertname="DeftstreamFallingBehind"}', value: 1}
          - {labels: '{alertname="DeftstreamNoChampion"}', value: 1}
          - {labels: '{alertname="DeftstreamRejectingRecords"}', value: 1}
          - {labels: '{alertname="DeftstreamInputMissing"}', value: 1}
          - {labels: '{alertname="DeftstreamManyLateEdges"}', value: 1}
          - {labels: '{alertname="DeftstreamAlertFlood"}', value: 1}
          - {labels: '{alertname="DeftstreamNoServer"}', value: 1}
          - {labels: '{alertname="DeftstreamDecisionsFailing"}', value: 1}
          - {labels: '{alertname="DeftstreamDecisionsSlow"}', value: 1}
          - {labels: '{alertname="DeftstreamDecisionsStale"}', value: 1}
          - {labels: '{alertname="DeftstreamServerModelBehind"}', value: 1}
          - {labels: '{alertname="DeftstreamFieldMissing"}', value: 1}
          - {labels: '{alertname="DeftstreamRulesBroken"}', value: 1}

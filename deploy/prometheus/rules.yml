# Give each stream a job of its own. With several, copy the first rule for each, with its job.
groups:
  - name: deftstream
    rules:
      - alert: DeftstreamNoWorker
        expr: absent(deftstream_phase{phase=~"scoring|collecting"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is reading the stream.
          description: Run `deftstream status`, and read the workers' logs.

      - alert: DeftstreamWorkerNotReady
        expr: deftstream_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not been ready for 10 minutes."
          description: Its /readyz says why. Most often it cannot reach Kafka or the archive.

      # One that falls over every few minutes keeps the other rules from ever firing.
      - alert: DeftstreamWorkerRestarting
        expr: |
          changes(process_start_time_seconds[30m]) > 2
          and on (job, instance) last_over_time(deftstream_ready[30m])
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in half an hour."
          description: Read the end of its last log. If that has no error, it may lack memory.

      - alert: DeftstreamNotCommitting
        expr: |
          time() - deftstream_last_commit_seconds > 600
          and on (job, instance) sum by (job, instance) (max_over_time(deftstream_lag_records[3m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Shard {{ $labels.shard }} has unread input, and has stopped committing.
          description: Read the worker's log. The archive may be full, or a partition may hold the others up.

      - alert: DeftstreamRecoveringOften
        expr: increase(deftstream_recoveries_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps going back to its last commit."
          description: Its log has the cause. Nothing is lost, but scores are delayed.

      - alert: DeftstreamFallingBehind
        expr: |
          deftstream:lag_records > 100000
          and deftstream:lag_records > deftstream:lag_records offset 10m
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} records of {{ $labels.topic }} are unread, and more keep coming."
          description: See which stage takes the time, and give the worker more CPU, or shard the stream.

      - alert: DeftstreamNoChampion
        expr: deftstream_phase{phase="collecting"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Windows are being archived, but nothing is scored.
          description: Make a first model with `deftstream train --promote`.

      - alert: DeftstreamRejectingRecords
        expr: sum by (job, reason) (increase(deftstream_rejected_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Records are being rejected as {{ $labels.reason }}.
          description: See them with `deftstream tail rejected`.

      - alert: DeftstreamInputMissing
        expr: sum by (job) (increase(deftstream_gaps_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The stream has gone on without some of its input.
          description: See what with `deftstream query "FROM gaps"`.

      - alert: DeftstreamManyLateEdges
        expr: |
          sum by (job) (increase(deftstream_late_total[1h]))
          / sum by (job) (increase(deftstream_edges_total[1h])) > 0.01
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the edges came after their windows had closed."
          description: Raise `window.grace`, or `window.idle_timeout`.

      - alert: DeftstreamAlertFlood
        expr: |
          sum by (job) (increase(deftstream_alerts_total[1h]))
          / sum by (job) (increase(deftstream_scores_total[1h])) > 0.2
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the scores are alerts."
          description: If a new champion began it, run `deftstream models rollback`.

      # It holds for a day after the last server was seen, so it spares a stream that has none.
      - alert: DeftstreamNoServer
        expr: |
          max by (job) (max_over_time(deftstream_serve_ready[1d])) == 1
          unless max by (job) (deftstream_serve_ready) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server is ready to decide on payments.
          description: A server's /readyz and its log say why.

      - alert: DeftstreamDecisionsFailing
        expr: |
          sum by (job) (rate(deftstream_serve_requests_total{status=~"5.."}[5m]))
          / sum by (job) (rate(deftstream_serve_requests_total[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests get no decision."
          description: If the log has no error, the servers are overloaded. Add a replica.

      - alert: DeftstreamDecisionsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(deftstream_serve_seconds_bucket[5m])))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes {{ $value | humanizeDuration }} for one decision in 100."
          description: Give it a core of its own, or add a replica.

      - alert: DeftstreamDecisionsStale
        expr: deftstream_serve_stale == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} decides without the latest payments, labels or model."
          description: Its log says whether Kafka or MLflow is away. Its disk fills while Kafka is.

      - alert: DeftstreamServerModelBehind
        expr: deftstream_serve_model_behind == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot decide with the champion."
          description: Its /readyz says why, and whether it goes on with an earlier model.

      - alert: DeftstreamFieldMissing
        expr: deftstream_field_missing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Edges are being scored without {{ $labels.field }}."
          description: It may have been renamed upstream. `deftstream sample` shows what arrives.

      - alert: DeftstreamRulesBroken
        expr: deftstream_serve_rules_broken == 1 or deftstream_rules_broken == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The file of rules or a list is broken or cut short, so the last good rules are in force.
          description: Run `deftstream rules check`.

      # Under sharding, every worker reads all of `labels` and `nodes`.
      - record: deftstream:lag_records
        expr: sum by (job, topic) (max by (job, topic, partition) (deftstream_lag_records))

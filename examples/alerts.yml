# Alert rules for Prometheus, on the figures of `lookback daemon --metrics`.
# See docs/reference/metrics.md.
groups:
  - name: lookback
    rules:
      - alert: LookbackCaughtStall
        expr: increase(lookback_triggers_total[10m]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} saved a snapshot of the kind {{ $labels.kind }}"
          description: "Run `lookback list` there, and `lookback explain` on the snapshot."

      - alert: LookbackThreadsWaitForCPU
        expr: >-
          histogram_quantile(0.99, rate(lookback_latency_seconds_bucket{kind="runq"}[5m])) > 0.02
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "On {{ $labels.instance }}, one wait for a CPU in 100 takes over 20 ms"
          description: "`lookback top --kind runq` shows who waits."

      # A recorder that was killed leaves its last figures, which then grow old.
      - alert: LookbackNotRecording
        expr: lookback_up == 0 or time() - lookback_updated_timestamp_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "lookback is not running on {{ $labels.instance }}"

      # It has never run there, or writes where node_exporter does not read.
      - alert: LookbackUnseen
        expr: up{job="node"} == 1 unless on(instance) lookback_up
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has no figures of lookback"

      - alert: LookbackCannotSave
        expr: increase(lookback_snapshots_failed_total[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A snapshot could not be written on {{ $labels.instance }}"
          description: "`lookback status` gives the cause. Is the disk full?"

      - alert: LookbackHookFails
        expr: increase(lookback_hooks_failed_total[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The hook has failed on {{ $labels.instance }}"

      - alert: LookbackLosesEvents
        expr: rate(lookback_events_lost_total[10m]) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Events of the source {{ $labels.source }} are lost on {{ $labels.instance }}"

      - alert: LookbackHistoryShort
        expr: lookback_history_seconds < 2 and lookback_uptime_seconds > 60
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} holds under 2 s of history; raise `memory`"

      - alert: LookbackConfigNotInForce
        expr: lookback_config_reload_successful == 0 or lookback_config_restart_needed == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The configuration of {{ $labels.instance }} is not all in force"
          description: "`lookback status` says why."

      - alert: LookbackCostly
        expr: rate(lookback_cpu_seconds_total[15m]) > 0.1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "lookback takes over a tenth of a CPU on {{ $labels.instance }}"

# Prometheus alert rules. Each takes one job to be one fleet.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: max by (job) (up) == 0 and on (job) max_over_time(weir_build_info[1d])
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No instance of {{ $labels.job }} answers. Gateways follow their fail mode.

      - alert: WeirStoreDegraded
        expr: sum by (job) (weir_store_degraded) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} instances of {{ $labels.job }} cannot use the store, and limit from local shares."

      - alert: WeirRegionDown
        expr: min by (job, region) (weir_region_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Instances of {{ $labels.job }} cannot reach the region {{ $labels.region }}.

      - alert: WeirRegionLagging
        expr: max by (job, region) (weir_region_lag_seconds and weir_region_up == 1) > 60
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Edits made in the region {{ $labels.region }} of {{ $labels.job }} are over a minute late elsewhere.

      - alert: WeirRegionsDiffer
        expr: sum by (job) (weir_regions_differ) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} instances of {{ $labels.job }} list other regions than the fleet has."

      - alert: WeirStoreSlow
        expr: histogram_quantile(0.5, sum by (job, le) (rate(weir_store_call_duration_seconds_bucket[5m]))) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Half of the calls from {{ $labels.job }} to its store take over 50 ms.

      - alert: WeirStoreThrottled
        expr: sum by (job) (rate(weir_store_errors_total{kind="throttled"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The store of {{ $labels.job }} is out of request units.

      # These two counters appear with their first event, which increase() alone would miss.
      - alert: WeirStoreFull
        expr: |
          sum by (job, rule) ((weir_store_full_total unless weir_store_full_total offset 10m) or increase(weir_store_full_total[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: The store of {{ $labels.job }} has no room for new keys of the rule {{ $labels.rule }}.

      - alert: WeirCallsDenied
        expr: |
          sum by (job, reason) ((weir_denied_total unless weir_denied_total offset 10m) or increase(weir_denied_total[10m])) >= 10
        labels: { severity: critical }
        annotations:
          summary: Calls to {{ $labels.job }} are denied access ({{ $labels.reason }}). A gateway that is denied gets no decision.

      - alert: WeirRefusingForTheStore
        expr: |
          sum by (job) (rate(weir_refusals_total{reason=~"busy|store_unavailable"}[5m]))
            / sum by (job) (rate(weir_requests_total[5m])) > 0.01
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of the checks of {{ $labels.job }} are refused for want of the store, not for their rate.

      # The second condition passes a rule that is too new to have a past.
      - alert: WeirRefusalsSurge
        expr: |
          sum by (job, rule) (rate(weir_decisions_total{outcome="refused"}[2m])) * 60 > 1000
            unless sum by (job, rule) (rate(weir_decisions_total{outcome="refused"}[2m]))
              < 3 * sum by (job, rule) (rate(weir_decisions_total{outcome="refused"}[1h] offset 10m))
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The rule {{ $labels.rule }} of {{ $labels.job }} refuses over 1,000 requests a minute, and three times its usual.

      - alert: WeirRulesDiffer
        expr: max by (job) (weir_rules_checksum) > min by (job) (weir_rules_checksum)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The instances of {{ $labels.job }} enforce different rules.

      - alert: WeirRulesRefused
        expr: max by (job) (weir_rules_refused) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: The latest rules of {{ $labels.job }} are invalid, and the last good ones stay in force.

      # One that was renewed in the last two days is short-lived, and alerts only in its last hour.
      - alert: WeirCertificateExpires
        expr: |
          min by (job, file) (
            (weir_tls_expiry_timestamp_seconds - time() < 7 * 86400 unless changes(weir_tls_expiry_timestamp_seconds[2d]) > 0)
              or weir_tls_expiry_timestamp_seconds - time() < 3600)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The --{{ $labels.file }} of {{ $labels.job }} expires within a week, or has expired. Gateways then get no decisions.

      - alert: WeirTLSFilesRefused
        expr: max by (job) (weir_tls_files_refused) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The TLS files of {{ $labels.job }} cannot be used. The last good ones stay, but a restart would fail.

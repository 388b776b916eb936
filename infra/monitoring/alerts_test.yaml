# promtool test rules infra/monitoring/alerts_test.yaml
# Each test has a fleet that should alert and one that should not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: down
    interval: 1m
    input_series:
      - { series: 'up{job="sick", instance="a"}', values: 1 1 0x10 }
      - { series: 'weir_build_info{job="sick", instance="a"}', values: 1 1 stale }
      - { series: 'up{job="well", instance="a"}', values: 1 1 0x10 }
      - { series: 'up{job="well", instance="b"}', values: 1x12 }
      - { series: 'weir_build_info{job="well", instance="b"}', values: 1x12 }
      - { series: 'up{job="not-weir", instance="a"}', values: 0x12 }
    alert_rule_test:
      - { eval_time: 1m, alertname: WeirDown }
      - eval_time: 10m
        alertname: WeirDown
        exp_alerts:
          - exp_labels: { job: sick, severity: critical }
            exp_annotations: { summary: No instance of sick answers. Gateways follow their fail mode. }

  - name: degraded
    interval: 1m
    input_series:
      - { series: 'weir_store_degraded{job="sick", instance="a"}', values: 0 1 1 1 0 }
      - { series: 'weir_store_degraded{job="sick", instance="b"}', values: 0 1 1 1 0 }
      - { series: 'weir_store_degraded{job="well", instance="a"}', values: 0 0 1 0 0 }
    alert_rule_test:
      - eval_time: 2m
        alertname: WeirStoreDegraded
        exp_alerts:
          - exp_labels: { job: sick, severity: critical }
            exp_annotations: { summary: "2 instances of sick cannot use the store, and limit from local shares." }
      - { eval_time: 4m, alertname: WeirStoreDegraded }

  - name: slow
    interval: 1m
    input_series:
      - { series: 'weir_store_call_duration_seconds_bucket{job="sick", le="0.05"}', values: 0+40x12 }
      - { series: 'weir_store_call_duration_seconds_bucket{job="sick", le="0.1"}', values: 0+100x12 }
      - { series: 'weir_store_call_duration_seconds_bucket{job="sick", le="+Inf"}', values: 0+100x12 }
      - { series: 'weir_store_call_duration_seconds_bucket{job="well", le="0.05"}', values: 0+60x12 }
      - { series: 'weir_store_call_duration_seconds_bucket{job="well", le="0.1"}', values: 0+100x12 }
      - { series: 'weir_store_call_duration_seconds_bucket{job="well", le="+Inf"}', values: 0+100x12 }
    alert_rule_test:
      - eval_time: 10m
        alertname: WeirStoreSlow
        exp_alerts:
          - exp_labels: { job: sick, severity: warning }
            exp_annotations: { summary: Half of the calls from sick to its store take over 50 ms. }

  - name: throttled
    interval: 1m
    input_series:
      - { series: 'weir_store_errors_total{job="sick", kind="throttled"}', values: 0+5x12 }
      - { series: 'weir_store_errors_total{job="well", kind="throttled"}', values: 0x6 9x6 }
      - { series: 'weir_store_errors_total{job="well", kind="busy"}', values: 0+5x12 }
    alert_rule_test:
      - eval_time: 10m
        alertname: WeirStoreThrottled
        exp_alerts:
          - exp_labels: { job: sick, severity: warning }
            exp_annotations: { summary: The store of sick is out of request units. }

  - name: refusing for the store
    interval: 1m
    input_series:
      - { series: 'weir_requests_total{job="sick", outcome="allowed"}', values: 0+980x12 }
      - { series: 'weir_requests_total{job="sick", outcome="refused"}', values: 0+20x12 }
      - { series: 'weir_refusals_total{job="sick", reason="busy"}', values: 0+20x12 }
      - { series: 'weir_requests_total{job="well", outcome="refused"}', values: 0+1000x12 }
      - { series: 'weir_refusals_total{job="well", reason="rate_limited"}', values: 0+995x12 }
      - { series: 'weir_refusals_total{job="well", reason="busy"}', values: 0+5x12 }
    alert_rule_test:
      - eval_time: 10m
        alertname: WeirRefusingForTheStore
        exp_alerts:
          - exp_labels: { job: sick, severity: critical }
            exp_annotations: { summary: "Over 1% of the checks of sick are refused for want of the store, not for their rate." }

  - name: surge
    interval: 1m
    input_series:
      - { series: 'weir_decisions_total{job="weir", rule="surging", outcome="refused"}', values: 0+100x80 13000+5000x10 }
      - { series: 'weir_decisions_total{job="weir", rule="new", outcome="refused"}', values: _x80 0+5000x10 }
      - { series: 'weir_decisions_total{job="weir", rule="always-busy", outcome="refused"}', values: 0+5000x91 }
      - { series: 'weir_decisions_total{job="weir", rule="small", outcome="refused"}', values: 0x80 500+500x10 }
      - { series: 'weir_decisions_total{job="weir", rule="small", outcome="allowed"}', values: 0x80 5000+5000x10 }
    alert_rule_test:
      - { eval_time: 79m, alertname: WeirRefusalsSurge }
      - eval_time: 86m
        alertname: WeirRefusalsSurge
        exp_alerts:
          - exp_labels: { job: weir, rule: surging, severity: warning }
            exp_annotations: { summary: "The rule surging of weir refuses over 1,000 requests a minute, and three times its usual." }
          - exp_labels: { job: weir, rule: new, severity: warning }
            exp_annotations: { summary: "The rule new of weir refuses over 1,000 requests a minute, and three times its usual." }

  - name: rules differ
    interval: 1m
    input_series:
      - { series: 'weir_rules_checksum{job="sick", instance="a"}', values: 3 4x10 }
      - { series: 'weir_rules_checksum{job="sick", instance="b"}', values: 3x11 }
      - { series: 'weir_rules_checksum{job="well", instance="a"}', values: 3x8 4x2 }
      - { series: 'weir_rules_checksum{job="well", instance="b"}', values: 3x10 4 }
    alert_rule_test:
      - eval_time: 10m
        alertname: WeirRulesDiffer
        exp_alerts:
          - exp_labels: { job: sick, severity: warning }
            exp_annotations: { summary: The instances of sick enforce different rules. }

  - name: rules refused
    interval: 1m
    input_series:
      - { series: 'weir_rules_refused{job="sick", instance="a"}', values: 0 1 1 }
      - { series: 'weir_rules_refused{job="well", instance="a"}', values: 1 1 0 }
    alert_rule_test:
      - eval_time: 2m
        alertname: WeirRulesRefused
        exp_alerts:
          - exp_labels: { job: sick, severity: warning }
            exp_annotations: { summary: "The latest rules of sick are invalid, and the last good ones stay in force." }

  - name: full
    interval: 1m
    input_series:
      - { series: 'weir_store_full_total{job="sick", rule="logins"}', values: _x19 500x20 }
      - { series: 'weir_store_full_total{job="well", rule="logins"}', values: 7x40 }
    alert_rule_test:
      - eval_time: 22m
        alertname: WeirStoreFull
        exp_alerts:
          - exp_labels: { job: sick, rule: logins, severity: critical }
            exp_annotations: { summary: The store of sick has no room for new keys of the rule logins. }
      - { eval_time: 35m, alertname: WeirStoreFull }

  - name: denied
    interval: 1m
    input_series:
      - { series: 'weir_denied_total{job="burst", reason="wrong_key"}', values: _x19 100x20 }
      - { series: 'weir_denied_total{job="steady", reason="missing"}', values: 0+2x40 }
      - { series: 'weir_denied_total{job="well", reason="wrong_key"}', values: _x19 3x20 }
    alert_rule_test:
      - eval_time: 22m
        alertname: WeirCallsDenied
        exp_alerts:
          - exp_labels: { job: burst, reason: wrong_key, severity: critical }
            exp_annotations: { summary: Calls to burst are denied access (wrong_key). A gateway that is denied gets no decision. }
          - exp_labels: { job: steady, reason: missing, severity: critical }
            exp_annotations: { summary: Calls to steady are denied access (missing). A gateway that is denied gets no decision. }

  - name: certificates
    interval: 1m
    input_series:
      - { series: 'weir_tls_expiry_timestamp_seconds{job="sick", file="tls-cert"}', values: 500000x10 }
      - { series: 'weir_tls_expiry_timestamp_seconds{job="well", file="tls-cert"}', values: 700000x10 }
      - { series: 'weir_tls_expiry_timestamp_seconds{job="daily", file="tls-cert"}', values: 40000 86400x9 }
      - { series: 'weir_tls_expiry_timestamp_seconds{job="stalled", file="tls-cert"}', values: 1000 2000x9 }
      - { series: 'weir_tls_files_refused{job="sick"}', values: 1x10 }
      - { series: 'weir_tls_files_refused{job="well"}', values: 0x8 1 1 }
    alert_rule_test:
      - eval_time: 10m
        alertname: WeirCertificateExpires
        exp_alerts:
          - exp_labels: { job: sick, file: tls-cert, severity: critical }
            exp_annotations: { summary: "The --tls-cert of sick expires within a week, or has expired. Gateways then get no decisions." }
          - exp_labels: { job: stalled, file: tls-cert, severity: critical }
            exp_annotations: { summary: "The --tls-cert of stalled expires within a week, or has expired. Gateways then get no decisions." }
      - eval_time: 10m
        alertname: WeirTLSFilesRefused
        exp_alerts:
          - exp_labels: { job: sick, severity: warning }
            exp_annotations: { summary: "The TLS files of sick cannot be used. The last good ones stay, but a restart would fail." }

  - name: regions
    interval: 1m
    input_series:
      - { series: 'weir_region_up{job="sick", instance="a", region="us"}', values: 0x15 }
      - { series: 'weir_region_up{job="sick", instance="a", region="ap"}', values: 1x15 }
      - { series: 'weir_region_lag_seconds{job="sick", instance="a", region="us"}', values: 0+60x15 }
      - { series: 'weir_region_lag_seconds{job="sick", instance="a", region="ap"}', values: 0+60x15 }
      - { series: 'weir_regions_differ{job="sick", instance="a"}', values: 1x15 }
      - { series: 'weir_region_up{job="well", instance="a", region="us"}', values: 1x15 }
      - { series: 'weir_region_lag_seconds{job="well", instance="a", region="us"}', values: 1x15 }
      - { series: 'weir_regions_differ{job="well", instance="a"}', values: 1x5 0x10 }
    alert_rule_test:
      - eval_time: 12m
        alertname: WeirRegionDown
        exp_alerts:
          - exp_labels: { job: sick, region: us, severity: critical }
            exp_annotations: { summary: Instances of sick cannot reach the region us. }
      - eval_time: 12m
        alertname: WeirRegionLagging
        exp_alerts:
          - exp_labels: { job: sick, region: ap, severity: warning }
            exp_annotations: { summary: Edits made in the region ap of sick are over a minute late elsewhere. }
      - eval_time: 12m
        alertname: WeirRegionsDiffer
        exp_alerts:
          - exp_labels: { job: sick, severity: warning }
            exp_annotations: { summary: 1 instances of sick list other regions than the fleet has. }

# Prometheus rules for llm-gateway, and for any service that uses `ObserveLayer`.
groups:
  - name: llm-figures
    rules:
      - record: policy:llm_requests:rate5m
        expr: sum by (policy) (rate(llm_requests_total[5m]))
      - record: policy:llm_cache_hit:ratio5m
        expr: sum by (policy) (rate(llm_requests_total{served=~"cache|semantic"}[5m])) / policy:llm_requests:rate5m
      - record: policy:llm_retry:ratio5m
        expr: sum by (policy) (rate(llm_retries_total[5m])) / policy:llm_requests:rate5m
      - record: policy:llm_fallback:ratio5m
        expr: sum by (policy) (rate(llm_requests_total{served="fallback"}[5m])) / policy:llm_requests:rate5m
      - record: policy:llm_degraded:ratio5m
        expr: sum by (policy) (rate(llm_requests_total{served="degraded"}[5m])) / policy:llm_requests:rate5m
      - record: policy:llm_failed:ratio5m
        expr: |
          sum by (policy) (rate(llm_requests_total{
            outcome!~"ok|truncated|cancelled|invalid_request|context_too_long|refused|unsupported"}[5m]))
          / policy:llm_requests:rate5m
      - record: policy:llm_cost_per_success:usd1h
        expr: |
          sum by (policy) (rate(llm_cost_nanousd_total[1h])) / 1e9
          / sum by (policy) (rate(llm_requests_total{outcome=~"ok|truncated", served!="degraded"}[1h]))
      - record: policy:llm_safe_hit:ratio1h
        expr: |
          sum by (policy) (rate(llm_semantic_audits_total{result="agreed"}[1h]))
          / sum by (policy) (rate(llm_semantic_audits_total{result!="inconclusive"}[1h]))
      - record: route:llm_circuit_open:ratio5m
        expr: max by (route) (rate(llm_circuit_open_seconds_total[5m]))
      - record: route:llm_latency_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (route, le) (rate(llm_route_latency_seconds_bucket[5m])))
      - record: route:llm_first_content_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (route, le) (rate(llm_route_first_content_seconds_bucket[5m])))

  - name: llm-alerts
    rules:
      - alert: LlmRequestsFailing
        expr: policy:llm_failed:ratio5m > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.policy }} fail."
      - alert: LlmAnswersDegraded
        expr: policy:llm_degraded:ratio5m > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the answers of {{ $labels.policy }} come from no model."
      - alert: LlmOnTheSpareEngine
        expr: policy:llm_fallback:ratio5m > 0.25
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "Fallback routes answer {{ $value | humanizePercentage }} of the requests to {{ $labels.policy }}."
      - alert: LlmCircuitOpen
        expr: route:llm_circuit_open:ratio5m > 0.5
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "The circuit of {{ $labels.route }} is open most of the time."
      - alert: LlmRetryRateHigh
        expr: policy:llm_retry:ratio5m > 0.15
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.policy }} makes {{ $value | humanize }} retries a request."
      - alert: LlmProviderAccountRefused
        expr: sum by (route, outcome) (rate(llm_attempts_total{outcome=~"auth|quota_exhausted|model_unavailable"}[10m])) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.route }} answers {{ $labels.outcome }}, which will not pass by itself."
      - alert: LlmBudgetSpent
        expr: sum by (policy) (rate(llm_requests_total{outcome="over_budget"}[5m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: "Requests to {{ $labels.policy }} are refused because a budget is spent."
      - alert: LlmCostPerSuccessDoubled
        expr: policy:llm_cost_per_success:usd1h > 2 * (policy:llm_cost_per_success:usd1h offset 1d > 0)
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: "A successful request to {{ $labels.policy }} costs over twice what it did yesterday."
      - alert: LlmSemanticHitsUnsafe
        expr: |
          policy:llm_safe_hit:ratio1h < 0.95
          and sum by (policy) (increase(llm_semantic_audits_total{result!="inconclusive"}[1h])) >= 20
        labels: { severity: ticket }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the audited semantic hits of {{ $labels.policy }} hold up."
      - alert: LlmConfigurationRefused
        expr: llm_gateway_config_current == 0
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} refused its changed configuration, and would not start with it."
      - alert: LlmRedisDown
        expr: llm_redis_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis: budgets refuse, and limits hold for each instance alone."

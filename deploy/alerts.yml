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
            outcome!~"ok|truncated|cancelled|invalid_request|context_too_long|refused|unsupported|over_budget"}[5m]))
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
      # These two follow the status page's banner: the gateway applies one rule, and exports each problem that it finds.
      - alert: LlmRequestsFailing
        expr: max by (instance, subject) (max_over_time(llm_gateway_problem{state="failing"}[1m]))
        for: 3m
        labels: { severity: page }
        annotations:
          summary: "Requests to {{ $labels.subject }} are failing. The status page of {{ $labels.instance }} says why."
      - alert: LlmImpaired
        expr: max by (instance, kind, subject) (max_over_time(llm_gateway_problem{state="impaired"}[1m]))
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} has a problem of the kind {{ $labels.kind }} with {{ $labels.subject }}."
      # A service that uses the library has no status page, so its share of unanswered requests stands in.
      - alert: LlmServiceRequestsFailing
        expr: |
          (policy:llm_failed:ratio5m > 0.05 or policy:llm_degraded:ratio5m > 0.05)
          unless on (policy) llm_gateway_waiting_requests
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "No model answers {{ $value | humanizePercentage }} of the requests to {{ $labels.policy }}."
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
      - alert: LlmBudgetNearlySpent
        expr: max by (client, policy, unit, per) (llm_budget_spent / llm_budget_limit) > 0.9
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.client }}{{ $labels.policy }} has spent {{ $value | humanizePercentage }} of this {{ $labels.per }}'s budget."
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
      - alert: LlmRedisDown
        expr: llm_redis_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis: budgets refuse, and limits hold for each instance alone."

# promtool test rules charts/semel/tests/alerts.yaml
rule_files: [../files/alerts.yaml]
tests:
  - name: a healthy fleet is quiet
    interval: 1m
    input_series:
      - {series: 'semel_store_up{pod="a"}', values: 1 1 1 0 1x30}
      - {series: 'semel_store_full{pod="a"}', values: 0x30}
      - {series: 'semel_store_used_bytes{pod="a"}', values: 60x30}
      - {series: 'semel_store_quota_bytes{pod="a"}', values: 100x30}
      - {series: 'semel_store_read_seconds{pod="a"}', values: 0.002x30}
      - {series: 'semel_refusals_total{code="store_unavailable"}', values: 0 0 0 4x30}
      - {series: 'semel_executions_total{status="succeeded"}', values: 0+100x30}
      - {series: 'semel_executions_total{status="unknown"}', values: 0+1x30}
      - {series: semel_unknown_calls, values: 1x5 0x25}
      - {series: semel_failed_open_total, values: 0x30}
      - {series: semel_leaks_stopped_total, values: 0x30}
      - {series: semel_stuck_tasks, values: 0x30}
      - {series: semel_policy_rejected, values: 0x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: each fault fires its alert once, however many pods see it
    interval: 1m
    input_series:
      - {series: 'semel_store_up{pod="a"}', values: 0x30}
      - {series: 'semel_store_up{pod="b"}', values: 0x30}
      - {series: 'semel_store_full{pod="c"}', values: 1x30}
      - {series: 'semel_store_used_bytes{pod="c"}', values: 75x30}
      - {series: 'semel_store_quota_bytes{pod="c"}', values: 100x30}
      - {series: 'semel_store_read_seconds{pod="c"}', values: 0.5x30}
      - {series: 'semel_refusals_total{code="store_unavailable"}', values: 0+4x30}
      - {series: 'semel_executions_total{status="succeeded"}', values: 0+100x30}
      - {series: 'semel_executions_total{status="unknown"}', values: 0+10x30}
      - {series: semel_unknown_calls, values: 1x30}
      - {series: semel_failed_open_total, values: 0x25 1x5}
      - {series: semel_leaks_stopped_total, values: 0x25 1x5}
      - {series: semel_stuck_tasks, values: 1x30}
      - {series: semel_policy_rejected, values: 1x30}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 11}]

# Run with: promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy cluster with old drops is quiet
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x30 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x30 }
      - series: 'unrouted_findings{job="j", rule="fragile-binding", severity="warning"}'
        values: 1x30
      - series: 'unrouted_unroutable_messages_total{job="j", exchange="x", kind="dropped"}'
        values: 7x30
    promql_expr_test:
      - { expr: ALERTS, eval_time: 5m, exp_samples: [] }
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }
  - name: one burst on a new exchange, a broken contract, and a node that stays unread
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 0x30 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x30 }
      - series: 'unrouted_findings{job="j", rule="broken-route", severity="error"}'
        values: 1x30
      - series: 'unrouted_unroutable_messages_total{job="j", exchange="x", kind="dropped"}'
        values: _x15 7x15
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples:
          - { labels: '{alertname="UnroutedCheckIncomplete"}', value: 1 }
          - { labels: '{alertname="UnroutedMessagesLost"}', value: 1 }
          - { labels: '{alertname="UnroutedRoutingFault"}', value: 1 }
      - { expr: 'ALERTS{alertname="UnroutedMessagesLost"}', eval_time: 30m, exp_samples: [] }
  - name: each summary names its object
    interval: 1m
    input_series:
      - { series: 'unrouted_broker_up{job="j"}', values: 1x5 }
      - series: 'unrouted_findings{rule="broken-route", severity="error", vhost="v", exchange="x"}'
        values: 1x5
      - series: 'unrouted_unroutable_messages_total{vhost="v", exchange="x", kind="dropped"}'
        values: 0+1x5
      - { series: 'unrouted_unroutable_messages_total{vhost="v", kind="dropped"}', values: 0+1x5 }
      - { series: 'unrouted_unroutable_messages_total{kind="returned"}', values: 0+1x5 }
    alert_rule_test:
      - alertname: UnroutedRoutingFault
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, rule: broken-route, vhost: v, exchange: x }
            exp_annotations:
              summary: unrouted reports the error broken-route at exchange x in vhost v
              description: Run `unrouted check` to see what is wrong and what to do.
      - alertname: UnroutedMessagesLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, kind: dropped, vhost: v, exchange: x }
            exp_annotations:
              summary: Messages to exchange x reach no queue, and are dropped
              description: &sample
                Run `unrouted sample` to see their routing keys and who sends them.
          - exp_labels: { severity: warning, kind: dropped, vhost: v }
            exp_annotations:
              summary: Messages to the default exchange reach no queue, and are dropped
              description: *sample
          - exp_labels: { severity: warning, kind: returned }
            exp_annotations:
              summary: Messages to an unknown exchange reach no queue, and are returned
              description: *sample
  - name: direct replies are no loss
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x30 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x30 }
      - series: 'unrouted_unroutable_messages_total{job="j", kind="dropped", possible_replies="true"}'
        values: _x15 7+7x15
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - { labels: '{alertname="UnroutedPossibleReplies"}', value: 1 }
  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="UnroutedWatcherGone"}', value: 1 }

# Run with: promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: one watcher of several clusters has an alert for each
    interval: 1m
    input_series:
      - series: 'unrouted_findings{rule="partition",job="u",instance="w",connection="eu"}'
        values: 1x5
      - series: 'unrouted_check_complete{job="u",instance="w",connection="us"}'
        values: 1x5
      - series: >-
          unrouted_unroutable_messages_total{job="u",instance="w",connection="us",ignored="true"}
        values: 0+5x5
    promql_expr_test:
      - expr: count by (alertname, connection) (ALERTS)
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="UnroutedPartition",connection="eu"}', value: 1 }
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
  - name: a queue loses messages once, in a series that starts at 0 and in one that does not
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_lost_messages_total{job="j", vhost="v", queue="a", reason="expired"}'
        values: 0x19 35x40
      - series: 'unrouted_lost_messages_total{job="j", reason="rejected"}'
        values: _x20 2x40
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 21m
        exp_samples:
          - { labels: '{alertname="UnroutedQueueLosesMessages"}', value: 2 }
      - { expr: ALERTS, eval_time: 35m, exp_samples: [] }
    alert_rule_test:
      - alertname: UnroutedQueueLosesMessages
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: warning, job: j, vhost: v, queue: a, reason: expired }
            exp_annotations:
              summary: Queue a in vhost v has lost messages (expired)
              description: &queuelosesmessages
                Run `unrouted losses --since 15m` to see the setting and what to do. If the loss
                is meant, give the watcher `--ignore queue-loses-messages:queue=NAME`.
          - exp_labels: { severity: warning, job: j, reason: rejected }
            exp_annotations:
              summary: An unknown queue has lost messages (rejected)
              description: *queuelosesmessages
  - name: old losses, ignored losses and a gap in the scrapes are quiet
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_lost_messages_total{job="j", queue="old", reason="expired"}'
        values: 35x60
      - series: 'unrouted_lost_messages_total{job="j", queue="gap", reason="expired"}'
        values: 35x10 _x12 35x37
      - series: 'unrouted_lost_messages_total{job="j", queue="cache", reason="expired", ignored="true"}'
        values: _x20 5+5x40
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []
  - name: a link that is down fires one alert
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_link_up{job="j", vhost="v", name="s", kind="shovel"}'
        values: 1x9 0x10 1x40
      - series: 'unrouted_link_up{job="j", vhost="v", name="u", kind="federation"}'
        values: 1x9 0x10 1x40
      - series: 'unrouted_findings{job="j", rule="link-down", severity="error", vhost="v"}'
        values: _x10 1x10 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="UnroutedLinkDown"}', value: 2 }
      - { expr: ALERTS, eval_time: 25m, exp_samples: [] }
    alert_rule_test:
      - alertname: UnroutedLinkDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: j, vhost: v, name: s, kind: shovel }
            exp_annotations:
              summary: Shovel s in vhost v is down
              description: &linkdown
                Run `unrouted check` to see the link's error and what to do.
          - exp_labels: { severity: critical, job: j, vhost: v, name: u, kind: federation }
            exp_annotations:
              summary: A federation link from u in vhost v is down
              description: *linkdown
  - name: a link that was down and can no longer be read still fires
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_findings{job="j", rule="link-down", severity="error", vhost="v"}'
        values: 1x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="UnroutedRoutingFault"}', value: 1 }
  - name: a link that reconnects at once, and an ignored one, are quiet
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_link_up{job="j", name="s", kind="shovel"}'
        values: 1x9 0 1x49
      - series: 'unrouted_link_up{job="j", name="t", kind="shovel", ignored="true"}'
        values: 0x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []
  - name: a partition fires one alert
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_findings{job="j", rule="partition", severity="error"}'
        values: _x10 1x10 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="UnroutedPartition"}', value: 1 }
      - { expr: ALERTS, eval_time: 25m, exp_samples: [] }
  - name: a warning is no partition
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_findings{job="j", rule="policy-tie", severity="warning"}'
        values: 1x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []
  - name: queues fill steadily, in one burst, and faster than they are consumed
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_stray_messages{job="j", queue="a", kind="alternate"}'
        values: 0+1x60
      - series: 'unrouted_stray_messages{job="j", queue="b", kind="dead-letter"}'
        values: 0x19 3x40
      - series: 'unrouted_stray_messages{job="j", queue="c", kind="dead-letter"}'
        values: 0x19 20 15 40 35 60 55 80 75 100 95 120
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 28m
        exp_samples:
          - { labels: '{alertname="UnroutedStrayMessagesPileUp"}', value: 3 }
  - name: queues that drain, or only keep old messages, are quiet
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_stray_messages{job="j", queue="a", kind="dead-letter"}'
        values: 0x19 9 0 4 7 0 3 0 8 2 0x30
      - series: 'unrouted_stray_messages{job="j", queue="b", kind="dead-letter"}'
        values: 0x19 4000-100x40
      - series: 'unrouted_stray_messages{job="j", queue="c", kind="alternate"}'
        values: 500x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []
  - name: a repair fails, and another is held back
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_repairs_total{job="j", outcome="failed"}'
        values: 0x9 1x50
      - series: 'unrouted_repairs_total{job="j", outcome="postponed"}'
        values: 0x9 1x50
      - series: 'unrouted_findings{job="j", rule="dead-binding", severity="error"}'
        values: _x10 1x10 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="UnroutedDeadBinding"}', value: 1 }
          - { labels: '{alertname="UnroutedRepairFailed"}', value: 1 }
          - { labels: '{alertname="UnroutedRepairHeldBack"}', value: 1 }
      - { expr: ALERTS, eval_time: 45m, exp_samples: [] }
  - name: a repair that succeeds after a delay or a failure is quiet
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_repairs_total{job="j", outcome="failed"}'
        values: 0x9 1x50
      - series: 'unrouted_repairs_total{job="j", outcome="postponed"}'
        values: 0x9 1x50
      - series: 'unrouted_repairs_total{job="j", outcome="repaired"}'
        values: 0x10 1x49
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []
  - name: losses are not counted for a long time
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_losses_complete{job="j"}'
        values: 1x9 0x20 1x30
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 28m
        exp_samples:
          - { labels: '{alertname="UnroutedLossesNotCounted"}', value: 1 }
      - { expr: ALERTS, eval_time: 35m, exp_samples: [] }
  - name: losses are not counted during a node's restart
    interval: 1m
    input_series:
      - { series: 'unrouted_check_complete{job="j"}', values: 1x60 }
      - { series: 'unrouted_broker_up{job="j"}', values: 1x60 }
      - series: 'unrouted_losses_complete{job="j"}'
        values: 1x9 0x3 1x46
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

groups:
  - name: unrouted
    rules:
      # The watcher has already confirmed it on the nodes, so there is nothing to wait for.
      - alert: UnroutedDeadBinding
        expr: sum by (job, instance, vhost, exchange) (unrouted_findings{rule="dead-binding"}) > 0
        labels:
          severity: critical
        annotations:
          summary: Bindings of exchange {{ $labels.exchange }} in vhost {{ $labels.vhost }} are listed and do not route
          description: Publishes are confirmed and a queue gets nothing. `unrouted check` names them; `unrouted repair` mends them.
      - alert: UnroutedRoutingFault
        expr: sum by (job, instance, rule, vhost, exchange) (unrouted_findings{severity="error", rule!="dead-binding"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.rule }}{{ with $labels.exchange }} at exchange {{ . }}{{ end }}{{ with $labels.vhost }} in vhost {{ . }}{{ end }}"
          description: "`unrouted check` says what is wrong, and what to do."
      # A series appears with its first drops, which increase() alone would miss.
      - alert: UnroutedMessagesLost
        expr: >-
          sum by (job, instance, vhost, exchange, kind) (
            increase(unrouted_unroutable_messages_total{possible_replies=""}[10m]) > 0
            or (
              (unrouted_unroutable_messages_total{possible_replies=""} > 0 unless unrouted_unroutable_messages_total offset 10m)
              and on (job, instance) (unrouted_broker_up offset 10m == 1)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Messages to exchange {{ or $labels.exchange "(unattributed)" }} reach no queue, and are {{ $labels.kind }}
          description: "`unrouted sample` names their keys and who sends them."
      # Remove this rule if your clients use direct reply-to. If none does, give it the severity of the one above.
      - alert: UnroutedPossibleReplies
        expr: sum by (job, instance, vhost) (increase(unrouted_unroutable_messages_total{possible_replies="true"}[10m])) > 0
        labels:
          severity: info
        annotations:
          summary: The default exchange counts messages as unroutable that may be direct replies
          description: Before RabbitMQ 4.2 a direct reply counts as unroutable although it arrives. Any other such message is lost.
      - alert: UnroutedCheckIncomplete
        expr: unrouted_check_complete == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Part of the cluster is not being examined, so a fault there would not show
          description: The watcher's /health says what could not be read.
      - alert: UnroutedWatcherGone
        expr: absent(unrouted_check_complete)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No watcher is being scraped
          description: With several clusters, copy this rule and give each copy its job.

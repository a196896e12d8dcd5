groups:
  - name: unrouted
    rules:
      # This alert has no `for`, because the watcher has already confirmed the fault on the nodes.
      - alert: UnroutedDeadBinding
        expr: sum by (job, instance, vhost, exchange) (unrouted_findings{rule="dead-binding"}) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            Exchange {{ $labels.exchange }} in vhost {{ $labels.vhost }} has a binding that is
            listed but does not route
          description: >-
            A queue can miss messages although their publishes are confirmed. Run `unrouted check`
            to see the bindings, and `unrouted repair` to plan a fix.
      - alert: UnroutedRoutingFault
        expr: >-
          sum by (job, instance, rule, vhost, exchange) (
            unrouted_findings{severity="error", rule!="dead-binding"}
          ) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            unrouted reports the error {{ $labels.rule }}
            {{- with $labels.exchange }} at exchange {{ . }}{{ end }}
            {{- with $labels.vhost }} in vhost {{ . }}{{ end }}
          description: Run `unrouted check` to see what is wrong and what to do.
      # An exchange's series starts with its first drops, so increase() does not see those. The
      # second half of the expression finds such new series.
      - alert: UnroutedMessagesLost
        expr: >-
          sum by (job, instance, vhost, exchange, kind) (
            increase(unrouted_unroutable_messages_total{possible_replies=""}[10m]) > 0
            or (
              (
                unrouted_unroutable_messages_total{possible_replies=""} > 0
                unless unrouted_unroutable_messages_total offset 10m
              )
              and on (job, instance) (unrouted_broker_up offset 10m == 1)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            Messages to
            {{ with $labels.exchange }}exchange {{ . }}
            {{- else }}{{ if $labels.vhost }}the default exchange
            {{- else }}an unknown exchange{{ end }}{{ end }}
            reach no queue, and are {{ $labels.kind }}
          description: Run `unrouted sample` to see their routing keys and who sends them.
      # Remove this rule if your clients use direct reply-to. If none does, give it the severity of
      # UnroutedMessagesLost.
      - alert: UnroutedPossibleReplies
        expr: >-
          sum by (job, instance, vhost) (
            increase(unrouted_unroutable_messages_total{possible_replies="true"}[10m])
          ) > 0
        labels:
          severity: info
        annotations:
          summary: The default exchange counts unroutable messages, which may be direct replies
          description: >-
            Before RabbitMQ 4.2 a direct reply counts as unroutable although it arrives. If no
            client uses direct reply-to, these messages are lost. Run `unrouted sample` to see
            their routing keys.
      - alert: UnroutedCheckIncomplete
        expr: unrouted_check_complete == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The watcher cannot check all of the cluster, so it may miss a fault
          description: >-
            Open the watcher's /health, or run `unrouted check`, to see what could not be read.
      # With several clusters, copy this rule and add one cluster's `job` label to each copy.
      - alert: UnroutedWatcherGone
        expr: absent(unrouted_check_complete)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus gets no metrics from an unrouted watcher
          description: Check that `unrouted watch` is running, and that Prometheus can reach it.

groups:
  - name: unrouted
    rules:
      # This alert has no `for`, because the watcher has already confirmed the fault on the nodes.
      - alert: UnroutedDeadBinding
        expr: >-
          sum by (job, instance, connection, vhost, exchange) (
            unrouted_findings{rule="dead-binding"}
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            Exchange {{ $labels.exchange }} in vhost {{ $labels.vhost }} has a binding that is
            listed but does not route
          description: >-
            A queue can miss messages although their publishes are confirmed. Run `unrouted check`
            to see the bindings, and `unrouted repair` to plan a fix.
      # A partition and a link that is down have alerts of their own.
      - alert: UnroutedRoutingFault
        expr: >-
          sum by (job, instance, connection, rule, vhost, exchange) (
            unrouted_findings{severity="error", rule!~"dead-binding|partition|link-down"}
            or (
              unrouted_findings{severity="error", rule="link-down"}
              unless on (job, instance, connection, vhost) unrouted_link_up == 0
            )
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
      # This alert has no `for` either, because the watcher has looked twice.
      - alert: UnroutedPartition
        expr: sum by (job, instance, connection) (unrouted_findings{rule="partition"}) > 0
        labels:
          severity: critical
        annotations:
          summary: The cluster is partitioned, so a message's route depends on the node
          description: >-
            Run `unrouted check` to see the sides. End the partition before you change anything.
      - alert: UnroutedLinkDown
        expr: unrouted_link_up{ignored=""} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ if eq $labels.kind "shovel" }}Shovel{{ else }}A federation link from{{ end }}
            {{ $labels.name }}{{ with $labels.vhost }} in vhost {{ . }}{{ end }} is down
          description: Run `unrouted check` to see the link's error and what to do.
      # An exchange's series starts with its first drops, so increase() does not see those. The
      # second half of the expression finds such new series.
      - alert: UnroutedMessagesLost
        expr: >-
          sum by (job, instance, connection, vhost, exchange, kind) (
            increase(unrouted_unroutable_messages_total{possible_replies="", ignored=""}[10m]) > 0
            or (
              (
                unrouted_unroutable_messages_total{possible_replies="", ignored=""} > 0
                unless unrouted_unroutable_messages_total offset 10m
              )
              and on (job, instance, connection) (unrouted_broker_up offset 10m == 1)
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
      # The watcher shows a new series as 0 once. If several servers scrape it, only one may see
      # that 0. The second half of the expression finds the new series for the others.
      - alert: UnroutedQueueLosesMessages
        expr: >-
          sum by (job, instance, connection, vhost, queue, reason) (
            increase(unrouted_lost_messages_total{ignored=""}[10m]) > 0
            or (
              (
                unrouted_lost_messages_total{ignored=""} > 0
                unless last_over_time(unrouted_lost_messages_total[1h] offset 10m)
              )
              and on (job, instance, connection) (unrouted_lost_messages_total offset 10m)
            )
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ with $labels.queue }}Queue {{ . }}{{ else }}An unknown queue{{ end }}
            {{- with $labels.vhost }} in vhost {{ . }}{{ end }}
            has lost messages ({{ $labels.reason }})
          description: >-
            Run `unrouted losses --since 15m` to see the setting and what to do. If the loss is
            meant, give the watcher `--ignore queue-loses-messages:queue=NAME`.
      # For five minutes the queue has held more than it did before, and it is not draining.
      - alert: UnroutedStrayMessagesPileUp
        expr: >-
          min_over_time(unrouted_stray_messages[5m])
          > max_over_time(unrouted_stray_messages[5m] offset 15m)
          and delta(unrouted_stray_messages[5m]) >= 0
        labels:
          severity: warning
        annotations:
          summary: >-
            The {{ $labels.kind }} queue {{ $labels.queue }} in vhost {{ $labels.vhost }} is filling
          description: >-
            Messages arrive there, and are not consumed. Look at their routing keys and their
            x-death headers to see where they should have gone.
      # The watcher tries again, so a failure matters only while its fault is still there.
      - alert: UnroutedRepairFailed
        expr: >-
          sum by (job, instance, connection) (
            increase(unrouted_repairs_total{outcome="failed"}[1h])
          ) > 0
          and on (job, instance, connection)
          unrouted_findings{rule=~"dead-binding|unfinished-repair"} > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: An automatic repair has failed
          description: >-
            Run `unrouted journal` to see where it stopped, and `unrouted repair` for a plan that
            finishes it.
      # A repair that was only delayed needs nobody, so a binding must still be dead.
      - alert: UnroutedRepairHeldBack
        expr: >-
          sum by (job, instance, connection, outcome) (
            increase(unrouted_repairs_total{outcome=~"refused|postponed"}[1h])
          ) > 0
          and on (job, instance, connection) unrouted_findings{rule="dead-binding"} > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The watcher has left a dead binding unrepaired ({{ $labels.outcome }})
          description: >-
            Run `unrouted history --since 1h` to see why, and `unrouted repair` to plan a fix.
      # Without node access some losses can always be missed. Remove this rule if you accept that.
      - alert: UnroutedLossesNotCounted
        expr: >-
          unrouted_losses_complete == 0 and on (job, instance, connection) unrouted_broker_up == 1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The watcher cannot count all losses in queues, so it may miss one
          description: Run `unrouted losses` with the watcher's options to see what is lacking.
      # Remove this rule if your clients use direct reply-to. If none does, give it the severity of
      # UnroutedMessagesLost.
      - alert: UnroutedPossibleReplies
        expr: >-
          sum by (job, instance, connection, vhost) (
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

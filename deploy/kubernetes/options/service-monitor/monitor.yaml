apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: unrouted
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: unrouted }
  endpoints:
    - { port: metrics, interval: 30s }

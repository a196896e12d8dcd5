apiVersion: v1
kind: Service
metadata:
  name: unrouted
  labels: { app.kubernetes.io/name: unrouted }
spec:
  selector: { app.kubernetes.io/name: unrouted, app.kubernetes.io/component: watcher }
  ports:
    - { name: metrics, port: 9419, targetPort: metrics }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: unrouted
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: unrouted }
  endpoints:
    - { port: metrics, interval: 30s }

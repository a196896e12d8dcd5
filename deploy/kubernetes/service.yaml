apiVersion: v1
kind: Service
metadata:
  name: unrouted
  labels: { app.kubernetes.io/name: unrouted }
spec:
  selector: { app.kubernetes.io/name: unrouted, app.kubernetes.io/component: watcher }
  ports:
    - { name: metrics, port: 9419, targetPort: metrics }

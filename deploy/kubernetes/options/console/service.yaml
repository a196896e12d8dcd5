apiVersion: v1
kind: Service
metadata:
  name: unrouted-console
spec:
  selector: { app.kubernetes.io/name: unrouted, app.kubernetes.io/component: watcher }
  ports:
    - { name: console, port: 9420, targetPort: console }

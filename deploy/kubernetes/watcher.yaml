apiVersion: apps/v1
kind: Deployment
metadata:
  name: unrouted
  labels: { app.kubernetes.io/name: unrouted }
spec:
  # Only one watcher can write a history file.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: unrouted, app.kubernetes.io/component: watcher }
  template:
    metadata:
      labels: { app.kubernetes.io/name: unrouted, app.kubernetes.io/component: watcher }
    spec:
      containers:
        - name: unrouted
          image: unrouted
          args: [watch, --listen, "0.0.0.0:9419", --history, /var/lib/unrouted/history.sqlite]
          env:
            # The journal holds the freezes and the budget of repairs, so it must outlast the pod.
            - { name: UNROUTED_JOURNAL, value: /var/lib/unrouted/journal.sqlite }
          ports:
            - { name: metrics, containerPort: 9419 }
          # There is no readiness probe: the metrics matter most while the broker is down.
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 10
          volumeMounts:
            - { name: history, mountPath: /var/lib/unrouted }
      volumes:
        - name: history
          persistentVolumeClaim: { claimName: unrouted }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: unrouted
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 2Gi }

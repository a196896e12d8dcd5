apiVersion: apps/v1
kind: Deployment
metadata:
  name: unrouted
spec:
  template:
    spec:
      containers:
        - name: console
          image: unrouted
          # Only one process can write a history file, so the console keeps its own.
          args:
            - serve
            - --listen=0.0.0.0:9420
            - --behind-proxy
            - --history=/var/lib/unrouted/console-history.sqlite
            - --journal=/var/lib/unrouted/journal.sqlite
          envFrom:
            - configMapRef: { name: unrouted }
          env:
            - name: UNROUTED_COOKIE
              valueFrom:
                secretKeyRef: { name: rabbitmq-erlang-cookie, key: .erlang.cookie }
            - name: UNROUTED_USERNAME
              valueFrom:
                secretKeyRef: { name: rabbitmq-default-user, key: username }
            - name: UNROUTED_PASSWORD
              valueFrom:
                secretKeyRef: { name: rabbitmq-default-user, key: password }
          ports:
            - { name: console, containerPort: 9420 }
          livenessProbe:
            tcpSocket: { port: console }
          resources:
            requests: { cpu: 20m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: history, mountPath: /var/lib/unrouted }
            - { name: tls, mountPath: /var/lib/unrouted-tls, readOnly: true }

# A patch for the watcher and the job. It gives them the cluster operator's secrets, and removes
# their privileges.
apiVersion: any
kind: any
metadata: { name: any }
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # A service named `unrouted` would otherwise set UNROUTED_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: unrouted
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
          resources:
            requests: { cpu: 20m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tls, mountPath: /var/lib/unrouted-tls, readOnly: true }
      volumes:
        # Only the option `tls` needs this secret.
        - name: tls
          secret: { secretName: unrouted-tls, optional: true }

# This job fails if a binding is dead after an upgrade. The annotations make Helm and Argo CD run
# it. Without those tools, apply it again after each upgrade.
apiVersion: batch/v1
kind: Job
metadata:
  name: unrouted-check
  labels: { app.kubernetes.io/name: unrouted }
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: unrouted
          image: unrouted
          args: [check, --wait, 10m]

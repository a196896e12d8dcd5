# This base is for a RabbitmqCluster named `rabbitmq` in the same namespace. For another name,
# change these values in a Kustomize overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [watcher.yaml, monitor.yaml, check-job.yaml]
images:
  - { name: unrouted, newTag: 0.1.0 }
configMapGenerator:
  - name: unrouted
    literals:
      # The operator's headless service, which leads to any running node.
      - UNROUTED_DIST=rabbitmq-nodes:25672
      - UNROUTED_API=http://rabbitmq:15672
patches:
  - target: { labelSelector: app.kubernetes.io/name=unrouted, kind: Deployment|Job }
    path: access.yaml

# This base is for a RabbitmqCluster named `rabbitmq` in the same namespace. For another name,
# change these values in a Kustomize overlay. An overlay can also add the components in options/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [watcher.yaml, service.yaml, check-job.yaml]
images:
  - { name: unrouted, newTag: 0.1.0 }
configMapGenerator:
  - name: unrouted
    literals:
      # The operator's headless service, which lists every pod. The first running node is used.
      - UNROUTED_DIST=rabbitmq-nodes:25672
      - UNROUTED_API=http://rabbitmq:15672
patches:
  - target: { labelSelector: app.kubernetes.io/name=unrouted, kind: Deployment|Job }
    path: access.yaml

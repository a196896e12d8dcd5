# Lets the watcher repair dead bindings.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: { name: unrouted }
      spec:
        template:
          spec:
            # A repair that has begun is finished first.
            terminationGracePeriodSeconds: 60
            containers:
              - name: unrouted
                env:
                  - { name: UNROUTED_REPAIR, value: "true" }
                  - { name: UNROUTED_REASON, value: dead bindings found by the watcher }
                  - { name: UNROUTED_ACTOR, value: unrouted-watcher }

# Adds the console to the watcher's pod, where a freeze in the console also stops the repairs.
# Put a proxy with TLS before the service, and set UNROUTED_PUBLIC_URL to its address.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml]
configMapGenerator:
  - name: unrouted
    behavior: merge
    literals:
      - UNROUTED_PUBLIC_URL=https://unrouted.example.com
images:
  - { name: unrouted, newTag: 0.1.0 }
patches:
  - path: container.yaml

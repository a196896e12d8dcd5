# Has the Prometheus operator scrape the watcher. The cluster needs that operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [monitor.yaml]

# For a cluster that accepts only TLS. The secret `unrouted-tls` must have ca.crt, and a client
# certificate in tls.crt and tls.key. The nodes' certificate must be valid for the name `rabbitmq`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: unrouted
    behavior: merge
    literals:
      - UNROUTED_API=https://rabbitmq:15671
      # Set this to false in your overlay if the nodes do not use TLS between themselves.
      - UNROUTED_DIST_TLS=true
      - UNROUTED_TLS_SERVER_NAME=rabbitmq
      - UNROUTED_TLS_CA_CERT_FILE=/var/lib/unrouted-tls/ca.crt
      - UNROUTED_TLS_CERT_FILE=/var/lib/unrouted-tls/tls.crt
      - UNROUTED_TLS_KEY_FILE=/var/lib/unrouted-tls/tls.key

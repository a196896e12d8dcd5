apiVersion: v1
kind: Secret
metadata:
  name: outbox-uris
  namespace: staging
stringData:
  srcUri: amqp:///staging
  destUri: amqp:///staging
---
apiVersion: v1
kind: Secret
metadata:
  name: outbox-uris
  namespace: shop
stringData:
  srcUri: amqp:///a
  destUri: amqp://u:hunter2@one.example.com/hq,amqp://u:hunter2@two.example.com/hq
---
apiVersion: v1
kind: Secret
metadata:
  name: eu-uri
data:
  uri: YW1xcHM6Ly91Omh1bnRlcjJAZXUuZXhhbXBsZS5jb20vZXU=
---
apiVersion: v1
kind: Secret
metadata:
  name: till-login
stringData:
  username: till-7
  password: hunter2

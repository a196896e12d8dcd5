apiVersion: rabbitmq.com/v1beta1
kind: Shovel
metadata:
  name: outbox
  namespace: shop
spec:
  name: outbox-to-hq
  vhost: a
  uriSecret:
    name: outbox-uris
  srcQueue: outbox
  destExchange: hq
  destExchangeKey: ""
  ackMode: on-publish
---
apiVersion: rabbitmq.com/v1beta1
kind: Federation
metadata:
  name: eu
spec:
  name: eu
  vhost: a
  uriSecret:
    name: eu-uri
  maxHops: 2
---
apiVersion: rabbitmq.com/v1beta1
kind: User
metadata:
  name: till
spec:
  importCredentialsSecret:
    name: till-login
---
apiVersion: rabbitmq.com/v1beta1
kind: Permission
metadata:
  name: till
spec:
  vhost: a
  userReference:
    name: till
  permissions:
    write: ^tills$
---
apiVersion: rabbitmq.com/v1beta1
kind: TopicPermission
metadata:
  name: sensor
spec:
  vhost: a
  user: sensor
  permissions:
    exchange: amq.topic
    write: ^site7\.
    read: ""

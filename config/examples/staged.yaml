# Changes go to member-1 first. One that is not ready there in time is rolled back, and goes no further.
#   kubectl apply -f config/examples/staged.yaml
#   muster rollout status api -n payments
apiVersion: v1
kind: Namespace
metadata:
  name: payments
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: payments
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - name: api
          image: nginx:1.27
---
apiVersion: muster.dev/v1alpha1
kind: Placement
metadata:
  name: api
  namespace: payments
spec:
  resources:
    - {kind: "*"}
  rollout:
    stages:
      - {name: canary, clusters: {names: [member-1]}}
      - {name: prod, maxParallel: 2}
    timeout: 5m
    onFailure: Rollback

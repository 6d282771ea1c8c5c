# One Deployment whose nine replicas are shared out between the members.
#   kubectl apply -f config/examples/divided.yaml
#   muster status deployment/worker -n orders --wait
apiVersion: v1
kind: Namespace
metadata:
  name: orders
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: orders
spec:
  replicas: 9
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      containers:
        - name: worker
          image: nginx:1.27
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: muster.dev/v1alpha1
kind: Placement
metadata:
  name: worker
  namespace: orders
spec:
  resources:
    - {apiVersion: apps/v1, kind: Deployment, name: worker}
  replicas:
    mode: Divide
    preferences:
      member-1: {weight: 2}
      "*": {weight: 1, min: 1}
    # Move replicas home when a member returns.
    rebalance: true
  # Short, so that it is quick to try with `muster sandbox stop member-1`. The default is 5m.
  failover: {after: 10s}

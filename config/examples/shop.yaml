# A small shop, with a full copy in every member.
#   kubectl apply -f config/examples/shop.yaml
#   muster status -n shop --wait
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
data:
  GREETING: Welcome to the shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.27
          ports:
            - containerPort: 80
          envFrom:
            - configMapRef: {name: settings}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  selector: {app: web}
  ports:
    - port: 80
---
# Without `clusters`, every member is selected. muster creates the namespace where it is missing.
apiVersion: muster.dev/v1alpha1
kind: Placement
metadata:
  name: shop
  namespace: shop
spec:
  resources:
    - {apiVersion: v1, kind: ConfigMap, name: settings}
    - {apiVersion: apps/v1, kind: Deployment, name: web}
    - {apiVersion: v1, kind: Service, name: web}

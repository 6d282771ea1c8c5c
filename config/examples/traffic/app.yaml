# A Service that every member can reach, and a host name whose DNS weights follow the replicas.
# It needs `--controllers='*,services,dns'`, and a CRD for DNSEndpoint in the host.
#   kubectl apply -f config/examples/traffic/app.yaml
#   muster explain service/web -n store --members "$MUSTER_SANDBOX_DIR/members"
apiVersion: v1
kind: Namespace
metadata:
  name: store
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: store
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.27
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: store
  annotations:
    external-dns.alpha.kubernetes.io/hostname: store.example.com
    external-dns.alpha.kubernetes.io/ttl: "10"
spec:
  type: LoadBalancer
  selector: {app: web}
  ports:
    - {name: http, port: 80}
---
# The host has no CRD for ServiceExport, so a Bundle carries it.
apiVersion: muster.dev/v1alpha1
kind: Bundle
metadata:
  name: exports
  namespace: store
spec:
  manifests:
    - apiVersion: multicluster.x-k8s.io/v1beta1
      kind: ServiceExport
      metadata: {name: web}
---
apiVersion: muster.dev/v1alpha1
kind: Placement
metadata:
  name: web
  namespace: store
spec:
  resources:
    - {apiVersion: apps/v1, kind: Deployment, name: web}
    - {apiVersion: v1, kind: Service, name: web}
    - {apiVersion: muster.dev/v1alpha1, kind: Bundle, name: exports}
  replicas:
    mode: Divide

# Runs muster in its host. Build deploy/Dockerfile and put the image's name below. Members then come from `muster join`.
apiVersion: v1
kind: Namespace
metadata:
  name: muster-system
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: muster, namespace: muster-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster}
rules:
  # A Placement can name any kind.
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: ["*"], resources: ["*/status"], verbs: [patch]}
  - {apiGroups: [muster.dev], resources: [memberclusters, propagations, placementrollouts], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster}
subjects: [{kind: ServiceAccount, name: muster, namespace: muster-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster, namespace: muster-system}
rules:
  # Rollouts' revisions, and the record of the ingress-uid controller.
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster, namespace: muster-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster}
subjects: [{kind: ServiceAccount, name: muster, namespace: muster-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: muster, namespace: muster-system}
spec:
  # Only one may run at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: muster}}
  template:
    metadata: {labels: {app.kubernetes.io/name: muster}}
    spec:
      serviceAccountName: muster
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: muster
          image: muster:0.1.0
          args: [run, --install-crds=false, "--listen=0.0.0.0:8080"]
          livenessProbe: {httpGet: {path: /healthz, port: 8080}}
          readinessProbe: {httpGet: {path: /readyz, port: 8080}}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}

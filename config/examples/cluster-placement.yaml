# Cluster-scoped objects need a ClusterPlacement. This one gives every member the ClusterRoles that carry a label.
#   kubectl apply -f config/examples/cluster-placement.yaml
#   muster status clusterplacement/platform --wait
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: on-call
  labels: {example.com/platform: "true"}
rules:
  - apiGroups: ["", apps]
    resources: [pods, pods/log, events, deployments]
    verbs: [get, list, watch]
---
apiVersion: muster.dev/v1alpha1
kind: ClusterPlacement
metadata:
  name: platform
spec:
  resources:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      labelSelector:
        matchLabels: {example.com/platform: "true"}
  clusters:
    # To leave a member out: kubectl label membercluster member-2 env=lab
    selector:
      matchExpressions:
        - {key: env, operator: NotIn, values: [lab]}

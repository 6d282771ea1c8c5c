# What a KubeFed host holds for two members.
{apiVersion: core.kubefed.io/v1beta1, kind: KubeFedCluster, metadata: {name: a, namespace: kube-federation-system}}
---
{apiVersion: core.kubefed.io/v1beta1, kind: KubeFedCluster, metadata: {name: b, namespace: kube-federation-system}}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedNamespace
metadata: {name: $ID, namespace: $ID}
spec:
  placement: {clusterSelector: {}}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata: {name: web, namespace: $ID}
spec:
  template:
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers: [{name: app, image: "web:1"}]
  placement:
    clusters: [{name: a}, {name: b}]
  overrides:
    - clusterName: a
      clusterOverrides:
        - {path: /spec/replicas, value: 1}
        - {path: /spec/template/spec/containers/0/image, value: "web:2"}
    - clusterName: b
      clusterOverrides:
        - {path: /spec/replicas, value: 2}
---
apiVersion: scheduling.kubefed.io/v1alpha1
kind: ReplicaSchedulingPreference
metadata: {name: web, namespace: $ID}
spec: {targetKind: FederatedDeployment, totalReplicas: 3}

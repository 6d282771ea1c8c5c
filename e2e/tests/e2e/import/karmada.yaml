# What a Karmada control plane holds for three members.
{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: a}, spec: {syncMode: Push, region: eu}}
---
{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: b}, spec: {syncMode: Push, region: us}}
---
{apiVersion: cluster.karmada.io/v1alpha1, kind: Cluster, metadata: {name: c}, spec: {syncMode: Push, region: us}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: $ID}}
---
{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: $ID}, data: {key: aHVudGVy}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: web, namespace: $ID}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: web, namespace: $ID}]
  propagateDeps: true
  conflictResolution: Abort
  preemption: Never
  schedulerName: default-scheduler
  placement:
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
          - {targetCluster: {clusterNames: [a, b]}, weight: 1}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: rest, namespace: $ID}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, namespace: $ID}, {apiVersion: batch/v1, kind: Job}]
  placement:
    spreadConstraints: [{spreadByField: cluster, minGroups: 1, maxGroups: 1}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: mirror, namespace: $ID}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: web, namespace: $ID}]
  overrideRules:
    - targetCluster: {fieldSelector: {matchExpressions: [{key: region, operator: In, values: [eu]}]}}
      overriders:
        imageOverrider: [{component: Registry, operator: replace, value: eu.example.com}]

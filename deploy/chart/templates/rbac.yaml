{{- if include "muster.hostIsHere" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster}
rules:
  {{- range .Values.rbac.templates }}
  {{- $statuses := list }}
  {{- range .resources }}{{ $statuses = append $statuses (printf "%s/status" .) }}{{ end }}
  # Templates, and the fleet's health in their status. No `get`: of "*", that would include pods/exec and nodes/proxy.
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [list, watch]}
  - {apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson $statuses }}, verbs: [patch]}
  {{- end }}
  # What muster needs whatever is placed.
  - {apiGroups: [muster.dev], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [muster.dev], resources: ["*/status"], verbs: [patch]}
  - {apiGroups: [muster.dev], resources: [memberclusters, propagations, placementrollouts], verbs: [create, patch, delete]}
  - {apiGroups: [muster.dev], resources: [installations], verbs: [create, patch]}
  - {apiGroups: [muster.dev], resources: [commandrequests], verbs: [delete]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  # Whether the host checks who writes muster's kinds, and what the tenants of a namespace may do.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch]
  {{- if dig "proxy" "enabled" false .Values.AsMap }}
  # Who a caller of the proxy is, and what it may do.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get]}
  {{- end }}
  {{- if dig "clusterProfiles" "enabled" false .Values.AsMap }}
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles, clusterprofiles/status, placementdecisions]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
  {{- if dig "dns" "enabled" false .Values.AsMap }}
  - {apiGroups: [externaldns.k8s.io], resources: [dnsendpoints], verbs: [list, watch, create, patch, delete]}
  {{- end }}
  {{- if .Values.installCRDs }}
  # Its own policies and CRDs, and no others. A server-side apply names what it creates, so the names hold for that too.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create, patch]
    resourceNames:
      - bundles.muster.dev
      - bundle-removals.muster.dev
      - bundle-roles.muster.dev
      - overrides.muster.dev
      - placements.muster.dev
      - cluster-kinds.muster.dev
      - requests.muster.dev
      - rollout-actions.muster.dev
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create, patch]
    resourceNames:
      - bundles.muster.dev
      - clusterbundles.muster.dev
      - clusteroverrides.muster.dev
      - clusterplacements.muster.dev
      - commandrequests.muster.dev
      - installations.muster.dev
      - kindrules.muster.dev
      - memberclusters.muster.dev
      - overrides.muster.dev
      - placementrollouts.muster.dev
      - placements.muster.dev
      - propagations.muster.dev
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster}
subjects: [{kind: ServiceAccount, name: muster, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.metadata" (list "muster" .) | nindent 2 }}
rules:
  # The members' credentials, rollouts' revisions, and muster's own keys.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, delete]}
  # The ids that the host answers for, and the record of the ingress-uid controller.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster], verbs: [get, list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "muster.metadata" (list "muster" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster}
subjects: [{kind: ServiceAccount, name: muster, namespace: {{ .Release.Namespace | quote }}}]
{{- end }}

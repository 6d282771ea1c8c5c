{{- if .Values.hub.enabled -}}
# For the containers that keep the hub's encryption keys and the record of its quorum. No other gets its token.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.metadata" (list "muster-hub" .) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.metadata" (list "muster-hub" .) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [muster-hub-encryption], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-hub-quorum], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "muster.metadata" (list "muster-hub" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-hub}
subjects: [{kind: ServiceAccount, name: muster-hub, namespace: {{ quote .Release.Namespace }}}]
{{- end }}

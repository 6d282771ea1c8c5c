{{/* Not empty for a hub of three. `helm upgrade --reuse-values` may leave the newer values out. */}}
{{- define "muster.hasQuorum" -}}
{{- if and .Values.hub.enabled (eq (dig "replicas" 1 .Values.hub | int) 3) }}true{{ end }}
{{- end }}

{{/* The flags by which `muster hub` finds the three etcd members. */}}
{{- define "muster.peerFlags" -}}
- --pod=$(POD_NAME)
- --tls=/etc/peers
{{- range until 3 }}
- --client-url=https://muster-hub-{{ . }}.{{ $.Release.Namespace }}.svc:2381
- --peer-url=https://muster-hub-{{ . }}.{{ $.Release.Namespace }}.svc:2380
{{- end }}
{{- end }}

{{/* What the hub's containers from muster's image have in common. */}}
{{- define "muster.hubHelper" -}}
{{ include "muster.image" . }}
{{- if include "muster.hasQuorum" . }}
env: [{name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toJson (dig "encryption" "resources" dict .Values.hub) }}
{{ include "muster.restricted" list }}
{{- end }}

{{/* The volume with the token of the hub's account in the cluster around it. */}}
{{- define "muster.hubAccount" -}}
- name: account
  projected:
    sources:
      - serviceAccountToken: {path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
{{- end }}

{{/* The folder that has each pod's snapshots. */}}
{{- define "muster.snapshots" -}}
{{ if dig "snapshots" "volume" dict .Values.hub }}/var/lib/snapshots{{ else }}/var/lib/etcd/snapshots{{ end }}
{{- end }}

{{- define "muster.hubClaim" -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ .Values.hub.storage.size | quote }}}}
{{- with .Values.hub.storage.className }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}

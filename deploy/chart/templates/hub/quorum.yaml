{{- if include "muster.hasQuorum" . -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "muster.metadata" (list "muster-hub" .) | nindent 2 }}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: muster-hub}}
  maxUnavailable: 1
{{- range until 3 }}
---
# A name for one pod's etcd. The StatefulSet's own Service has an address, and so gives its pods none.
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list (printf "muster-hub-%d" .) $) | nindent 2 }}
spec:
  clusterIP: None
  selector: {statefulset.kubernetes.io/pod-name: muster-hub-{{ . }}}
  publishNotReadyAddresses: true
  ports: [{name: etcd-peers, port: 2380}, {name: etcd-clients, port: 2381}]
{{- end }}
{{- end }}

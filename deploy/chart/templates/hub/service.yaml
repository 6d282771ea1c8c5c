{{- if .Values.hub.enabled -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" (list "muster-hub" .) | nindent 2 }}
  {{- with .Values.hub.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.hub.service.type }}
  selector: {app.kubernetes.io/name: muster-hub}
  # A single API server must stay in reach while another container of its pod restarts.
  publishNotReadyAddresses: {{ empty (include "muster.hasQuorum" .) }}
  ports: [{name: https, port: 6443, targetPort: https}]
{{- end }}

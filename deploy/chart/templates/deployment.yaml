{{- $hostIsHere := include "muster.hostIsHere" . -}}
{{- $tunnel := dig "tunnel" "enabled" false .Values.AsMap -}}
{{- $proxy := dig "proxy" "enabled" false .Values.AsMap -}}
{{- $everywhere := ternary "[::]" "0.0.0.0" .Values.ipv6 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" (list "muster" .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if and .Values.inventory.enabled .Values.inventory.volume.persistentVolumeClaim }}
  # The old pod must let go of the claim before the new one can start.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- end }}
  minReadySeconds: 10
  selector: {matchLabels: {app.kubernetes.io/name: muster}}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "muster") .Values.podLabels | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: muster
      automountServiceAccountToken: {{ not (empty $hostIsHere) }}
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with include "muster.given" (pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity") }}
      {{- trim . | nindent 6 }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: {app.kubernetes.io/name: muster}}
      {{- end }}
      {{- with .Values.plugins }}
      initContainers:
        {{- range . }}
        - name: plugin-{{ .name }}
          image: {{ .image | quote }}
          command: [cp, -f, {{ .path | quote }}, /opt/muster/plugins/{{ .name }}]
          volumeMounts: [{name: plugins, mountPath: /opt/muster/plugins}]
          resources: {{ toJson $.Values.resources }}
          {{- include "muster.restricted" list | nindent 10 }}
        {{- end }}
      {{- end }}
      containers:
        - name: muster
          {{- include "muster.image" . | nindent 10 }}
          args:
            - run
            - --leader-elect
            - --namespace={{ .Release.Namespace }}
            - --listen={{ $everywhere }}:8080
            - --log-format={{ .Values.logFormat }}
            - --install-crds={{ .Values.installCRDs }}
            {{- if not $hostIsHere }}
            - --kubeconfig=/etc/muster/host/kubeconfig
            {{- end }}
            {{- if .Values.membersSecret }}
            - --members=/etc/muster/members
            {{- end }}
            {{- range .Values.plugins }}{{ if .allowInSecrets }}
            - --allow-exec-plugin={{ .name }}=/opt/muster/plugins/{{ .name }}
            {{- end }}{{ end }}
            {{- if .Values.inventory.enabled }}
            - --controllers=*,inventory
            - --inventory-db=/var/lib/muster/inventory.db
            {{- range .Values.inventory.kinds }}
            - {{ printf "--inventory-kinds=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if $tunnel }}
            - --tunnel-listen={{ $everywhere }}:8443
            {{- end }}
            {{- if $proxy }}
            {{- $port := (include "muster.listener" (list "proxy" .) | fromJson).port | int }}
            - --proxy-listen={{ $everywhere }}:8444
            - --proxy-url={{ .Values.proxy.url | default (printf "https://muster-proxy.%s.svc:%d" .Release.Namespace $port) }}
            {{- end }}
            {{- if dig "clusterProfiles" "enabled" false .Values.AsMap }}
            - --controllers=*,cluster-profiles
            {{- end }}
            {{- range list "services" "dns" }}{{ if dig . "enabled" false $.Values.AsMap }}
            - --controllers=*,{{ . }}
            {{- end }}{{ end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          env:
            # Credential plugins keep their caches there.
            - {name: HOME, value: /tmp}
            {{- if .Values.plugins }}
            - {name: PATH, value: "/opt/muster/plugins:/usr/local/bin:/usr/bin:/bin"}
            {{- end }}
            {{- if $proxy }}
            # Where the replicas that stand by reach this one's proxy.
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: http, containerPort: 8080}{{ if $tunnel }}, {name: tunnel, containerPort: 8443}{{ end }}{{ if $proxy }}, {name: proxy, containerPort: 8444}{{ end }}]
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5, periodSeconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          {{- include "muster.restricted" list | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if not $hostIsHere }}
            - {name: host, mountPath: /etc/muster/host, readOnly: true}
            {{- end }}
            {{- if .Values.membersSecret }}
            - {name: members, mountPath: /etc/muster/members, readOnly: true}
            {{- end }}
            {{- if .Values.plugins }}
            - {name: plugins, mountPath: /opt/muster/plugins, readOnly: true}
            {{- end }}
            {{- if .Values.inventory.enabled }}
            - {name: inventory, mountPath: /var/lib/muster}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if .Values.hub.enabled }}
        - name: host
          secret:
            secretName: {{ include "muster.hubSecret" . }}
            items: [{key: muster.kubeconfig, path: kubeconfig}]
        {{- else if .Values.host.kubeconfigSecret }}
        - name: host
          secret:
            secretName: {{ .Values.host.kubeconfigSecret | quote }}
            items: [{key: {{ .Values.host.kubeconfigKey | quote }}, path: kubeconfig}]
        {{- end }}
        {{- with .Values.membersSecret }}
        - {name: members, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if .Values.plugins }}
        - {name: plugins, emptyDir: {}}
        {{- end }}
        {{- if .Values.inventory.enabled }}
        - {{ merge (dict "name" "inventory") (.Values.inventory.volume | default (dict "emptyDir" dict)) | toJson }}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}

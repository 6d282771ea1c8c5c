{{- if and .Values.hub.enabled (dig "restore" "snapshot" "" .Values.hub) -}}
{{- $hub := .Values.hub -}}
{{- $snapshot := printf "%s/%s" (include "muster.snapshots" .) $hub.restore.snapshot -}}
{{- $snapshotVolume := dig "snapshots" "volume" dict $hub -}}
{{- /* Where each pod has its own snapshots, the Job must have that pod's volume. */ -}}
{{- $pod := ternary (dir $hub.restore.snapshot) "muster-hub-0" (empty $snapshotVolume) -}}
{{- if and (not (include "muster.hasQuorum" .)) (ne $pod "muster-hub-0") }}
{{- fail "a hub of one can restore only a snapshot of muster-hub-0" }}
{{- end -}}
{{- /* A StatefulSet without pods makes no claim, as in a new cluster. */ -}}
{{- if and $snapshotVolume (not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "data-muster-hub-0")) -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "muster.metadata" (list "data-muster-hub-0" .) | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  {{- include "muster.hubClaim" . | nindent 2 }}
---
{{ end -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "muster.metadata" (list (printf "muster-hub-restore-%s" (print $snapshot .Release.Revision | sha256sum | trunc 6)) .) | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: muster-hub
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with include "muster.given" (merge (pick .Values "imagePullSecrets" "priorityClassName") (pick $hub "nodeSelector" "tolerations")) }}
      {{- trim . | nindent 6 }}
      {{- end }}
      initContainers:
        - name: etcdutl
          image: {{ $hub.etcd.image | quote }}
          env: [{name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          command:
            - etcdutl
            - snapshot
            - restore
            - {{ $snapshot }}
            - --data-dir=/var/lib/etcd/$(POD_NAME)
            - --name=hub
            - --initial-advertise-peer-urls=http://127.0.0.1:2380
            - --initial-cluster=hub=http://127.0.0.1:2380
            - --initial-cluster-token=$(POD_NAME)
            # No version that a client has seen comes again, and every watch starts anew.
            - --bump-revision=1000000000
            - --mark-compacted
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson $hub.etcd.resources }}
          {{- include "muster.restricted" list | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            {{- if $snapshotVolume }}
            - {name: snapshots, mountPath: /var/lib/snapshots}
            {{- end }}
      containers:
        - name: restore
          {{- include "muster.image" . | nindent 10 }}
          env: [{name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          args:
            - hub
            - restore
            - --namespace={{ .Release.Namespace }}
            - --volume=/var/lib/etcd
            - --snapshot={{ $snapshot }}
            - --restored=/var/lib/etcd/$(POD_NAME)
            - --revision={{ .Release.Revision }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson (dig "encryption" "resources" dict $hub) }}
          {{- include "muster.restricted" list | nindent 10 }}
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: data, mountPath: /var/lib/etcd}
            {{- if $snapshotVolume }}
            - {name: snapshots, mountPath: /var/lib/snapshots}
            {{- end }}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data-{{ $pod }}}}
        {{- include "muster.hubAccount" . | nindent 8 }}
        {{- with $snapshotVolume }}
        - {{ merge (dict "name" "snapshots") . | toJson }}
        {{- end }}
{{- end }}

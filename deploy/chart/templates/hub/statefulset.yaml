{{- if .Values.hub.enabled -}}
{{- $hub := .Values.hub -}}
{{- /* `helm upgrade --reuse-values` takes the defaults from the release's old chart, which may lack these. */ -}}
{{- $keyFlags := list "--keys-in-use=/var/lib/etcd/keys-in-use.json" -}}
{{- if dig "encryption" "enabled" true $hub -}}
{{- $keyFlags = append $keyFlags (printf "--key=key-%d" (dig "encryption" "key" 1 $hub | int)) -}}
{{- end -}}
{{- $hasQuorum := include "muster.hasQuorum" . -}}
{{- $snapshotVolume := dig "snapshots" "volume" dict $hub -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "muster.metadata" (list "muster-hub" .) | nindent 2 }}
spec:
  replicas: {{ if dig "restore" "snapshot" "" $hub }}0{{ else if $hasQuorum }}3{{ else }}1{{ end }}
  serviceName: muster-hub
  # In order, a pod that never became ready would not be replaced by the change that mends it.
  podManagementPolicy: Parallel
  selector: {matchLabels: {app.kubernetes.io/name: muster-hub}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-hub}
      annotations: {kubectl.kubernetes.io/default-container: kube-apiserver}
    spec:
      serviceAccountName: muster-hub
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with include "muster.given" (merge (pick .Values "imagePullSecrets" "priorityClassName") (pick $hub "nodeSelector" "tolerations" "affinity")) }}
      {{- trim . | nindent 6 }}
      {{- end }}
      {{- if and $hasQuorum (not $hub.affinity) }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app.kubernetes.io/name: muster-hub}}}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector: {matchLabels: {app.kubernetes.io/name: muster-hub}}
      {{- end }}
      initContainers:
        {{- if $hasQuorum }}
        - name: join
          {{- include "muster.hubHelper" . | nindent 10 }}
          args:
            - hub
            - join
            - --namespace={{ .Release.Namespace }}
            - --volume=/var/lib/etcd
            - --output=/etc/etcd/configuration.json
            {{- include "muster.peerFlags" . | nindent 12 }}
            - "--"
            - --listen-client-urls=http://127.0.0.1:2379,https://0.0.0.0:2381
            - --listen-peer-urls=https://0.0.0.0:2380
            - --snapshot-count=10000
            {{- range $hub.etcd.args }}
            - {{ quote . }}
            {{- end }}
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: data, mountPath: /var/lib/etcd}
            - {name: etcd, mountPath: /etc/etcd}
            - {name: peers, mountPath: /etc/peers, readOnly: true}
        {{- end }}
        - name: keys
          {{- include "muster.hubHelper" . | nindent 10 }}
          args:
            - hub
            - keys
            - --namespace={{ .Release.Namespace }}
            - --secret=muster-hub-encryption
            - --output=/etc/encryption/configuration.json
            {{- toYaml $keyFlags | nindent 12 }}
            {{- if $hasQuorum }}
            - --next-key=key-{{ add (dig "encryption" "key" 1 $hub) (ternary 1 0 (dig "encryption" "enabled" true $hub)) }}
            {{- end }}
          volumeMounts:
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: data, mountPath: /var/lib/etcd}
            - {name: encryption, mountPath: /etc/encryption}
        # As a sidecar, etcd starts before the API server and stops after it. Only this pod can reach its loopback.
        - name: etcd
          restartPolicy: Always
          image: {{ $hub.etcd.image | quote }}
          {{- if $hasQuorum }}
          command: [etcd, --config-file=/etc/etcd/configuration.json]
          {{- else }}
          command:
            - etcd
            - --name=hub
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=http://127.0.0.1:2379
            - --advertise-client-urls=http://127.0.0.1:2379
            - --listen-peer-urls=http://127.0.0.1:2380
            - --initial-advertise-peer-urls=http://127.0.0.1:2380
            - --initial-cluster=hub=http://127.0.0.1:2380
            - --snapshot-count=10000
          args: {{ toJson $hub.etcd.args }}
          {{- end }}
          {{- $health := list "etcdctl" "--endpoints=http://127.0.0.1:2379" "endpoint" "status" | toJson }}
          startupProbe: {exec: {command: {{ $health }}}, timeoutSeconds: 10, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {exec: {command: {{ $health }}}, timeoutSeconds: 10, periodSeconds: 30, failureThreshold: 4}
          resources: {{ toJson $hub.etcd.resources }}
          {{- include "muster.restricted" list | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
        {{- if $hasQuorum }}
            - {name: etcd, mountPath: /etc/etcd, readOnly: true}
            - {name: peers, mountPath: /etc/peers, readOnly: true}
        - name: promote
          {{- include "muster.hubHelper" . | nindent 10 }}
          args:
            - hub
            - promote
            {{- include "muster.peerFlags" . | nindent 12 }}
          volumeMounts: [{name: peers, mountPath: /etc/peers, readOnly: true}]
        {{- end }}
      containers:
        - name: kube-apiserver
          image: {{ $hub.apiServer.image | quote }}
          command:
            - kube-apiserver
            - --bind-address=0.0.0.0
            - --secure-port=6443
            - --etcd-servers=http://127.0.0.1:2379
            - --encryption-provider-config=/etc/encryption/configuration.json
            - --tls-cert-file=/etc/hub/tls.crt
            - --tls-private-key-file=/etc/hub/tls.key
            - --token-auth-file=/etc/hub/tokens.csv
            - --authorization-mode=RBAC
            - --service-account-issuer=https://muster-hub.{{ .Release.Namespace }}.svc
            - --service-account-key-file=/etc/hub/service-accounts.key
            - --service-account-signing-key-file=/etc/hub/service-accounts.key
            # No pod runs in a hub, so no webhook would answer, and nothing looks for the `kubernetes` Service.
            # Whether a claim may grow depends on its class in each member, which a hub does not know.
            - --disable-admission-plugins=ServiceAccount,MutatingAdmissionWebhook,ValidatingAdmissionWebhook,PersistentVolumeClaimResize
            - --endpoint-reconciler-type=none
            - --advertise-address=127.0.0.1
            # It accepts any template that a member might.
            - --allow-privileged
            - --service-cluster-ip-range=10.96.0.0/12,fd00:96::/112
            - --shutdown-watch-termination-grace-period=2s
            - --profiling=false
          args: {{ toJson $hub.apiServer.args }}
          ports: [{name: https, containerPort: 6443}]
          startupProbe: {httpGet: {scheme: HTTPS, path: /livez, port: https}, timeoutSeconds: 10, periodSeconds: 2, failureThreshold: 150}
          {{- if $hasQuorum }}
          # When its etcd is cut off from the others, only a restart makes its clients dial another pod.
          livenessProbe: {httpGet: {scheme: HTTPS, path: /livez, port: https}, timeoutSeconds: 10, failureThreshold: 3}
          {{- else }}
          livenessProbe: {httpGet: {scheme: HTTPS, path: "/livez?exclude=etcd", port: https}, timeoutSeconds: 10, failureThreshold: 6}
          {{- end }}
          readinessProbe: {httpGet: {scheme: HTTPS, path: /readyz, port: https}, timeoutSeconds: 10, periodSeconds: 5}
          resources: {{ toJson $hub.apiServer.resources }}
          # The upstream program has this file capability, and the kernel refuses to run it without.
          {{- include "muster.restricted" (list "NET_BIND_SERVICE") | nindent 10 }}
          volumeMounts:
            - {name: api-server, mountPath: /etc/hub, readOnly: true}
            - {name: encryption, mountPath: /etc/encryption, readOnly: true}
        - name: kube-controller-manager
          image: {{ $hub.controllerManager.image | quote }}
          command:
            - kube-controller-manager
            - --kubeconfig=/etc/hub/kubeconfig
            - --controllers=namespace-controller,garbage-collector-controller,persistentvolumeclaim-protection-controller,persistentvolume-protection-controller,clusterrole-aggregation-controller,serviceaccount-token-controller
            {{- /* An older release refuses to start if it is given this controller. */}}
            {{- if ge (regexFind ":v?1\\.[0-9]+" (base $hub.controllerManager.image) | splitList "." | last | atoi) 32 }}
            - --controllers=volumeattributesclass-protection-controller
            {{- end }}
            - --service-account-private-key-file=/etc/hub/service-accounts.key
            - --root-ca-file=/etc/hub/ca.crt
            - --leader-elect={{ not (empty $hasQuorum) }}
            - --secure-port=0
          args: {{ toJson $hub.controllerManager.args }}
          resources: {{ toJson $hub.controllerManager.resources }}
          {{- include "muster.restricted" list | nindent 10 }}
          volumeMounts: [{name: controller-manager, mountPath: /etc/hub, readOnly: true}]
        # It starts with the API server, and so never runs before that has a new key.
        - name: reencrypt
          {{- include "muster.hubHelper" . | nindent 10 }}
          args:
            - hub
            - reencrypt
            - --kubeconfig=/etc/hub/kubeconfig
            {{- toYaml $keyFlags | nindent 12 }}
            {{- if $hasQuorum }}
            - --pod=$(POD_NAME)
            - --pods=3
            {{- end }}
          volumeMounts:
            - {name: controller-manager, mountPath: /etc/hub, readOnly: true}
            - {name: data, mountPath: /var/lib/etcd}
        {{- if $hasQuorum }}
        - name: snapshots
          {{- include "muster.hubHelper" . | nindent 10 }}
          args:
            - hub
            - snapshots
            - --volume=/var/lib/etcd
            - --into={{ include "muster.snapshots" . }}
            - --every={{ dig "snapshots" "every" "1h" $hub }}
            - --keep={{ dig "snapshots" "keep" 24 $hub }}
            {{- include "muster.peerFlags" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: peers, mountPath: /etc/peers, readOnly: true}
            {{- if $snapshotVolume }}
            - {name: snapshots, mountPath: /var/lib/snapshots}
            {{- end }}
        {{- end }}
      volumes:
        # In memory, so that the keys are on none of the node's disks.
        - {name: encryption, emptyDir: {medium: Memory}}
        {{- include "muster.hubAccount" . | nindent 8 }}
        {{- if $hasQuorum }}
        - {name: etcd, emptyDir: {}}
        - name: peers
          secret:
            secretName: {{ include "muster.hubSecret" . }}
            items: [{key: etcd-ca.crt, path: ca.crt}, {key: etcd.crt, path: tls.crt}, {key: etcd.key, path: tls.key}]
        {{- with $snapshotVolume }}
        - {{ merge (dict "name" "snapshots") . | toJson }}
        {{- end }}
        {{- end }}
        - name: api-server
          secret:
            secretName: {{ include "muster.hubSecret" . }}
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
              - {key: tokens.csv, path: tokens.csv}
              - {key: service-accounts.key, path: service-accounts.key}
        - name: controller-manager
          secret:
            secretName: {{ include "muster.hubSecret" . }}
            items:
              - {key: controller-manager.kubeconfig, path: kubeconfig}
              - {key: ca.crt, path: ca.crt}
              - {key: service-accounts.key, path: service-accounts.key}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        {{- include "muster.hubClaim" . | nindent 8 }}
{{- end }}

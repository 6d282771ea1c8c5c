{{- /* Values that are each valid, and cannot work together. */ -}}
{{- if and .Values.hub.enabled .Values.host.kubeconfigSecret }}
{{- fail "hub.enabled and host.kubeconfigSecret each name a host; set only one" }}
{{- end }}
{{- $everything := list (dict "apiGroups" (list "*") "resources" (list "*")) }}
{{- if and (not (include "muster.hostIsHere" .)) (ne (toJson .Values.rbac.templates) (toJson $everything)) }}
{{- fail "rbac.templates narrows a role in this cluster, and muster has none here when its host is a hub" }}
{{- end }}
{{- if and .Values.hub.existingSecret .Values.hub.names }}
{{- fail "hub.names has no effect on hub.existingSecret; give the names when you make that Secret" }}
{{- end }}
{{- if and .Values.hub.enabled (not (include "muster.hasQuorum" .)) (not (dig "restore" "snapshot" "" .Values.hub)) }}
{{- if eq (dig "spec" "replicas" 0 (lookup "apps/v1" "StatefulSet" .Release.Namespace "muster-hub") | int) 3 }}
{{- fail "the hub has three replicas, and one alone would have no quorum; set hub.replicas to 3, or also set hub.restore.snapshot" }}
{{- end }}
{{- if dig "snapshots" "volume" dict .Values.hub }}
{{- fail "hub.snapshots.volume has no effect unless hub.replicas is 3" }}
{{- end }}
{{- end }}
{{- if and .Values.hub.enabled .Values.hub.existingSecret (include "muster.hasQuorum" .) }}
{{- $files := (lookup "v1" "Secret" .Release.Namespace .Values.hub.existingSecret).data }}
{{- if and $files (not (and (get $files "etcd-ca.crt") (get $files "etcd.crt") (get $files "etcd.key"))) }}
{{- fail "hub.existingSecret lacks etcd-ca.crt, etcd.crt or etcd.key, which three replicas need; see docs/hub.md" }}
{{- end }}
{{- end }}
{{- range .Values.hub.apiServer.args }}
{{- if eq (splitList "=" . | first) "--encryption-provider-config" }}
{{- fail "hub.apiServer.args cannot have --encryption-provider-config, which the chart sets from hub.encryption" }}
{{- end }}
{{- end }}
{{- if and .Values.inventory.enabled .Values.inventory.volume.persistentVolumeClaim (gt (int .Values.replicas) 1) }}
{{- fail "replicas cannot share the inventory's persistentVolumeClaim; set replicas to 1, or use an ephemeral volume" }}
{{- end }}
{{- if and .Values.inventory.kinds (not .Values.inventory.enabled) }}
{{- fail "inventory.kinds has no effect without inventory.enabled" }}
{{- end }}
{{- if and (dig "proxy" "url" "" .Values.AsMap) (not (dig "proxy" "enabled" false .Values.AsMap)) }}
{{- fail "proxy.url has no effect without proxy.enabled" }}
{{- end }}
{{- if and (dig "proxy" "enabled" false .Values.AsMap) (ne (dig "proxy" "service" "type" "ClusterIP" .Values.AsMap) "ClusterIP") (not .Values.proxy.url) }}
{{- fail "proxy.service.type exposes the proxy, so proxy.url must say where users reach it" }}
{{- end }}
{{- $values := dict "--tunnel-listen" "tunnel.enabled" "--proxy-listen" "proxy.enabled" "--proxy-url" "proxy.url" "--namespace" "the release's namespace" "--kubeconfig" "host.kubeconfigSecret" "--log-format" "logFormat" "--install-crds" "installCRDs" "--inventory-db" "inventory.enabled" "--listen" "the probes' port and ipv6" "--leader-elect" "its need for one writer" }}
{{- range .Values.args }}
{{- $flag := splitList "=" . | first }}
{{- with get $values $flag }}
{{- fail (printf "args cannot have %s, which the chart sets from %s" $flag .) }}
{{- end }}
{{- end }}

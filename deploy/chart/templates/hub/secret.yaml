{{- /*
The hub's credentials. What the Secret already holds is kept, and only what it lacks is made, so a part is rotated by
removing its key. Clients have tokens, because Helm cannot put a group in a certificate.
*/ -}}
{{- if and .Values.hub.enabled (not .Values.hub.existingSecret) }}
{{- $old := lookup "v1" "Secret" .Release.Namespace "muster-hub" }}
{{- $files := dict }}
{{- range $key, $data := $old.data }}{{ $_ := set $files $key (b64dec $data) }}{{ end }}
{{- $expires := dig "metadata" "annotations" "muster.dev/expires" "" $old }}
{{- $days := 3650 }}

{{- if not (and (get $files "ca.crt") (get $files "ca.key")) }}
{{- $authority := genCA "muster-hub-ca" $days }}
{{- $_ := set (set (unset $files "tls.crt") "ca.crt" $authority.Cert) "ca.key" $authority.Key }}
{{- $expires = dateInZone "2006-01-02" (now | dateModify (printf "%dh" (mul $days 24))) "UTC" }}
{{- end }}

{{- $service := printf "muster-hub.%s.svc" .Release.Namespace }}
{{- $names := concat (list $service (printf "%s.cluster.local" $service) "localhost" "127.0.0.1") .Values.hub.names }}
{{- if not (and (get $files "tls.crt") (get $files "tls.key") (eq (get $files "names") (join "\n" $names))) }}
{{- $addresses := list }}{{ $hosts := list }}
{{- range $names }}
{{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $hosts = append $hosts . }}{{ end }}
{{- end }}
{{- $authority := buildCustomCert (get $files "ca.crt" | b64enc) (get $files "ca.key" | b64enc) }}
{{- $serving := genSignedCert "muster-hub" $addresses $hosts $days $authority }}
{{- $_ := set (set (set $files "tls.crt" $serving.Cert) "tls.key" $serving.Key) "names" (join "\n" $names) }}
{{- end }}

{{- /* etcd has an authority of its own, so that rotating the other does not part its members. Its key is not kept. */}}
{{- if and (include "muster.hasQuorum" .) (not (and (get $files "etcd-ca.crt") (get $files "etcd.crt") (get $files "etcd.key"))) }}
{{- $authority := genCA "muster-hub-etcd-ca" $days }}{{ $pods := list }}
{{- range until 3 }}{{ $pods = append $pods (printf "muster-hub-%d.%s.svc" . $.Release.Namespace) }}{{ end }}
{{- $peer := genSignedCert "muster-hub-etcd" (list "127.0.0.1") $pods $days $authority }}
{{- $_ := set (set (set $files "etcd-ca.crt" $authority.Cert) "etcd.crt" $peer.Cert) "etcd.key" $peer.Key }}
{{- end }}

{{- if not (get $files "service-accounts.key") }}
{{- $_ := set $files "service-accounts.key" (genPrivateKey "ecdsa") }}
{{- end }}

{{- $tokens := "" }}
{{- range $user, $server := dict "admin" $service "muster" $service "controller-manager" "127.0.0.1" }}
{{- $token := get $files (printf "%s.token" $user) | default (randAlphaNum 48) }}
{{- $_ := set $files (printf "%s.token" $user) $token }}
{{- $tokens = printf "%s%s,%s,%s,system:masters\n" $tokens $token $user $user }}
{{- $cluster := dict "server" (printf "https://%s:6443" $server) "certificate-authority-data" (get $files "ca.crt" | b64enc) }}
{{- $kubeconfig := dict "apiVersion" "v1" "kind" "Config" "current-context" "hub"
      "clusters" (list (dict "name" "hub" "cluster" $cluster))
      "users" (list (dict "name" $user "user" (dict "token" $token)))
      "contexts" (list (dict "name" "hub" "context" (dict "cluster" "hub" "user" $user))) }}
{{- $_ := set $files (printf "%s.kubeconfig" $user) (toYaml $kubeconfig) }}
{{- end }}
{{- $_ := set $files "tokens.csv" $tokens -}}

apiVersion: v1
kind: Secret
metadata:
  {{- include "muster.metadata" (list "muster-hub" .) | nindent 2 }}
  annotations:
    # It stays with the volume, so that installing again brings the same hub back.
    helm.sh/resource-policy: keep
    muster.dev/expires: {{ quote $expires }}
data:
  {{- range $key, $text := $files }}
  {{ $key }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}

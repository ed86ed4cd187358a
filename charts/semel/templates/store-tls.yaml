{{- $own := values .Values.store.existingTLSSecrets | compact | len }}
{{- if not (has $own (list 0 3)) }}
{{- fail "store.existingTLSSecrets needs all of server, peer and client" }}
{{- end }}
{{- if and (not .Values.externalEtcd.endpoints) (eq $own 0) }}
{{- $members := include "semel.members" . | fromJsonArray }}
{{- $data := dict }}
{{- range list "server" "client" "peer" }}
{{- $_ := set $data . (include "semel.kept" (list $ (printf "store-%s" .))) }}
{{- end }}
{{- if not (and $data.server $data.client) }}
{{- $ca := genCA "semel-store" 3650 }}
{{- $_ := set $data "server" (include "semel.certificate" (list $ca "semel-store" (append $members "localhost"))) }}
{{- $_ := set $data "client" (include "semel.certificate" (list $ca "semel-client" nil)) }}
{{- end }}
{{- /* Peers have an authority of their own, so that no sidecar can pass for one. */}}
{{- if not $data.peer }}
{{- $_ := set $data "peer" (include "semel.certificate" (list (genCA "semel-store-peers" 3650) "semel-peer" $members)) }}
{{- end }}
{{- range $role, $content := $data }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "semel.metadata" (list $ (printf "store-%s" $role) "store") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- $content | nindent 2 }}
{{- end }}
{{- end }}

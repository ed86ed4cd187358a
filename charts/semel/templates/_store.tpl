{{/* The members' DNS names, as a JSON list. */}}
{{- define "semel.members" -}}
{{- $store := printf "%s-store" (include "semel.fullname" .) -}}
{{- $names := list -}}
{{- range until (int .Values.store.replicas) -}}
{{- $names = append $names (printf "%s-%d.%s.%s.svc" $store . $store $.Release.Namespace) -}}
{{- end -}}
{{- toJson $names -}}
{{- end }}

{{/* Takes (list $ ROLE): server, peer or client. */}}
{{- define "semel.storeTLSSecret" -}}
{{- $root := first . -}}
{{- get $root.Values.store.existingTLSSecrets (last .) | default (printf "%s-store-%s" (include "semel.fullname" $root) (last .)) -}}
{{- end }}

{{/* How a client reaches the store, built in or not, in the form of externalEtcd. */}}
{{- define "semel.etcd" -}}
{{- $external := .Values.externalEtcd -}}
{{- if $external.endpoints -}}
{{- if ne (empty $external.user) (empty $external.passwordSecret) }}{{ fail "externalEtcd.user and externalEtcd.passwordSecret go together" }}{{ end -}}
{{ toYaml $external }}
{{- else -}}
{{- if or $external.caSecret $external.clientCertSecret $external.user $external.passwordSecret }}{{ fail "externalEtcd needs endpoints" }}{{ end -}}
caSecret: {{ include "semel.storeTLSSecret" (list . "client") }}
clientCertSecret: {{ include "semel.storeTLSSecret" (list . "client") }}
endpoints:
  {{- range include "semel.members" . | fromJsonArray }}
  - https://{{ . }}:2379
  {{- end }}
{{- end -}}
{{- end }}

{{/* Variables rather than flags, so that `kubectl exec … semel calls list` needs none. */}}
{{- define "semel.clientEnv" -}}
{{- $etcd := include "semel.etcd" . | fromYaml -}}
- {name: SEMEL_LOG_LEVEL, value: {{ .Values.logLevel }}}
- {name: SEMEL_STATE, value: /tmp/state}
- {name: SEMEL_POLICY, value: /etc/semel/policy/policy.yaml}
- {name: SEMEL_SECRET_FILE, value: /etc/semel/store/secret}
- {name: SEMEL_ETCD, value: {{ join "," $etcd.endpoints | quote }}}
{{- if $etcd.caSecret }}
- {name: SEMEL_ETCD_CA, value: /etc/semel/store/ca.crt}
{{- end }}
{{- if $etcd.clientCertSecret }}
- {name: SEMEL_ETCD_CERT, value: /etc/semel/store/tls.crt}
- {name: SEMEL_ETCD_KEY, value: /etc/semel/store/tls.key}
{{- end }}
{{- if $etcd.user }}
- {name: SEMEL_ETCD_USER, value: {{ quote $etcd.user }}}
- {name: SEMEL_ETCD_PASSWORD_FILE, value: /etc/semel/store/password}
{{- end }}
{{- end }}

{{- define "semel.clientMounts" -}}
- {name: tmp, mountPath: /tmp}
- {name: policy, mountPath: /etc/semel/policy, readOnly: true}
- {name: store, mountPath: /etc/semel/store, readOnly: true}
{{- end }}

{{- define "semel.clientVolumes" -}}
{{- $etcd := include "semel.etcd" . | fromYaml -}}
- name: tmp
  emptyDir: {}
- name: policy
  configMap: {name: {{ include "semel.fullname" . }}-policy}
- name: store
  projected:
    sources:
      - secret:
          name: {{ .Values.secret.existingSecret | default (printf "%s-secret" (include "semel.fullname" .)) | quote }}
          items: [{key: secret, path: secret}]
      {{- with $etcd.caSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: ca.crt, path: ca.crt}]
      {{- end }}
      {{- with $etcd.clientCertSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
      {{- end }}
      {{- with $etcd.passwordSecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: password, path: password}]
      {{- end }}
{{- end }}

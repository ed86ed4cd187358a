{{- /* The certificate is made here because the webhook must name the same authority. */}}
{{- $name := printf "%s-control" (include "semel.fullname" .) }}
{{- $ca := "" }}
{{- if .Values.control.existingTLSSecret }}
{{- $ca = dig "data" "ca.crt" "" (lookup "v1" "Secret" .Release.Namespace .Values.control.existingTLSSecret) }}
{{- else }}
{{- $data := include "semel.kept" (list . "control-tls") }}
{{- if not $data }}
{{- $data = include "semel.certificate" (list (genCA "semel-control" 3650) "semel-control" (list (printf "%s.%s.svc" $name .Release.Namespace))) }}
{{- end }}
{{- $ca = get (fromYaml $data) "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "semel.metadata" (list . "control-tls" "control") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- $data | nindent 2 }}
{{- end }}
{{- if .Values.injector.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "semel.fullname" . }}-{{ .Release.Namespace }}
  labels:
    {{- include "semel.labels" (list . "control") | nindent 4 }}
  {{- with .Values.injector.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  {{- range $labelled := list "namespace" "pod" }}
  - name: {{ $labelled }}.inject.semel.dev
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
        - {key: semel.dev/inject, operator: {{ eq $labelled "namespace" | ternary "In" "NotIn" }}, values: [enabled]}
    objectSelector:
      matchExpressions:
        {{- if eq $labelled "namespace" }}
        - {key: semel.dev/inject, operator: NotIn, values: [disabled]}
        {{- else }}
        - {key: semel.dev/inject, operator: In, values: [enabled]}
        {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}, port: 8443, path: /inject}
      {{- with $ca }}
      caBundle: {{ . }}
      {{- end }}
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: {{ $.Values.injector.failurePolicy }}
    timeoutSeconds: 10
  {{- end }}
{{- end }}

{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "semel.metadata" (list . "services" "monitoring") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: semel
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "semel.metadata" (list . "sidecars" "monitoring") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {semel.dev/injected: "true"}
  podMetricsEndpoints:
    - {port: semel-admin, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}

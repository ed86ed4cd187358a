{{- if .Values.prometheusRule.enabled }}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $kept := list }}
{{- $names := list }}
{{- range $group.rules }}
  {{- $names = append $names .alert }}
  {{- if not (has .alert $.Values.prometheusRule.without) }}
    {{- $kept = append $kept . }}
  {{- end }}
{{- end }}
{{- range .Values.prometheusRule.without }}
  {{- if not (has . $names) }}
    {{- fail (printf "prometheusRule.without: there is no alert %s; there are %s" . (join ", " $names)) }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "semel.metadata" (list . "alerts" "monitoring") | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- toYaml $kept | nindent 8 }}
{{- end }}

apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "semel.metadata" (list . "policy" "control") | nindent 2 }}
data:
  policy.yaml: {{ include "semel.policy" . | toJson }}
  {{- with .Values.upstreamCAs }}
  upstream-ca.pem: {{ toJson . }}
  {{- end }}

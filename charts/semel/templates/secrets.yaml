{{- if not .Values.secret.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "semel.metadata" (list . "secret" "store") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  {{- include "semel.kept" (list . "secret") | default (printf "secret: %s" (randAlphaNum 64 | b64enc)) | nindent 2 }}
{{- end }}
{{- if not .Values.control.existingTokenSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "semel.metadata" (list . "console-token" "control") | nindent 2 }}
data:
  {{- include "semel.kept" (list . "console-token") | default (printf "token: %s" (randAlphaNum 48 | b64enc)) | nindent 2 }}
{{- end }}

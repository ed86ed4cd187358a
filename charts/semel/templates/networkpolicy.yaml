{{- if .Values.networkPolicy.enabled }}
{{- $metricsFrom := ternary .Values.networkPolicy.metricsFrom (list) .Values.serviceMonitor.enabled | default list }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "semel.metadata" (list . "control" "control") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "semel.selector" (list . "control") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # From anywhere, since no selector can name the API server.
    - ports: [{port: 8443}]
    {{- with concat (.Values.networkPolicy.consoleFrom | default list) $metricsFrom }}
    - ports: [{port: 8080}]
      from: {{ toJson . }}
    {{- end }}
    {{- if .Values.control.xds.enabled }}
    - ports: [{port: 18000}]
      from:
        - namespaceSelector: {}
          podSelector: {matchLabels: {semel.dev/injected: "true"}}
    {{- end }}
{{- if not .Values.externalEtcd.endpoints }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "semel.metadata" (list . "store" "store") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "semel.selector" (list . "store") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2379}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: semel
              app.kubernetes.io/instance: {{ quote .Release.Name }}
        - podSelector: {matchLabels: {semel.dev/injected: "true"}}
          {{- with .Values.injector.namespaces }}
          namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
          {{- else }}
          namespaceSelector: {}
          {{- end }}
    - ports: [{port: 2380}]
      from:
        - podSelector:
            matchLabels:
              {{- include "semel.selector" (list . "store") | nindent 14 }}
    {{- with $metricsFrom }}
    - ports: [{port: 2381}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}

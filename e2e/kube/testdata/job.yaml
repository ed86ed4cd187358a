# Meets the restricted Pod Security level, and brings an authority of its own.
apiVersion: batch/v1
kind: Job
metadata:
  name: refund
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {semel.dev/inject: enabled}
      annotations: {semel.dev/capture: env}
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: localhost/agent:test
          args: [post, "https://private.example/refunds", post, "https://private.example/refunds", kube, /livez]
          env:
            - {name: SSL_CERT_FILE, value: /corp/ca.pem}
          volumeMounts:
            - {name: corp, mountPath: /corp}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: corp
          configMap: {name: corp}

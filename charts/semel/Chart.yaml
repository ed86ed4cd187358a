apiVersion: v2
name: semel
description: A sidecar that makes AI agents' side effects happen once, without changing the agents
type: application
version: 0.1.0
appVersion: 0.1.0
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
sources:
  - https://github.com/semel-proxy/semel
keywords: [agents, idempotency, sidecar, etcd]

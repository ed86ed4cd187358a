apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://203.0.113.1", certificate-authority: /run/cluster/apiserver.crt}}]
users: [{name: admin, user: {token: admin}}]

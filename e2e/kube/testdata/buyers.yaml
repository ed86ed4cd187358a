apiVersion: apps/v1
kind: Deployment
metadata:
  name: buyer
spec:
  replicas: 2
  selector:
    matchLabels: {app: buyer}
  template:
    metadata:
      labels: {app: buyer, semel.dev/task: trip-7}
    spec:
      containers:
        - name: agent
          image: localhost/agent:test
          args: [post, "https://shop.example/orders", kube, /livez, sleep, 24h]

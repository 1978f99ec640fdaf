apiVersion: apps/v1
kind: Deployment
metadata:
  name: deftstream-trainer
spec:
  # A stream must never have two, and nothing but this keeps a second one out.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: trainer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: trainer}
    spec:
      containers:
        # It listens on no port, so it has no probe. `deftstream status` reads its heartbeat.
        - name: deftstream
          args: [trainer]
          env:
            - name: OMP_NUM_THREADS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}

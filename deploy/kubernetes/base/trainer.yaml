apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: deftstream-trainer
spec:
  # A stream must never have two. A Deployment would start another while one is being evicted.
  replicas: 1
  podManagementPolicy: Parallel # or a pod that keeps failing would not be replaced by its fix
  serviceName: deftstream-trainer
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

apiVersion: apps/v1
kind: Deployment
metadata:
  name: deftstream-console
spec:
  replicas: 1 # a sign-in holds for one process
  selector:
    matchLabels: {app.kubernetes.io/component: console}
  template:
    metadata:
      labels: {app.kubernetes.io/component: console}
    spec:
      containers:
        - name: deftstream
          args: [console]
          env:
            - name: OMP_NUM_THREADS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          ports:
            - {name: http, containerPort: 8710}
          # It answers once it has read the archive's alerts and labels.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 20
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 6Gi} # an explanation rebuilds a worker's history
---
apiVersion: v1
kind: Service
metadata:
  name: deftstream-console
spec:
  selector: {app.kubernetes.io/component: console}
  ports:
    - {name: http, port: 8710, targetPort: http}

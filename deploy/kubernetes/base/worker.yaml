apiVersion: apps/v1
kind: Deployment
metadata:
  name: deftstream-worker
spec:
  # One scores, and the other takes over once it has been silent for kafka.session_timeout.
  replicas: 2
  minReadySeconds: 30 # so that an update stops at a pod that falls over soon after it starts
  strategy:
    # No spare pod, which under the GPU option would wait for a spare GPU.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
      containers:
        - name: deftstream
          args: [worker]
          env:
            # Torch counts the node's cores, not the pod's.
            - name: OMP_NUM_THREADS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 6Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: deftstream-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a worker that is not ready is the one to scrape
  selector: {app.kubernetes.io/component: worker}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: deftstream-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: worker}

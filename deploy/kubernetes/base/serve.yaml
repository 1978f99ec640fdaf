apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: deftstream-serve
spec:
  replicas: 2
  minReadySeconds: 30
  podManagementPolicy: Parallel
  serviceName: deftstream-serve
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
  template:
    metadata:
      labels: {app.kubernetes.io/component: serve}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8720"}
    spec:
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: serve}
      containers:
        - name: deftstream
          args: [serve]
          env:
            - name: OMP_NUM_THREADS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          ports:
            - {name: http, containerPort: 8720}
          lifecycle:
            # It answers on until the Service has stopped sending it requests.
            preStop: {exec: {command: [sleep, "5"]}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: "2", memory: 4Gi} # and no limit of CPU, since throttling delays answers
            limits: {memory: 6Gi}
  # The journal holds decisions that are yet to be sent, so it must outlast its pod.
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: deftstream-serve
spec:
  selector: {app.kubernetes.io/component: serve}
  ports:
    - {name: http, port: 8720, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: deftstream-serve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: serve}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: deftstream
          image: deftstream-cuda
          env:
            # GKE mounts the driver here, and adds it to no search path. Elsewhere it is harmless.
            - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
          resources:
            limits: {nvidia.com/gpu: 1}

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
          resources:
            limits: {nvidia.com/gpu: 1}

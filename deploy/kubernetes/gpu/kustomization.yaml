# The same, with a GPU for each worker and for the trainer. It needs NVIDIA's device plugin.
# Training gains the most, so with one GPU to spare, take `worker` out of the target's name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../base]

patches:
  - path: gpu.yaml
    target: {kind: "Deployment|StatefulSet", name: "deftstream-(worker|trainer)"}

images:
  - {name: deftstream-cuda, newName: deftstream, newTag: cuda}

# One stream, on a Kafka, an MLflow and a bucket that you already run. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [worker.yaml, trainer.yaml, console.yaml]

labels:
  - pairs: {app.kubernetes.io/name: deftstream}
    includeSelectors: true

# Its name ends in a hash, so a change to the file restarts every pod.
configMapGenerator:
  - name: deftstream
    files: [deftstream.toml]

patches:
  - path: pod.yaml
    target: {kind: "Deployment|StatefulSet"}

images:
  - {name: deftstream, newName: deftstream, newTag: cpu}

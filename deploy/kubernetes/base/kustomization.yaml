# One stream, on a Kafka, an MLflow and a bucket that you already run. See docs/guides/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [worker.yaml, serve.yaml, trainer.yaml, console.yaml]

labels:
  - pairs: {app.kubernetes.io/name: deftstream}
    includeSelectors: true

configMapGenerator:
  # Its name ends in a hash, so a change to the file restarts every pod.
  - name: deftstream
    files: [deftstream.toml]
  # Its name stays, so a change reaches the running pods.
  - name: deftstream-rules
    files: [rules.toml]
    options: {disableNameSuffixHash: true}

patches:
  - path: pod.yaml
    target: {kind: "Deployment|StatefulSet"}

images:
  - {name: deftstream, newName: deftstream, newTag: cpu}

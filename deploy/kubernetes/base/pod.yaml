# What the pods of all three share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: deftstream
          image: deftstream
          env:
            - {name: DEFTSTREAM_LOG_FORMAT, value: json}
          envFrom:
            - secretRef: {name: deftstream}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/deftstream}
            - {name: config, mountPath: /var/lib/deftstream/deftstream.toml, subPath: deftstream.toml}
            - {name: scratch, mountPath: /tmp}
            - {name: files, mountPath: /run/secrets, readOnly: true}
      volumes:
        # The stream's state is in Kafka and the archive. The home holds only caches.
        - {name: home, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: deftstream}}
        - {name: files, secret: {secretName: deftstream-files, optional: true}}

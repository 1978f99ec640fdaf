# What the pods of all four share.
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
            - {name: rules, mountPath: /etc/deftstream/rules, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            # Not /run/secrets, under which a cluster mounts the tokens of a pod's identity.
            - {name: files, mountPath: /etc/deftstream/secrets, readOnly: true}
      volumes:
        # The stream's state is in Kafka and the archive. The home holds only caches, but for
        # a server's, whose claim of the same name takes this one's place.
        - {name: home, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: deftstream}}
        - {name: rules, configMap: {name: deftstream-rules}}
        - {name: files, secret: {secretName: deftstream-files, optional: true}}

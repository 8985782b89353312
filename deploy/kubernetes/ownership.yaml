# Gives both volumes to the server's user, since most ReadWriteMany drivers ignore fsGroup. Where root may not
# do that (NFS with root_squash, or a restricted namespace), set the owner in the storage class and drop this.
apiVersion: batch/v1
kind: Job
metadata:
  name: omnivoice-ownership
spec:
  ttlSecondsAfterFinished: 60 # A Job cannot be changed, so it must be gone by the next apply.
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      containers:
        - name: chown
          image: omnivoice-rt
          command: [chown, "10001:10001", /voices, /models]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: voices, mountPath: /voices}
            - {name: models, mountPath: /models}
      volumes:
        - name: voices
          persistentVolumeClaim: {claimName: voices}
        - name: models
          persistentVolumeClaim: {claimName: models}

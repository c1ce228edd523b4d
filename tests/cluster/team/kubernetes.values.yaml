# Goes after values.yaml.
containerMode:
  type: kubernetes
  kubernetesModeWorkVolumeClaim:
    accessModes: [ReadWriteOnce]
    storageClassName: work
    resources:
      requests: {storage: 1Gi}

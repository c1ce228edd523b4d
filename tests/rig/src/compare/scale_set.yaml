---
apiVersion: actions.github.com/v1alpha1
kind: AutoscalingRunnerSet
metadata:
  name: builders
  namespace: runners
  labels:
    app.kubernetes.io/name: builders
    app.kubernetes.io/component: autoscaling-runner-set
spec:
  githubConfigUrl: https://github.test/org
  githubConfigSecret: builders
  maxRunners: 50
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: runner
          image: registry.example.com/actions-runner:2.336.0
          command: [/home/runner/run.sh]
          env:
            - name: DOCKER_HOST
              value: unix:///var/run/docker.sock
          resources:
            requests: {cpu: "2", memory: 4Gi}
          volumeMounts:
            - {name: work, mountPath: /home/runner/_work}
            - {name: socket, mountPath: /var/run}
        - name: dind
          image: docker:dind
          args: [dockerd, --host=unix:///var/run/docker.sock]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: work, mountPath: /home/runner/_work}
            - {name: socket, mountPath: /var/run}
      volumes:
        - {name: work, emptyDir: {}}
        - {name: socket, emptyDir: {}}

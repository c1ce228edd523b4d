{{/* The variables of the runners' policy that tell whether the runner's docker command leads to a sidecar. */}}
{{- define "runner-supervisor.policy.dind" }}
    - name: dinds
      expression: >-
        variables.containers.transformList(i, c,
          (i < size(object.spec.containers) ? i != variables.runner : c.?restartPolicy.orValue('') == 'Always')
          && (c.name in ['dind', 'docker'] || c.?image.orValue('').contains('dind')
            || variables.commandLines[i].exists(word, word.contains('dockerd'))), c)
    # $( marks a value that the manifest does not show.
    - name: dockerHost
      expression: >-
        variables.chosenVariables.map(e, e.name == 'DOCKER_HOST' && (has(e.valueFrom) || e.?value.orValue('') != ''),
          string(e.?value.orValue('$(')))[?0]
        .orValue(has(variables.containers[variables.runner].envFrom) ? '$(' : 'unix:///run/docker.sock')
    # The runner's mounts that hold the socket. In the usual images /var/run is a link to /run.
    - name: socketMounts
      expression: >-
        variables.containers[variables.runner].?volumeMounts.orValue([]).filter(m,
          (variables.dockerHost + '/').replace(':///var/run/', ':///run/')
          .startsWith(('unix://' + (m.mountPath + '/').replace('//', '/')).replace(':///var/run/', ':///run/')))
    # A socket on a hostPath is the node's.
    - name: needsDindAnnounced
      expression: >-
        size(variables.dinds) > 0 && !variables.dockerHost.contains('$(')
        && !variables.chosenVariables.exists(e, e.name in ['RUNNER_WAIT_FOR_DOCKER_IN_SECONDS', 'DOCKER_ENABLED'])
        && (variables.dockerHost.matches(r'^(tcp://)?(localhost|127(\.\d+){3}|\[::1\])(:\d+)?/?$')
          || variables.socketMounts.exists(m,
            !variables.socketMounts.exists(deeper, size(deeper.mountPath) > size(m.mountPath) && deeper.name != m.name)
            && !object.spec.volumes.exists(v, v.name == m.name && has(v.hostPath))
            && variables.dinds.exists(dind, dind.?volumeMounts.orValue([]).exists(its, its.name == m.name))))
{{- end }}

{{/* The variables of the runners' policy that describe the pod as it is. */}}
{{- define "runner-supervisor.policy.reading" }}
    # These have an item for each container, with the init containers last.
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    - name: paths
      expression: >-
        object.spec.containers.transformList(i, c, '/spec/containers/' + string(i))
        + object.spec.?initContainers.orValue([]).transformList(i, c, '/spec/initContainers/' + string(i))
    - name: commandLines
      expression: variables.containers.map(c, c.?command.orValue([]) + c.?args.orValue([]))
    # The last two parts of the image's path, without its tag and digest.
    - name: imageNames
      expression: variables.containers.map(c, c.?image.orValue('').split('@')[0].find('([^/]*/)?[^/]*$').find('([^/]*/)?[^/:]*'))
    # The arguments that stand for its own preStop hook. The kubelet makes no request to a port name that the container lacks.
    # CEL cannot flatten a list here, so the words are joined as lines and split again.
    - name: ownHooks
      expression: >-
        variables.containers.map(c, c.?lifecycle.?preStop.?exec.?command.hasValue() ? dyn(['--'] + c.lifecycle.preStop.exec.command)
          : c.?lifecycle.?preStop.?sleep.hasValue() ? dyn(['--sleep', string(c.lifecycle.preStop.sleep.seconds)])
          : !c.?lifecycle.?preStop.?httpGet.hasValue() ? dyn([])
          : dyn([c.lifecycle.preStop.httpGet].map(get,
            (string(get.port).matches('^[0-9]+$') ? [string(get.port)]
              : c.?ports.orValue([]).filter(p, p.?name.orValue('') == get.port).map(p, string(p.containerPort)))
            .map(port, (['--get', string(get.scheme).lowerAscii() + '://'
                + (!has(get.host) ? 'localhost' : get.host.contains(':') ? '[' + string(get.host) + ']' : string(get.host))
                + ':' + port + (get.path.startsWith('/') ? '' : '/') + string(get.path)]
              + get.?httpHeaders.orValue([]).map(h, '--header\n' + string(h.name) + ': ' + string(h.value))
            ).join('\n').split('\n'))[?0].orValue([]))[0]))

    # These are indexes of containers.
    - name: runner
      expression: object.spec.containers.map(c, c.name).indexOf('runner')
    # Kubernetes itself stops a native dockerd or mesh proxy after the runner, and neither ignores that.
    - name: sidecars
      expression: >-
        variables.containers.transformList(i, c, i < size(object.spec.containers) ? i != variables.runner
          : c.?restartPolicy.orValue('') == 'Always' && !(c.name in ['istio-proxy', 'linkerd-proxy'])
            && (has(c.command) || c.?lifecycle.?preStop.hasValue() || !(c.?args[?0].orValue('-').startsWith('-')
              ? variables.imageNames[i].matches('(^|/)docker$') : c.args[0].matches(r'(^|/)dockerd(-entrypoint\.sh)?$'))), i)
    - name: changed
      expression: "[variables.runner] + variables.sidecars"

    # The entrypoint and the CMD of a public image, for a runner that has no command.
    - name: knownImage
      expression: >-
        {'actions/actions-runner': [[], []],
          {{- range list "github-runner" "docker-github-actions-runner" }}
          'myoung34/{{ . }}': [['/entrypoint.sh'], ['./bin/Runner.Listener', 'run', '--startuptype', 'service']],
          {{- end }}
          {{- range $publisher := list "summerwind" "actions-runner-controller" }}
          {{- range list "" "-dind" "-dind-rootless" }}
          '{{ $publisher }}/actions-runner{{ . }}': [['/bin/bash', '-c'], ['entrypoint{{ . }}.sh']],
          {{- end }}
          {{- end }}
        }[?variables.imageNames[variables.runner]].orValue([])

    # The variables of policy.env that the runner does not set itself.
    - name: settings
      expression: >-
        dyn([{{ range $name, $value := .Values.policy.env }}{'name': {{ toJson $name }}, 'value': {{ toJson $value }}}, {{ end }}])
        .filter(s, !variables.containers[variables.runner].?env.orValue([]).exists(e, e.name == s.name))
    - name: chosenVariables
      expression: variables.containers[variables.runner].?env.orValue([]) + variables.settings
    {{- include "runner-supervisor.policy.dind" . }}
    - name: givenVariables
      expression: >-
        variables.chosenVariables
        + (variables.needsDindAnnounced ? [dyn({'name': 'RUNNER_WAIT_FOR_DOCKER_IN_SECONDS', 'value': '120'})] : [])
    {{- include "runner-supervisor.policy.relay" . }}
    # These have an item for each container again, and count the runner's new variables in.
    - name: variableLists
      expression: >-
        variables.containers.transformList(i, c, i == variables.runner ? variables.runnersVariables : c.?env.orValue([]))
    - name: variableNames
      expression: variables.variableLists.map(list, list.map(e, e.name))
    # The variables that are not empty. Of several with one name, the kubelet takes the last. $( marks one that it fills in.
    - name: environments
      expression: >-
        variables.variableLists.transformList(i, list, list.transformMapEntry(j, e,
          j == variables.variableNames[i].lastIndexOf(e.name) && (e.?value.orValue('') != '' || has(e.valueFrom)),
          {string(e.name): string(e.?value.orValue('$('))}))
    - name: inKubernetesMode
      expression: >-
        ['ACTIONS_RUNNER_CONTAINER_HOOKS', 'ACTIONS_RUNNER_POD_NAME'].all(name, name in variables.environments[variables.runner])

    - name: copy
      expression: variables.environments[variables.runner][?'RUNNER_TERMINATION_GRACE_PERIOD'].orValue('').trim().lowerAscii()
    - name: copyAsNumber
      expression: >-
        !variables.copy.matches(r'^\d+(\.\d+)?$|^(\d+(\.\d+)? *(w(eeks?)?|d(ays?)?|h(ours?|rs?)?|m(in(ute)?s?)?|s(ec(ond)?s?)?) *)+$') ? -1.0
        : variables.copy.findAll('[0-9.]+ *[a-z]?').map(part, double(part.find('[0-9.]+'))
          * {'w': 604800.0, 'd': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0, '': 1.0}[part.find('[a-z]')]).sum()
    # Rounded up. It is negative unless the supervisor reads the copy as a duration, which is a year at most.
    - name: copySeconds
      expression: >-
        variables.copyAsNumber > 31536000.0 ? -1
        : int(variables.copyAsNumber) + (variables.copyAsNumber > double(int(variables.copyAsNumber)) ? 1 : 0)
    # The API server has filled in its default of 30 by now.
    - name: grace
      expression: >-
        object.spec.terminationGracePeriodSeconds != 30 ? int(object.spec.terminationGracePeriodSeconds)
        : variables.copySeconds >= 0 ? variables.copySeconds : {{ int .Values.policy.gracePeriodSeconds }}

    # Each container's state dir and then its mount paths, ending in a slash. In the usual images /var/run is a link to /run.
    - name: dirs
      expression: >-
        variables.containers.transformList(i, c,
          ([variables.environments[i][?'RUNNER_STATE_DIR'].orValue('/run/runner-supervisor')] + c.?volumeMounts.orValue([]).map(m, m.mountPath))
          .map(path, (path + '/').replace('//', '/')).map(path, path.startsWith('/var/run/') ? path.substring(4) : path))
    # The volume and the path in it that hold each container's state dir, or an empty list.
    - name: statePlaces
      expression: >-
        variables.dirs.transformList(i, dirs, dirs.transformList(j, dir,
          j > 0 && dirs[0].startsWith(dir) && !dirs.exists(k, deeper, k > 0 && dirs[0].startsWith(deeper) && size(deeper) > size(dir)),
          [variables.containers[i].volumeMounts[j - 1]].map(m, m.name + '/' + m.?subPath.orValue('') + '/' + dirs[0].substring(size(dir)))[0]
            .replace('//', '/')))
{{- end }}

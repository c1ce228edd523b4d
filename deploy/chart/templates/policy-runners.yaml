{{- /*
Does to a scale set's pod what `runner-supervisor inject` does; tests/cluster/cases/policy.sh compares the two.
A literal list or map in this CEL has values of one type, hence dyn(). A variable is evaluated only when it is used.
*/ -}}
{{- if .Values.policy.enabled }}
{{- $dir := "/opt/runner-supervisor" }}
{{- $binary := print $dir "/runner-supervisor" }}
{{ include "runner-supervisor.policy" (dict "root" . "name" .Release.Name "label" `{key: actions-ephemeral-runner, operator: In, values: ["True"]}`) }}
  variables:
    - name: containers
      expression: object.spec.containers
    - name: runnerIndex
      expression: variables.containers.map(c, c.name).indexOf('runner')
    - name: runner
      expression: variables.containers[variables.runnerIndex]
    - name: env
      expression: variables.runner.?env.orValue([])
    - name: paths
      expression: variables.containers.transformList(i, c, '/spec/containers/' + string(i))
    - name: runnerPath
      expression: variables.paths[variables.runnerIndex]
    - name: dindIndexes
      expression: >-
        variables.containers.transformList(i, c, i != variables.runnerIndex && (
          c.name in ['dind', 'docker'] || c.image.contains('dind')
          || (c.?command.orValue([]) + c.?args.orValue([])).exists(word, word.contains('dockerd'))), i)
    - name: changedIndexes
      expression: "[variables.runnerIndex] + variables.dindIndexes"

    # Which pods are left alone.
    - name: onWindows
      expression: >-
        object.spec.?os.?name.orValue('') == 'windows' || object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') == 'windows'
    - name: supervised
      expression: >-
        (variables.runner.command + variables.runner.?args.orValue([]))
          .exists(word, word.matches(r'''(^|[\s/;&|("'])runner-supervisor($|[\s;&|)"'])'''))
    # Ignore does not cover a pod that the patch makes invalid, and ARC gives such a runner up.
    - name: clashes
      expression: >-
        object.spec.?volumes.orValue([]).exists(v, v.name.matches('^runner-supervisor(-state|-job-pod)?$'))
        || (variables.containers + object.spec.?initContainers.orValue([])).exists(c, c.name == 'install-runner-supervisor')
        || variables.changedIndexes.exists(i,
          (variables.containers[i].?volumeMounts.orValue([]).map(m, m.mountPath)
            + variables.containers[i].?volumeDevices.orValue([]).map(d, d.devicePath))
          .exists(path, path.matches('^{{ $dir }}(-state|-job-pod)?(/|$)')))
    # A pod's own resources must cover each of its init containers.
    - name: tooSmall
      expression: >-
        {'cpu': '100m', 'memory': '32Mi'}.exists(resource, needed,
          quantity(object.spec.?resources.?requests[?resource].orValue(needed)).isLessThan(quantity(needed)))
    - name: leftAlone
      expression: >-
        variables.runnerIndex < 0 || !has(variables.runner.command)
        || variables.onWindows || variables.supervised || variables.clashes || variables.tooSmall

    # From here on, a list of {path: value} is a part of the patch: only a mutation may name the type JSONPatch.
    # A patch cannot append to a list that is missing. One that stays empty is dropped again.
    - name: addLists
      expression: >-
        (has(object.spec.volumes) ? [] : [{'/spec/volumes': dyn([])}])
        + (has(object.spec.initContainers) ? [] : [{'/spec/initContainers': dyn([])}])
        + (has(object.metadata.annotations) ? [] : [{'/metadata/annotations': dyn({})}])
        + variables.changedIndexes.map(i, !has(variables.containers[i].env),
          {variables.paths[i] + '/env': dyn([])})
        + variables.changedIndexes.map(i, !has(variables.containers[i].volumeMounts),
          {variables.paths[i] + '/volumeMounts': dyn([])})
        + variables.changedIndexes.map(i, !has(variables.containers[i].lifecycle),
          {variables.paths[i] + '/lifecycle': dyn({})})

    - name: addBinary
      expression: >-
        [{'/spec/volumes/-': dyn({'name': dyn('runner-supervisor'), 'emptyDir': dyn({})})},
         {'/spec/initContainers/0': dyn({
          'name': dyn('install-runner-supervisor'),
          'image': dyn({{ include "runner-supervisor.image" . }}),
          'args': dyn(['install', '{{ $dir }}']),
          'resources': dyn({'requests': {'cpu': '100m', 'memory': '32Mi'}, 'limits': {'cpu': '100m', 'memory': '32Mi'}}),
          'securityContext': dyn({
            'runAsNonRoot': dyn(true), 'readOnlyRootFilesystem': dyn(true), 'allowPrivilegeEscalation': dyn(false),
            'capabilities': dyn({'drop': ['ALL']}), 'seccompProfile': dyn({'type': 'RuntimeDefault'})}),
          'volumeMounts': dyn([{'name': 'runner-supervisor', 'mountPath': '{{ $dir }}'}])})}]
        + (object.spec.?securityContext.?runAsUser.orValue(1) != 0 ? []
          : [{'/spec/initContainers/0/securityContext/runAsUser': dyn(65532)}])
        + variables.changedIndexes.map(i, {variables.paths[i] + '/volumeMounts/-':
          dyn({'name': dyn('runner-supervisor'), 'mountPath': dyn('{{ $dir }}'), 'readOnly': dyn(true)})})

    - name: setCommand
      expression: >-
        [{variables.runnerPath + '/command': dyn(
          variables.runner.command in [['/home/runner/run.sh'], ['/actions-runner/run.sh']] && !has(variables.runner.args)
            ? ['{{ $binary }}'] : ['{{ $binary }}', '--'] + variables.runner.command)}]

    # Of several variables with one name, the kubelet takes the last.
    - name: copyIndex
      expression: variables.env.map(e, e.name).lastIndexOf('RUNNER_TERMINATION_GRACE_PERIOD')
    - name: copy
      expression: "variables.copyIndex < 0 ? '' : variables.env[variables.copyIndex].?value.orValue('').trim().lowerAscii()"
    - name: copyIsDuration
      expression: variables.copy.matches('^([0-9]+|([0-9]+ *[dhms] *)+)$')
    - name: copySeconds
      expression: >-
        variables.copy.findAll('[0-9]+ *[dhms]?')
          .map(part, int(part.find('[0-9]+')) * {'d': 86400, 'h': 3600, 'm': 60, 's': 1, '': 1}[part.find('[dhms]')]).sum()
    # The API server has filled in its default of 30 by now.
    - name: grace
      expression: >-
        object.spec.terminationGracePeriodSeconds != 30 ? int(object.spec.terminationGracePeriodSeconds)
          : variables.copyIsDuration ? variables.copySeconds : {{ int .Values.policy.gracePeriodSeconds }}
    - name: setGrace
      expression: >-
        [{'/spec/terminationGracePeriodSeconds': dyn(variables.grace)}]
        + (variables.copyIndex < 0
          ? [{variables.runnerPath + '/env/-':
              dyn({'name': 'RUNNER_TERMINATION_GRACE_PERIOD', 'value': string(variables.grace)})}]
          : variables.copy == 'pod' || has(variables.env[variables.copyIndex].valueFrom)
            || variables.copyIsDuration && variables.copySeconds == variables.grace ? []
          : [{variables.runnerPath + '/env/' + string(variables.copyIndex) + '/value':
              dyn(string(variables.grace))}])

    # Each container's own preStop hook as a command. It is empty for no hook, and for one that no command can stand for.
    - name: ownHooks
      expression: >-
        variables.containers.map(c, c.?lifecycle.?preStop.?sleep.hasValue()
          ? ['sleep', string(c.lifecycle.preStop.sleep.seconds)] : c.?lifecycle.?preStop.?exec.?command.orValue([]))
    - name: setHooks
      expression: >-
        variables.changedIndexes.map(i, size(variables.ownHooks[i]) > 0 || !variables.containers[i].?lifecycle.?preStop.hasValue(),
          {variables.paths[i] + '/lifecycle/preStop': dyn({'exec': {'command':
            size(variables.ownHooks[i]) == 0
              ? (i == variables.runnerIndex ? ['{{ $binary }}', 'prestop', '--kubelet'] : ['{{ $binary }}', 'sidecar-prestop'])
              : ['/bin/sh', '-c',
                  i == variables.runnerIndex ? '"$@"; exec {{ $binary }} prestop --kubelet' : '{{ $binary }} sidecar-prestop; exec "$@"',
                  'sh'] + variables.ownHooks[i]} })})

    - name: runVolumes
      expression: >-
        variables.containers.map(c, c.?volumeMounts.orValue([]).map(m, m.mountPath.matches('^(/var)?/run/?$'), m.name))
    - name: shareState
      expression: >-
        variables.dindIndexes.all(i, sets.intersects(variables.runVolumes[i], variables.runVolumes[variables.runnerIndex])) ? []
        : [{'/spec/volumes/-': dyn({'name': dyn('runner-supervisor-state'), 'emptyDir': dyn({})})}]
          + variables.changedIndexes.map(i, {variables.paths[i] + '/volumeMounts/-':
            dyn({'name': 'runner-supervisor-state', 'mountPath': '{{ $dir }}-state'})})
          + variables.changedIndexes.map(i, {variables.paths[i] + '/env/-':
            dyn({'name': 'RUNNER_STATE_DIR', 'value': '{{ $dir }}-state'})})

    - name: needsJobPodTemplate
      expression: >-
        sets.contains(variables.env.map(e, e.name), ['ACTIONS_RUNNER_CONTAINER_HOOKS', 'ACTIONS_RUNNER_POD_NAME'])
        && !variables.env.exists(e, e.name == 'ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE')
    - name: addJobPodTemplate
      expression: >-
        !variables.needsJobPodTemplate ? [] : [
          {'/metadata/annotations/runner-supervisor~1job-pod':
            dyn('{"spec":{"terminationGracePeriodSeconds":' + string(variables.grace) + '}}')},
          {'/spec/volumes/-': dyn({'name': dyn('runner-supervisor-job-pod'), 'downwardAPI': dyn({'items': [
            {'path': dyn('template.json'), 'fieldRef': dyn({'fieldPath': "metadata.annotations['runner-supervisor/job-pod']"})}]})})},
          {variables.runnerPath + '/volumeMounts/-':
            dyn({'name': dyn('runner-supervisor-job-pod'), 'mountPath': dyn('{{ $dir }}-job-pod'), 'readOnly': dyn(true)})},
          {variables.runnerPath + '/env/-':
            dyn({'name': 'ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE', 'value': '{{ $dir }}-job-pod/template.json'})}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (variables.leftAlone ? []
            : variables.addLists + variables.addBinary + variables.setCommand + variables.setGrace
              + variables.setHooks + variables.shareState + variables.addJobPodTemplate)
          .map(step, step.transformList(path, value, JSONPatch{op: 'add', path: path, value: value})[0])
{{- end }}

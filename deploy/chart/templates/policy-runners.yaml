{{- /*
Does to a scale set's pod what `runner-supervisor inject` does; tests/cluster/cases/policy.sh compares the two.

Only a mutation may name the type JSONPatch, so the variables give the patch's steps as lists of {path: value}.
A literal list or map has values of one type, hence dyn(). A variable is evaluated only when it is used.
*/ -}}
{{- if .Values.policy.enabled }}
{{- $dir := "/opt/runner-supervisor" }}
{{- $binary := print $dir "/runner-supervisor" }}
{{- $setVariable := "runner-supervisor.policy.setVariable" }}
{{ include "runner-supervisor.policy" (dict "root" . "name" .Release.Name "label" `{key: actions-ephemeral-runner, operator: In, values: ["True"]}`) }}
  variables:
    # These have an item for each container.
    - name: containers
      expression: object.spec.containers
    - name: paths
      expression: variables.containers.transformList(i, c, '/spec/containers/' + string(i))
    - name: commandLines
      expression: variables.containers.map(c, c.?command.orValue([]) + c.?args.orValue([]))
    - name: variableNames
      expression: variables.containers.map(c, c.?env.orValue([]).map(e, e.name))
    # The variables that are not empty. Of several with one name, the kubelet takes the last. $( marks one that it fills in.
    - name: environments
      expression: >-
        variables.containers.transformList(i, c, c.?env.orValue([]).transformMapEntry(j, e,
          j == variables.variableNames[i].lastIndexOf(e.name) && (has(e.value) || has(e.valueFrom)),
          {string(e.name): string(e.?value.orValue('$('))}))
    # Its own preStop hook as a command, or an empty one.
    - name: ownHooks
      expression: >-
        variables.containers.map(c, c.?lifecycle.?preStop.?sleep.hasValue()
          ? ['sleep', string(c.lifecycle.preStop.sleep.seconds)] : c.?lifecycle.?preStop.?exec.?command.orValue([]))
    # No shell can stand in for an httpGet or tcpSocket hook.
    - name: takesHook
      expression: variables.containers.transformList(i, c, !c.?lifecycle.?preStop.hasValue() || size(variables.ownHooks[i]) > 0)

    # These are indexes of containers.
    - name: runner
      expression: variables.containers.map(c, c.name).indexOf('runner')
    - name: dinds
      expression: >-
        variables.containers.transformList(i, c, i != variables.runner && variables.takesHook[i] && (
          c.name in ['dind', 'docker'] || c.image.contains('dind') || variables.commandLines[i].exists(word, word.contains('dockerd'))), i)
    - name: changed
      expression: "[variables.runner] + variables.dinds"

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

    - name: onWindows
      expression: >-
        object.spec.?os.?name.orValue('') == 'windows' || object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') == 'windows'
    - name: supervised
      expression: >-
        variables.commandLines[variables.runner].exists(word, word.matches(r'''(^|[\s/;&|("'])runner-supervisor($|[\s;&|)"'])'''))
    # Ignore does not cover a pod that the patch makes invalid, and ARC gives such a runner up.
    - name: clashes
      expression: >-
        object.spec.?volumes.orValue([]).exists(v, v.name.matches('^runner-supervisor(-state|-job-pod)?$'))
        || (variables.containers + object.spec.?initContainers.orValue([])).exists(c, c.name == 'install-runner-supervisor')
        || variables.changed.exists(i,
          (variables.containers[i].?volumeMounts.orValue([]).map(m, m.mountPath)
            + variables.containers[i].?volumeDevices.orValue([]).map(d, d.devicePath))
          .exists(path, path.matches('^{{ $dir }}(-state|-job-pod)?(/|$)')))
    # A pod's own resources must cover each of its init containers.
    - name: tooSmall
      expression: >-
        {'cpu': '100m', 'memory': '32Mi'}.exists(resource, needed,
          quantity(object.spec.?resources.?requests[?resource].orValue(needed)).isLessThan(quantity(needed)))
    # No mount point can be made in a read-only volume, so the container would not start.
    - name: optIsReadOnly
      expression: >-
        variables.changed.exists(i, variables.containers[i].?volumeMounts.orValue([]).exists(m, m.mountPath in ['/opt', '/opt/']
          && (has(m.readOnly) || object.spec.volumes.exists(v, v.name == m.name
            && (has(v.configMap) || has(v.secret) || has(v.projected) || has(v.downwardAPI) || has(v.image))))))
    # A pod is invalid if a sleep hook outlasts its grace period, which a short copy can bring about.
    - name: tooShort
      expression: >-
        (variables.containers + object.spec.?initContainers.orValue([])).exists(c, ['postStart', 'preStop'].exists(hook,
          c.?lifecycle[?hook].?sleep.?seconds.orValue(0) > variables.grace))
    - name: leftAlone
      expression: >-
        variables.runner < 0 || !has(variables.containers[variables.runner].command) || variables.onWindows || variables.supervised
        || variables.clashes || variables.tooSmall || variables.optIsReadOnly || variables.tooShort

    # A patch cannot add to a list or map that is missing. One that stays empty is dropped again.
    - name: addParents
      expression: >-
        (has(object.spec.volumes) ? [] : [{'/spec/volumes': dyn([])}])
        + (has(object.spec.initContainers) ? [] : [{'/spec/initContainers': dyn([])}])
        + (has(object.metadata.annotations) ? [] : [{'/metadata/annotations': dyn({})}])
        + variables.changed.map(i, !has(variables.containers[i].env), {variables.paths[i] + '/env': dyn([])})
        + variables.changed.map(i, !has(variables.containers[i].volumeMounts), {variables.paths[i] + '/volumeMounts': dyn([])})
        + variables.changed.map(i, !has(variables.containers[i].lifecycle), {variables.paths[i] + '/lifecycle': dyn({})})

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
        + variables.changed.map(i, {variables.paths[i] + '/volumeMounts/-':
          dyn({'name': dyn('runner-supervisor'), 'mountPath': dyn('{{ $dir }}'), 'readOnly': dyn(true)})})

    # In place of run.sh, the supervisor would keep a credential from the jobs that it is meant for.
    - name: replacesCommand
      expression: >-
        variables.commandLines[variables.runner] in [['/home/runner/run.sh'], ['/actions-runner/run.sh']]
        && !['GITHUB_PAT', 'GITHUB_APP_PRIVATE_KEY', 'RUNNER_TOKEN'].exists(name, name in variables.environments[variables.runner])
    - name: setCommand
      expression: >-
        [{variables.paths[variables.runner] + '/command': dyn(variables.replacesCommand
          ? ['{{ $binary }}'] : ['{{ $binary }}', '--'] + variables.containers[variables.runner].command)}]

    - name: setGrace
      expression: >-
        [{'/spec/terminationGracePeriodSeconds': dyn(variables.grace)}]
        + (variables.copySeconds == variables.grace || variables.copy == 'pod' || variables.copy.contains('$(') ? []
          : [{{ include $setVariable (list "variables.runner" "RUNNER_TERMINATION_GRACE_PERIOD" "string(variables.grace)") }}])

    - name: setHooks
      expression: >-
        variables.changed.map(i, variables.takesHook[i], {variables.paths[i] + '/lifecycle/preStop': dyn({'exec': {'command':
          size(variables.ownHooks[i]) == 0
            ? ['{{ $binary }}'] + (i == variables.runner ? ['prestop', '--kubelet'] : ['sidecar-prestop'])
            : ['/bin/sh', '-c',
                i == variables.runner ? '"$@"; exec {{ $binary }} prestop --kubelet' : '{{ $binary }} sidecar-prestop; exec "$@"',
                'sh'] + variables.ownHooks[i]}})})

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
    - name: shareState
      expression: >-
        variables.dinds.all(i, size(variables.statePlaces[i]) > 0 && variables.statePlaces[i] == variables.statePlaces[variables.runner]) ? []
        : [{'/spec/volumes/-': dyn({'name': dyn('runner-supervisor-state'), 'emptyDir': dyn({})})}]
          + variables.changed.map(i, {variables.paths[i] + '/volumeMounts/-':
            dyn({'name': 'runner-supervisor-state', 'mountPath': '{{ $dir }}-state'})})
          + variables.changed.map(i, {{ include $setVariable (list "i" "RUNNER_STATE_DIR" (print $dir "-state" | squote)) }})

    - name: needsJobPodTemplate
      expression: >-
        ['ACTIONS_RUNNER_CONTAINER_HOOKS', 'ACTIONS_RUNNER_POD_NAME'].all(name, name in variables.environments[variables.runner])
        && !('ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE' in variables.environments[variables.runner])
    - name: addJobPodTemplate
      expression: >-
        !variables.needsJobPodTemplate ? [] : [
          {'/metadata/annotations/runner-supervisor~1job-pod':
            dyn('{"spec":{"terminationGracePeriodSeconds":' + string(variables.grace) + '}}')},
          {'/spec/volumes/-': dyn({'name': dyn('runner-supervisor-job-pod'), 'downwardAPI': dyn({'items': [
            {'path': dyn('template.json'), 'fieldRef': dyn({'fieldPath': "metadata.annotations['runner-supervisor/job-pod']"})}]})})},
          {variables.paths[variables.runner] + '/volumeMounts/-':
            dyn({'name': dyn('runner-supervisor-job-pod'), 'mountPath': dyn('{{ $dir }}-job-pod'), 'readOnly': dyn(true)})},
          {{ include $setVariable (list "variables.runner" "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE" (print $dir "-job-pod/template.json" | squote)) }}]
  mutations:
    # At an index of a list, add would insert.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (variables.leftAlone ? []
            : variables.addParents + variables.addBinary + variables.setCommand + variables.setGrace
              + variables.setHooks + variables.shareState + variables.addJobPodTemplate)
          .map(step, step.transformList(path, value,
            JSONPatch{op: path.matches('/env/[0-9]+$') ? 'replace' : 'add', path: path, value: value})[0])
{{- end }}

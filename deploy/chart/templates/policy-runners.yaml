{{- /*
Does to a scale set's pod what `runner-supervisor inject` does; tests/cluster/cases/policy.sh compares the two.

Only a mutation may name the type JSONPatch, so the variables give the patch's steps as lists of {path: value}.
A literal list or map has values of one type, hence dyn(). A variable is evaluated only when it is used.
*/ -}}
{{- if .Values.policy.enabled }}
{{- range keys (.Values.policy.env | default dict) }}
{{- if regexMatch "(?i)^(GITHUB_PAT|GITHUB_APP_PRIVATE_KEY|GH_TOKEN|RUNNER_TOKEN|ACTIONS_RUNNER_INPUT_(TOKEN|PAT))$" . }}
{{- fail (printf "policy.env.%s is a credential, and would be written into the policy and each pod; use a Secret in the scale set's values" .) }}
{{- end }}
{{- end }}
{{- $dir := "/opt/runner-supervisor" }}
{{- $binary := print $dir "/runner-supervisor" }}
{{- $runnersBinary := .Values.policy.binary | default $binary | squote }}
{{- $image := include "runner-supervisor.image" . }}
{{- $setVariable := "runner-supervisor.policy.setVariable" }}
{{ include "runner-supervisor.policy" (dict "root" . "name" .Release.Name "label" `{key: actions-ephemeral-runner, operator: In, values: ["True"]}`) }}
  variables:
    {{- include "runner-supervisor.policy.reading" . }}
    {{- include "runner-supervisor.policy.exemptions" . }}

    # A patch cannot add to a list or map that is missing. One that stays empty is dropped again.
    - name: addParents
      expression: >-
        (has(object.spec.volumes) ? [] : [{'/spec/volumes': dyn([])}])
        + (has(object.spec.initContainers) ? [] : [{'/spec/initContainers': dyn([])}])
        + (has(object.metadata.annotations) ? [] : [{'/metadata/annotations': dyn({})}])
        + variables.changed.map(i, !has(variables.containers[i].env), {variables.paths[i] + '/env': dyn([])})
        + variables.changed.map(i, !has(variables.containers[i].volumeMounts), {variables.paths[i] + '/volumeMounts': dyn([])})
        + variables.changed.map(i, !has(variables.containers[i].lifecycle), {variables.paths[i] + '/lifecycle': dyn({})})

    - name: setVariables
      expression: "[{variables.paths[variables.runner] + '/env': dyn(variables.runnersVariables)}]"

    # Once a container has a command, the runtime ignores the image's CMD too.
    - name: setCommands
      expression: >-
        [{variables.paths[variables.runner] + '/command': dyn([{{ $runnersBinary }}, '--']
          + (has(variables.containers[variables.runner].command) ? variables.containers[variables.runner].command : variables.knownImage[0]))}]
        + (size(variables.commandLines[variables.runner]) > 0 ? [] : [{variables.paths[variables.runner] + '/args': dyn(variables.knownImage[1])}])
        + variables.sidecars.map(i, has(variables.containers[i].command) && !variables.startsAnInit[i],
          {variables.paths[i] + '/command': dyn(['{{ $binary }}', 'sidecar', '--stay', '--'] + variables.containers[i].command)})

    - name: setGrace
      expression: >-
        [{'/spec/terminationGracePeriodSeconds': dyn(variables.grace)}]
        + (variables.copySeconds == variables.grace || variables.copy == 'pod' || variables.copy.contains('$(') ? []
          : [{{ include $setVariable (list "variables.runner" "RUNNER_TERMINATION_GRACE_PERIOD" "string(variables.grace)") }}])

    - name: setHooks
      expression: >-
        variables.changed.map(i, {variables.paths[i] + '/lifecycle/preStop': dyn({'exec': {'command':
          (i == variables.runner ? [{{ $runnersBinary }}, 'prestop', '--kubelet'] : ['{{ $binary }}', 'sidecar-prestop']) + variables.ownHooks[i]}})})

    - name: stateMount
      expression: "{'name': 'runner-supervisor-state', 'mountPath': '{{ $dir }}-state'}"
    # A hostPath does not count as shared, since other pods' supervisors would be in it too.
    - name: shareState
      expression: >-
        !variables.inKubernetesMode && variables.sidecars.all(i,
          size(variables.statePlaces[i]) > 0 && variables.statePlaces[i] == variables.statePlaces[variables.runner]
          && !object.spec.volumes.exists(v, has(v.hostPath) && variables.statePlaces[i][0].startsWith(v.name + '/'))) ? []
        : [{'/spec/volumes/-': dyn({'name': dyn('runner-supervisor-state'), 'emptyDir': dyn({})})}]
          + variables.changed.map(i, {variables.paths[i] + '/volumeMounts/-': dyn(variables.stateMount)})
          + variables.changed.map(i, {{ include $setVariable (list "i" "RUNNER_STATE_DIR" (print $dir "-state" | squote)) }})

    - name: addJobPodTemplate
      expression: >-
        !variables.inKubernetesMode || 'ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE' in variables.environments[variables.runner] ? [] : [
          {'/metadata/annotations/runner-supervisor~1job-pod':
            dyn('{"spec":{"terminationGracePeriodSeconds":' + string(variables.grace) + '}}')},
          {'/spec/volumes/-': dyn({'name': dyn('runner-supervisor-job-pod'), 'downwardAPI': dyn({'items': [
            {'path': dyn('template.json'), 'fieldRef': dyn({'fieldPath': "metadata.annotations['runner-supervisor/job-pod']"})}]})})},
          {variables.paths[variables.runner] + '/volumeMounts/-':
            dyn({'name': dyn('runner-supervisor-job-pod'), 'mountPath': dyn('{{ $dir }}-job-pod'), 'readOnly': dyn(true)})},
          {{ include $setVariable (list "variables.runner" "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE" (print $dir "-job-pod/template.json" | squote)) }}]

    - name: binaryMount
      expression: "{'name': dyn('runner-supervisor'), 'mountPath': dyn('{{ $dir }}'), 'readOnly': dyn(true)}"
    - name: addStopper
      expression: >-
        !variables.inKubernetesMode ? [] : [{'/spec/containers/-': dyn({
          {{- include "runner-supervisor.policy.container" (list "stop-job-pods" $image "50m") | nindent 10 }}
          'args': dyn(object.spec.restartPolicy == 'Always' ? ['stop-job-pods', '--stay'] : ['stop-job-pods']),
          'env': dyn([dyn({'name': dyn('ACTIONS_RUNNER_POD_NAME'), 'valueFrom': dyn({'fieldRef': {'fieldPath': 'metadata.name'}})})]
            + variables.variableLists[variables.runner].filter(e, e.name == 'ACTIONS_RUNNER_KUBERNETES_NAMESPACE')
            + [dyn({'name': 'RUNNER_STATE_DIR', 'value': '{{ $dir }}-state'})]),
          'lifecycle': dyn({'preStop': {'exec': {'command': ['{{ $binary }}', 'sidecar-prestop']}}}),
          'volumeMounts': dyn([dyn(variables.binaryMount), dyn(variables.stateMount)])})}]

    - name: needingTheBinary
      expression: {{ if .Values.policy.binary }}variables.sidecars{{ else }}variables.changed{{ end }}
    # The installer follows the init containers of ARC's chart, and goes before the others.
    - name: installerIndex
      expression: >-
        object.spec.?initContainers[?0].?name.orValue('') != 'init-dind-externals' ? 0
        : object.spec.?initContainers[?1].?name.orValue('') == 'dind' && !((size(object.spec.containers) + 1) in variables.sidecars) ? 2 : 1
    # This is the last step, since it moves the init containers.
    - name: addBinary
      expression: >-
        size(variables.needingTheBinary) == 0 && !variables.inKubernetesMode ? []
        : variables.needingTheBinary.map(i, {variables.paths[i] + '/volumeMounts/-': dyn(variables.binaryMount)})
        {{- if .Values.policy.imageVolume }}
          + [{'/spec/volumes/-': dyn({'name': dyn('runner-supervisor'), 'image': dyn({'reference': {{ $image }}})})}]
        {{- else }}
          + [{'/spec/volumes/-': dyn({'name': dyn('runner-supervisor'), 'emptyDir': dyn({})})},
            {'/spec/initContainers/' + string(variables.installerIndex): dyn({
              {{- include "runner-supervisor.policy.container" (list "install-runner-supervisor" $image "100m") | nindent 14 }}
              'args': dyn(['install', '{{ $dir }}']),
              'volumeMounts': dyn([{'name': 'runner-supervisor', 'mountPath': '{{ $dir }}'}])})}]
        {{- end }}
  mutations:
    # At an index of a list, add would insert.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (variables.leftAlone ? []
            : variables.addParents + variables.setVariables + variables.setCommands + variables.setGrace + variables.setHooks
              + variables.addJobPodTemplate + variables.shareState + variables.addStopper + variables.addBinary)
          .map(step, step.transformList(path, value,
            JSONPatch{op: path.matches('/env/[0-9]+$') ? 'replace' : 'add', path: path, value: value})[0])
{{- end }}

{{/* The variables of the runners' policy that wire a runner to its node's relay. The last one is the runner's whole `env`. */}}
{{- define "runner-supervisor.policy.relay" }}
{{- $hasRelay := include "runner-supervisor.switch" (list .Values.policy.relay .Values.relay.enabled) }}
    - name: givenNames
      expression: variables.givenVariables.map(e, e.name)
    - name: noticeIndex
      expression: variables.givenNames.lastIndexOf('RUNNER_STOP_NOTICE')
    - name: notice
      expression: >-
        variables.noticeIndex >= 0 ? dyn(variables.givenVariables[variables.noticeIndex])
        : dyn({'name': 'RUNNER_STOP_NOTICE', 'value': '{{ if $hasRelay }}node:$(RUNNER_NODE_IP){{ end }}'})
    - name: needsNodeIp
      expression: variables.notice.?value.orValue('').contains('$(RUNNER_NODE_IP)')
    # The kubelet expands only the variables that come earlier. A variable in env would hide the same one in envFrom.
    - name: noticeGoesLast
      expression: >-
        variables.needsNodeIp && !(variables.noticeIndex >= 0
          ? variables.givenNames.exists(i, name, i < variables.noticeIndex && name == 'RUNNER_NODE_IP')
          : variables.containers[variables.runner].?envFrom.orValue([]).exists(source, 'RUNNER_STOP_NOTICE'.startsWith(source.?prefix.orValue(''))))
    - name: mayAskARelay
      expression: has(variables.notice.valueFrom) || variables.notice.?value.orValue('').matches(r'(?i)^\s*(node:|http://|\$\()')
    - name: runnersVariables
      expression: >-
        variables.givenVariables.filter(e, !variables.noticeGoesLast || e.name != 'RUNNER_STOP_NOTICE')
        + (!variables.needsNodeIp || 'RUNNER_NODE_IP' in variables.givenNames ? []
          : [dyn({'name': dyn('RUNNER_NODE_IP'), 'valueFrom': dyn({'fieldRef': {'fieldPath': 'status.hostIP'}})})])
        + (variables.noticeGoesLast ? [variables.notice] : [])
        + (!variables.mayAskARelay || 'RUNNER_POD_UID' in variables.givenNames ? []
          : [dyn({'name': dyn('RUNNER_POD_UID'), 'valueFrom': dyn({'fieldRef': {'fieldPath': 'metadata.uid'}})})])
{{- end }}

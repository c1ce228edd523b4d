{{- /*
In kubernetes mode a job has a pod of its own, which a drain evicts together with the runner's.
The sleep keeps SIGTERM from its containers. The runner's hooks delete the pod when the job ends, and
stop-job-pods does if the runner ends first.
*/ -}}
{{- if .Values.policy.enabled }}
{{ include "runner-supervisor.policy" (dict "root" . "name" (print .Release.Name "-job-pods") "label" "{key: runner-pod, operator: Exists}") }}
  variables:
    # The API server has filled in its default of 30 by now.
    - name: grace
      expression: >-
        object.spec.terminationGracePeriodSeconds == 30
          ? {{ int .Values.policy.gracePeriodSeconds }} : int(object.spec.terminationGracePeriodSeconds)
    - name: hook
      expression: "{'sleep': {'seconds': variables.grace}}"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          [JSONPatch{op: 'add', path: '/spec/terminationGracePeriodSeconds', value: variables.grace}]
          + object.spec.containers.transformList(i, c, variables.grace > 0 && !c.?lifecycle.?preStop.hasValue(),
              has(c.lifecycle)
                ? JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/lifecycle/preStop', value: variables.hook}
                : JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/lifecycle', value: {'preStop': variables.hook}})
{{- end }}

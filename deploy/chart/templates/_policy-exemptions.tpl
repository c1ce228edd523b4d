{{/* The variables of the runners' policy that say whether it must leave the pod alone. The last one sums them up. */}}
{{- define "runner-supervisor.policy.exemptions" }}
{{- $gap := `[\s;&|()"']` }}
    - name: program
      expression: variables.commandLines[variables.runner][?0].orValue('').lowerAscii()
    - name: statedSystems
      expression: "[string(object.spec.?os.?name.orValue('')), string(object.spec.?nodeSelector[?'kubernetes.io/os'].orValue(''))]"
    # A pod need not say which system it is for. Without that, any sign of Windows counts unless the command is a Unix path.
    - name: onWindows
      expression: >-
        'windows' in variables.statedSystems || !('linux' in variables.statedSystems) && !variables.program.startsWith('/')
        && [variables.containers[variables.runner]].exists(c,
          variables.program.matches(r'\.(cmd|bat|exe|ps1)$|^(cmd|powershell)$|^[a-z]:')
          || c.?workingDir.orValue('').matches('^[A-Za-z]:') || c.?volumeMounts.orValue([]).exists(m, m.mountPath.matches('^[A-Za-z]:'))
          || object.spec.?securityContext.?windowsOptions.hasValue() || c.?securityContext.?windowsOptions.hasValue()
          || ([string(c.image), string(object.spec.?runtimeClassName.orValue(''))]
            + object.spec.?tolerations.orValue([]).map(t, string(t.?key.orValue('')) + ' ' + string(t.?value.orValue('')))
            + object.spec.?nodeSelector.orValue({}).transformList(key, value, string(key) + ' ' + string(value))
            + object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])
              .map(term, term.?matchExpressions.orValue([]).map(rule, rule.operator == 'In', rule.values.join(' ')).join(' '))
          ).exists(name, name.matches('(?i)windows|ltsc20|servercore|nanoserver')))
    # s6-overlay and systemd must be PID 1. This has an item for each container.
    - name: startsAnInit
      expression: >-
        variables.commandLines.map(line, line.join(' ')
        .matches(r"""(^|{{ $gap }}(exec|-c){{ $gap }}+)(/init|(/usr)?/sbin/init|(\S*/)?systemd)($|{{ $gap }})"""))
    - name: hasNoKnownCommand
      expression: >-
        !has(variables.containers[variables.runner].command)
        && (size(variables.knownImage) == 0 || size(variables.commandLines[variables.runner] + variables.knownImage[1]) == 0)
    - name: supervised
      expression: variables.commandLines[variables.runner].exists(word, word.matches(r"""(^|/|{{ $gap }})runner-supervisor($|{{ $gap }})"""))
    # Ignore does not cover a pod that the patch makes invalid, and ARC gives such a runner up.
    - name: clashes
      expression: >-
        object.spec.?volumes.orValue([]).exists(v, v.name.matches('^runner-supervisor(-state|-job-pod)?$'))
        || variables.containers.exists(c, c.name == 'install-runner-supervisor' || c.name == 'stop-job-pods' && variables.inKubernetesMode)
        || variables.changed.exists(i,
          (variables.containers[i].?volumeMounts.orValue([]).map(m, m.mountPath)
            + variables.containers[i].?volumeDevices.orValue([]).map(d, d.devicePath))
          .exists(path, path.matches('^/opt/runner-supervisor(-state|-job-pod)?(/|$)')))
    # No mount point can be made in a read-only volume, so the container would not start.
    - name: optIsReadOnly
      expression: >-
        variables.changed.exists(i, variables.containers[i].?volumeMounts.orValue([]).exists(m, m.mountPath in ['/opt', '/opt/']
          && (has(m.readOnly) || object.spec.volumes.exists(v, v.name == m.name
            && (has(v.configMap) || has(v.secret) || has(v.projected) || has(v.downwardAPI) || has(v.image)
              || [v.?persistentVolumeClaim, v.?nfs, v.?csi].exists(source, source.?readOnly.orValue(false)))))))
    # A pod is invalid if a sleep hook outlasts its grace period, which a short copy can bring about.
    - name: tooShort
      expression: variables.containers.exists(c, c.?lifecycle.?postStart.?sleep.?seconds.orValue(0) > variables.grace)
    - name: leftAlone
      expression: >-
        variables.runner < 0 || variables.onWindows || variables.startsAnInit[variables.runner] || variables.hasNoKnownCommand
        || variables.supervised || variables.clashes || variables.optIsReadOnly || variables.tooShort
{{- end }}

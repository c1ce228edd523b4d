# The relay and watch are on, and every other part is off until it is enabled.
# Quote text that YAML would read as a number or a boolean, such as "123" or "on".

image:
  repository: "" # As in registry.example.com/runner-supervisor.
  tag: "" # The chart's appVersion by default.
  pullSecrets: [] # Names of Secrets, in the release's namespace and in relay.namespace. A runner's pod pulls with its own.

# Tells each runner's pod its true deadline: that of its own deletion, or of its machine's end. A cluster has one.
relay:
  enabled: true
  notice: auto # The cloud that the machine names, if any. Or aws, gcp, gcp:DURATION, azure or "off".
  namespace: kube-system # It must allow the host's network. Elsewhere GKE wants a ResourceQuota for the priority class.
  nodeSelector: {kubernetes.io/os: linux} # If you narrow this, keep every node that can have a runner.
  env: [] # More variables, as in a container: RUNNER_LOG_FORMAT, for example.
  # On cgroup v2, have a step that runs out of memory killed alone, so that its runner can report it.
  # The relay then runs as root, with no capabilities, and can write to the node's /sys/fs/cgroup.
  singleProcessOOMKill: false

# Counts what became of each runner's job, also where the runner has no supervisor. A cluster has one.
watch:
  enabled: true
  namespaces: [] # Those of the runners, to give it rights only there. All by default.
  nodeSelector: {} # Keep it off spot nodes if you can, since it cannot count while it is moved.
  tolerations: []
  resources: # Enough for 10,000 runners' pods.
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 128Mi}

# Puts the supervisor into ARC's scale-set pods as they are created, and has their jobs' pods outlive a drain.
policy:
  enabled: false
  namespaces: []
  gracePeriodSeconds: 3600 # For a pod that has chosen none.
  env: {} # Variables for each runner that does not set them itself, as in {RUNNER_LOG_FORMAT: json}.
  relay: null # Whether each runner asks its node's relay. It follows relay.enabled, unless it is true or false.
  binary: "" # The supervisor's path in the runners' own images, if all of them have it. They then need no init container.
  imageVolume: false # Mount the supervisor's image in place of the init container. The nodes must support image volumes.

# Lets a runner annotate its own pod: what RUNNER_EVICTION_GUARD=true needs, and enough for RUNNER_TERMINATION_GRACE_PERIOD=pod.
# Every job of such a runner can do that too.
accounts:
  enabled: false
  namespaces: [] # Those of the runners. Each gets the account guarded-runner, for pods that have none of their own.
  names: [] # The accounts that runners have already, as in [NAME-gha-rs-no-permission, NAME-gha-rs-kube-mode].

# For sweep and rerun.
github:
  url: "" # An organisation or a repository, as in https://github.com/my-org. For sweep, also an enterprise.
  # Name one of these two Secrets, in the release's namespace. Their keys are ARC's.
  tokenSecret: "" # kubectl create secret generic github --from-literal=github_token=...
  appSecret: "" # kubectl create secret generic github-app --from-literal=github_app_id=... --from-file=github_app_private_key=...
  env: [] # More variables, as in a container: HTTPS_PROXY, for example.
  caConfigMap: "" # A ConfigMap in the release's namespace, with certificates to trust.

# Removes runners that dead nodes left offline. It needs a prefix or a label.
sweep:
  enabled: false
  prefixes: [] # Of a runner's name. Any one is enough.
  labels: [] # A runner must have all of them.
  schedule: "17 * * * *"
  interval: 5m # Between its two looks. Make it longer than a pod takes from registering to listening.
  delete: false # Until this is true it only lists. Read its log first.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 64Mi}

# Starts again the runs that stops have cost.
# An App needs write access to Actions, and read access to Checks, Contents, Deployments and Pull requests.
# A classic PAT with the scope repo does too.
rerun:
  enabled: false
  # In each of these four lists, a pattern that starts with ! excludes. YAML needs quotes round it.
  workflows: [] # The files of those that are safe to repeat, as in [ci.yml, "test-*"] or ["*", "!deploy*"].
  repositories: [] # All by default.
  events: [] # Beside a push to a branch and a pull request, as in [schedule, tag].
  ignoreJobs: [] # Jobs that may fail beside a loss, such as those with continue-on-error.
  every: 1m
  schedule: "" # A CronJob in place of the Deployment. Each pass pays for all its calls, so not for a large organisation.
  maxAge: 1h # A run that ended longer ago is left, so keep this longer than the time between two passes.
  maxAttempts: 3
  maxPerHour: 250
  apply: false # Until this is true it only lists. Read its log first.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 64Mi}

# PodMonitors and the alerts, for the Prometheus operator.
monitoring:
  enabled: false
  labels: {} # Those that your Prometheus selects by, as in {release: kube-prometheus-stack}.

# A ConfigMap with the Grafana dashboard, for Grafana's sidecar to load.
dashboard:
  enabled: null # It follows monitoring.enabled, unless it is true or false.
  namespace: "" # One that the sidecar searches. The release's by default.
  labels: {} # In place of grafana_dashboard: "1", which the sidecar looks for in kube-prometheus-stack.
  annotations: {} # As in {grafana_folder: CI}.

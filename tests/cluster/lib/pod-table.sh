# shellcheck shell=bash disable=SC2016,SC2034 # Variables in single quotes are jq's, and cases/policy.sh reads the table.
# The one table of pods to which the chart's policy and `inject` are both held.

# A case is a line with a name and an edit of the spec of ARC's stock pod. The edit may use these too.
POLICY_EDITS='
def hook($preStop): .lifecycle.preStop = $preStop;
def copy($value): runner(set_env("RUNNER_TERMINATION_GRACE_PERIOD"; $value));
def from_secret($name): .env += [{$name, valueFrom: {secretKeyRef: {name: "github", key: "github_token"}}}];
def notice($value): .env += [{name: "RUNNER_STOP_NOTICE", $value}];
def from_field($name; $fieldPath): .env += [{$name, valueFrom: {fieldRef: {$fieldPath}}}];
def on($mountPath): .volumeMounts += [{name: "shared", $mountPath}];
def with_volume: .volumes += [{name: "shared", emptyDir: {}}];
def sidecar($edit): .containers += [{name: "side", image: "side"} + $edit];
def native($edit): .initContainers += [{name: "native", image: "native", restartPolicy: "Always"} + $edit];
def started_by($command): runner(.command = $command);
def with_dind: .containers += [{name: "dind", image: "docker:dind"}];
def shared_dind: with_dind | with_volume | runner(on("/var/run")) | dind(on("/run/"));
def kubernetes_mode: .automountServiceAccountToken = true | runner(set_env("ACTIONS_RUNNER_CONTAINER_HOOKS"; "/home/runner/k8s/index.js")
    | .env += [{name: "ACTIONS_RUNNER_POD_NAME", valueFrom: {fieldRef: {fieldPath: "metadata.name"}}}]);
'

# Both change these, in the same way.
INJECTED_CASES='stock .
other-stock runner(.command = ["/actions-runner/run.sh"])
stock-with-args runner(.args = ["--once"])
stock-with-a-pat runner(from_secret("GITHUB_PAT"))
wrapper runner(.command = ["/bin/bash", "-c"] | .args = ["setup \"on\" $(A); exec ./run.sh"])
similar-path runner(.command = ["/runner-supervisor-team/start"])
own-parts with_volume | .initContainers = [{name: "setup", image: "setup"}] | runner(on("/opt") | set_env("A"; "0755"))
runner-second .containers |= [{name: "log", image: "log"}] + .
exec-hook runner(hook({exec: {command: ["sh", "-c", "echo \"$1\"", "a b"]}}))
sleep-hook runner(hook({sleep: {seconds: 5}}))
http-hook runner(hook({httpGet: {port: 80}}))
http-hook-in-full runner(hook({httpGet: {scheme: "HTTPS", host: "::1", port: 80, path: "a?b=c", httpHeaders: [{name: "A", value: "b: c"}, {name: "D", value: "e"}]}}))
http-hook-named-port runner(.ports = [{containerPort: 81}, {name: "admin", containerPort: 82}] | hook({httpGet: {port: "admin", host: "a", path: "/b"}}))
http-hook-unknown-port runner(hook({httpGet: {port: "admin"}}))
tcp-hook runner(hook({tcpSocket: {port: 80}}))
post-start runner(.lifecycle.postStart.exec.command = ["true"])
chosen-grace .terminationGracePeriodSeconds = 2000000
no-grace .terminationGracePeriodSeconds = 0
copy-seconds copy("900")
copy-duration copy("1H30m")
copy-words copy("1.5 hours 2min")
copy-fraction copy("100.5")
copy-empty copy("")
copy-nonsense copy("soon")
copy-too-long copy("99999999999999999999")
copy-agrees .terminationGracePeriodSeconds = 600 | copy("10m")
copy-disagrees .terminationGracePeriodSeconds = 600 | copy("900") | runner(set_env("A"; "b"))
copy-twice copy("100") | runner(.env += [.env[0] + {value: "200"}])
copy-pod copy("pod")
copy-expanded copy("$(A)")
copy-from-secret runner(from_secret("RUNNER_TERMINATION_GRACE_PERIOD"))
dind-shared shared_dind
dind-unshared with_dind
dind-over-tcp with_dind | runner(set_env("DOCKER_HOST"; "tcp://localhost:2376"))
dind-elsewhere shared_dind | runner(set_env("DOCKER_HOST"; "tcp://builder:2376"))
dind-named-socket with_dind | with_volume | runner(on("/var/run/docker") | set_env("DOCKER_HOST"; "unix:///run/docker/docker.sock")) | dind(on("/sock"))
dind-hidden-host shared_dind | runner(.envFrom = [{configMapRef: {name: "a"}}])
dind-not-waited-for shared_dind | runner(set_env("RUNNER_WAIT_FOR_DOCKER_IN_SECONDS"; "0"))
dind-half-shared with_dind | with_volume | dind(on("/run"))
dind-socket-dir with_dind | with_volume | (runner(on("/run/docker")) | dind(on("/run/docker")))
dind-sub-path shared_dind | dind(.volumeMounts[0].subPath = "a")
dind-mount-below shared_dind | .volumes += [{name: "b", emptyDir: {}}] | dind(.volumeMounts += [{name: "b", mountPath: "/run/runner-supervisor"}])
dind-own-state with_dind | with_volume | .containers[] |= (on("/state") | set_env("RUNNER_STATE_DIR"; "/state/a"))
dind-state-apart shared_dind | runner(set_env("RUNNER_STATE_DIR"; "/tmp/state"))
dind-exec-hook shared_dind | dind(hook({exec: {command: ["docker", "system", "prune"]}}))
dind-sleep-hook with_dind | dind(hook({sleep: {seconds: 5}}))
dind-http-hook with_dind | dind(hook({httpGet: {port: 80}}))
dind-each-sign shared_dind | .containers += [{name: "docker", image: "a"}, {name: "b", image: "my-dind"}, {name: "c", image: "c", args: ["dockerd"]}]
dind-native .initContainers = [{name: "dind", image: "docker:dind", restartPolicy: "Always"}]
dind-of-the-chart .initContainers = [{name: "init-dind-externals", image: "a"}, {name: "dind", image: "docker:dind", args: ["dockerd"], restartPolicy: "Always"}, {name: "own", image: "a"}]
dind-of-the-chart-with-a-hook .initContainers = [{name: "init-dind-externals", image: "a"}, ({name: "dind", image: "docker:dind", restartPolicy: "Always"} | hook({sleep: {seconds: 1}}))]
dind-native-with-options native({image: "mirror:5000/library/docker:28-dind", args: ["--mtu=1400"]})
dind-native-with-a-command native({command: ["dockerd"]})
dind-native-that-sleeps native({image: "docker", args: ["sleep", "infinity"]})
dind-on-a-host-path shared_dind | .volumes = [{name: "shared", hostPath: {path: "/run"}}]
sidecar-deaf sidecar({command: ["sleep", "infinity"]})
sidecar-with-s6-overlay sidecar({command: ["/init"]})
sidecar-hidden sidecar({args: ["--config", "/a"]})
sidecar-proxy sidecar({name: "istio-proxy"})
native-deaf .initContainers = [{name: "setup", image: "setup"}] | native({command: ["sleep"], args: ["infinity"]})
native-hidden native({} | hook({exec: {command: ["nginx", "-s", "quit"]}}))
native-proxy native({name: "linkerd-proxy"})
sidecars-of-both-kinds shared_dind | sidecar({command: ["a"]}) | native({command: ["b"]})
copy-below-a-sleep copy("5") | sidecar({} | hook({sleep: {seconds: 20}}))
official-image-with-args runner(del(.command) | .image = "ghcr.io/actions/actions-runner:2@sha256:" + "0" * 64 | .args = ["/home/runner/run.sh"])
public-image runner(del(.command) | .image = "myoung34/github-runner")
public-image-with-args runner(del(.command) | .image = "mirror:5000/myoung34/github-runner:2" | .args = ["./run.sh"])
legacy-image runner(del(.command) | .image = "summerwind/actions-runner-dind")
tolerates-windows .tolerations = [{key: "os", value: "windows"}]
linux-by-its-node started_by(["run.sh"]) | .tolerations = [{key: "os", value: "windows"}] | .nodeSelector["kubernetes.io/os"] = "linux"
script-that-names-an-init started_by(["sh", "-c", "ls /init; exec /home/runner/run.sh"])
own-setting runner(set_env("RUNNER_LOG_FORMAT"; "text"))
notice-cloud runner(notice("aws"))
notice-off runner(notice("off"))
notice-empty runner(notice(""))
notice-own-relay runner(from_field("NODE_IP"; "status.hostIP") | notice("http://$(NODE_IP):9479"))
notice-own-port runner(notice("HTTP://$(RUNNER_NODE_IP):80") | set_env("A"; "b"))
notice-out-of-order runner(notice("aws") | notice("http://$(RUNNER_NODE_IP):80") | from_field("RUNNER_NODE_IP"; "status.hostIP"))
notice-expanded runner(notice("$(A)"))
notice-from-secret runner(from_secret("RUNNER_STOP_NOTICE"))
notice-perhaps-in-env-from runner(.envFrom = [{configMapRef: {name: "a"}}])
notice-not-in-env-from runner(.envFrom = [{prefix: "APP_", configMapRef: {name: "a"}}])
own-node-ip runner(from_field("RUNNER_NODE_IP"; "status.hostIP"))
own-resource-variable runner(.env = [{name: "A", valueFrom: {resourceFieldRef: {resource: "limits.memory", divisor: "1Mi"}}}])
small-pod kubernetes_mode | .resources.requests.cpu = "50m"
kubernetes-mode kubernetes_mode
kubernetes-mode-with-a-sidecar kubernetes_mode | shared_dind | .securityContext.runAsUser = 0
kubernetes-mode-elsewhere kubernetes_mode | runner(set_env("ACTIONS_RUNNER_KUBERNETES_NAMESPACE"; "jobs"))
kubernetes-mode-restarting kubernetes_mode | .restartPolicy = "Always"
kubernetes-mode-grace kubernetes_mode | .terminationGracePeriodSeconds = 600
kubernetes-mode-own-template kubernetes_mode | runner(set_env("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"; "/template.yaml"))
kubernetes-mode-empty-template kubernetes_mode | runner(set_env("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"; ""))
docker-hooks runner(set_env("ACTIONS_RUNNER_CONTAINER_HOOKS"; "/docker/index.js"))
root .securityContext.runAsUser = 0
other-user .securityContext.runAsUser = 1001
pod-resources .resources.requests = {cpu: "1", memory: "1Gi"}
large with_dind | kubernetes_mode | with_volume | .containers[] |= reduce range(150) as $n (.; set_env("V\($n)"; "a") | on("/m/\($n)"))'

# Neither changes these: `inject` names them, or refuses them with a remedy.
LEFT_ALONE_CASES='no-command runner(del(.command))
no-runner runner(.name = "other" | .command = ["a"])
official-image-with-nothing runner(del(.command) | .image = "ghcr.io/actions/actions-runner")
own-image-of-that-name runner(del(.command) | .image = "team/github-runner" | .args = ["a"])
behind-a-shell started_by(["sh", "-c", "runner-supervisor; more"])
s6-overlay started_by(["/init"])
s6-overlay-after-a-script started_by(["sh", "-c", "setup && exec /init"])
systemd started_by(["/lib/systemd/systemd", "--system"])
systemd-as-init started_by(["/sbin/init"])
windows-program started_by(["run.cmd"])
windows-shell started_by(["powershell", "./run"])
windows-mount started_by(["run"]) | with_volume | runner(on("C:/w"))
windows-toleration started_by(["run"]) | .tolerations = [{key: "os", value: "Windows"}]
windows-build started_by(["run"]) | .nodeSelector["node.kubernetes.io/windows-build"] = "10.0.20348"
windows-affinity started_by(["run"]) | .affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms = [{matchExpressions: [{key: "kubernetes.io/os", operator: "In", values: ["windows"]}]}]
windows-image started_by(["run"]) | runner(.image = "team/runner:ltsc2022")
windows .os.name = "windows"
windows-node .nodeSelector["kubernetes.io/os"] = "windows"
volume-clash .volumes = [{name: "runner-supervisor", configMap: {name: "a"}}]
state-volume-clash with_dind | .volumes = [{name: "runner-supervisor-state", configMap: {name: "a"}}]
container-clash .containers += [{name: "install-runner-supervisor", image: "a"}]
init-container-clash .initContainers = [{name: "install-runner-supervisor", image: "a"}]
mount-clash with_volume | runner(on("/opt/runner-supervisor"))
mount-below with_volume | runner(on("/opt/runner-supervisor/a"))
sidecar-mount-clash with_dind | with_volume | dind(on("/opt/runner-supervisor-state"))
read-only-opt with_volume | runner(on("/opt") | .volumeMounts[0].readOnly = true)
config-map-on-opt .volumes = [{name: "shared", configMap: {name: "a"}}] | runner(on("/opt/"))
read-only-claim-on-opt .volumes = [{name: "shared", persistentVolumeClaim: {claimName: "a", readOnly: true}}] | runner(on("/opt"))
sidecar-with-read-only-opt with_volume | native({} | on("/opt") | .volumeMounts[0].readOnly = true)
stopper-clash kubernetes_mode | sidecar({name: "stop-job-pods"})
copy-below-a-first-sleep copy("5") | runner(.lifecycle.postStart.sleep.seconds = 20)'

# These were set up by hand. The policy leaves them, and `inject` adds what they lack but keeps their command.
BY_HAND_CASES='supervised started_by(["/supervisor/runner-supervisor"])
supervised-behind-an-init runner(.command = ["tini", "--"] | .args = ["runner-supervisor", "--", "./run.sh"])
supervised-in-a-script started_by(["sh", "-c", "setup; exec runner-supervisor"])'

# shellcheck shell=bash disable=SC2016 # Variables in single quotes are jq's.
# Turns the files of deploy/ into pods that run here.

manifest() { yq --output-format json "${2:-.}" "deploy/$1"; } # FILE [YQ_FILTER]

# Wraps the pod spec on stdin.
as_pod() { jq --arg name "${1:-runner}" '{apiVersion: "v1", kind: "Pod", metadata: {$name}, spec: .}'; } # [NAME]

# What an edit may use. An image's name is the last part of the one in deploy/.
POD_EDITS='
def container($name; edit): (.containers[] | select(.name == $name)) |= edit;
def runner(edit): container("runner"; edit);
def dind(edit): container("dind"; edit);
def unset_env($name): .env = (.env // [] | map(select(.name != $name)));
def set_env($name; $value): unset_env($name) | .env += [{$name, $value}];
def mount($name; $mountPath; $emptyDir):
    .volumes += [{$name, $emptyDir}] | runner(.volumeMounts += [{$name, $mountPath}]);
def stock_dind: dind(.image = "docker" | del(.command, .lifecycle));
def without_hook: runner(del(.lifecycle));
def without_copy: runner(unset_env("RUNNER_TERMINATION_GRACE_PERIOD"));
def without_dind: del(.initContainers) | .containers |= map(select(.name == "runner")) | runner(unset_env("DOCKER_ENABLED"));
'

# Applies the Pod, Job or Deployment on stdin, with one replica, the images of images.sh and the mock GitHub.
# A finalizer keeps each pod's last status readable after its deletion. All containers ask for the same CPU,
# since a pod that asks for none starves beside one that does.
apply() { # [EDIT of the pod spec] [JQ_OPTION...]
    apply_helper "${1:-.}"' | runner(set_env("GITHUB_URL"; $github))' "${@:2}"
}

# The same for a pod that is no runner's.
apply_helper() { # EDIT [JQ_OPTION...]
    jq --arg github "$GITHUB" "${@:2}" "$POD_EDITS"'
        if .spec.replicas then .spec.replicas = 1 end
        | (if .kind == "Pod" then . else .spec.template end) |= (
            .metadata.finalizers = ["cluster.test/keep"]
            | .spec |= ('"$1"'
                | .dnsPolicy = "Default"
                | (.containers[], .initContainers[]?) |= (
                    .image |= "cluster.test/\(sub(".*/"; "") | sub(":.*"; "")):test" | .imagePullPolicy = "Never"
                    | .resources.requests.cpu = "10m")))
    ' | kube apply -f -
}

launch() { # FILE [EDIT] [JQ_OPTION...]
    manifest "$1" | apply "${@:2}"
    find_pod
}

# Each shape of pod, as values for ARC's scale-set chart that know nothing of the supervisor.

def runner(edit): .template.spec.containers[0] |= edit;
def add_volume($name; $mountPath; $emptyDir):
    .template.spec.volumes += [{$name, $emptyDir}] | runner(.volumeMounts += [{$name, $mountPath}]);
def image($name): "cluster.test/\($name):test";

# A bare `sleep` is deaf to SIGTERM only as PID 1. This one is deaf below an init too.
def deaf_sidecar: {name: "deaf", image: image("service"), command: ["sh", "-c", "trap '' TERM; exec sleep infinity"]};

def shapes($github): {
    template: {spec: {containers: [{name: "runner", image: image("actions-runner"), command: ["/home/runner/run.sh"]}]}}
} | add_volume("scratch"; "/scratch"; {sizeLimit: "1Mi"}) | {
    "plain": .,
    "dind": (.containerMode.type = "dind"),
    "plain-dind": (.containerMode.type = "dind"),
    "kubernetes": (
        .containerMode = {type: "kubernetes", kubernetesModeWorkVolumeClaim: {
            accessModes: ["ReadWriteOnce"], storageClassName: "pool", resources: {requests: {storage: "1Gi"}}}}
        | .template.spec.initContainers = [{name: "chown", image: image("service"),
            command: ["chown", "1001:1001", "/work"], volumeMounts: [{name: "work", mountPath: "/work"}]}]),
    "kubernetes-novolume": (.containerMode.type = "kubernetes-novolume"),
    "own-run-sh": runner(.image = image("own-run-sh")),
    "env-from": runner(.envFrom = [{secretRef: {name: "for-jobs"}}]),
    # Like a mesh's proxy, it has its entrypoint in its image, carries all of the runner's traffic, and ends on SIGTERM.
    "mesh": (
        runner(.env = [{name: "http_proxy", value: "http://127.0.0.1:15001"}])
        | .template.spec.containers += [{name: "proxy", image: image("service"),
            args: ["tini", "-e", "143", "--", "nc", "-ll", "-p", "15001", "-e", "nc", ($github | ltrimstr("http://")), "80"]}]),
    "deaf-sidecar": (.template.spec.containers += [deaf_sidecar]),
    "deaf-native-sidecar": (.template.spec.initContainers = [deaf_sidecar + {restartPolicy: "Always"}]),
    "own-hook": runner(.lifecycle.preStop.exec.command = ["sh", "-c", "curl \($github)/own-hook/$HOSTNAME; sleep 30"]),
    # The runner writes beside its own files, so they are copied to a volume.
    "read-only-root": (
        add_volume("home"; "/home/runner"; {}) | add_volume("tmp"; "/tmp"; {})
        | runner(.securityContext.readOnlyRootFilesystem = true)
        | .template.spec.initContainers = [{name: "copy", image: image("actions-runner"),
            command: ["sh", "-c", "cp -r bin *.sh* /copy"], volumeMounts: [{name: "home", mountPath: "/copy"}]}]),
};

#!/bin/bash
# The seam between the tests and a cluster: here, a private Kubernetes node with a dockerd beside it.
# CLUSTER names another program with the same ten commands.
#
#   up | down        start it; remove it, whatever state it is in
#   is-up            succeed if it is running
#   run CMD...       run CMD where kubectl reaches the cluster and docker reaches a daemon and its containers
#   load IMAGE...    copy images from that daemon to the node; called under `run`
#   kill ID          send SIGKILL to the container with this `containerID`; called under `run`
#   restart-kubelet [YAML...]   restart it, with these lines added to its usual configuration; called under `run`
#   stop-kubelet     stop it until the next restart-kubelet, and leave its containers running; called under `run`
#   small-disk [SIZE]   while it is stopped, put its files on a new file system of this size, or back where they were
#   vendor [NAME]    make the DMI that containers read name this vendor. Until then it must name none
#
# The node has its own network, mount, PID, UTS, IPC and cgroup namespaces, and no route out.
# Ending its init ends every process and drops every mount, so `down` signals one pid.
# Needs root, and cgroup v1 or hybrid.
set -euo pipefail

self=$(realpath "$0")
repo=${self%/tests/cluster/*}
# Not in the repository, whose path may be too long for a unix socket.
name=runner-supervisor-node-$(cksum <<<"$repo" | cut -d' ' -f1)
state=/var/tmp/$name
logs=$repo/target/cluster/node
node_ip=10.244.0.1
# The `kubernetes` Service. The node answers at this address itself, so pods reach the API without kube-proxy.
api_ip=10.96.0.1
export KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/kubectl-cache
export DOCKER_HOST=unix://$state/docker.sock DOCKER_CONFIG=$state/docker-client
PATH=${CONTAINERD_DIR:+$CONTAINERD_DIR:}$repo/target/tools/node/bin:$PATH:/usr/sbin:/sbin

die() {
    echo "node.sh: $*" >&2
    exit 1
}

start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }

# The start time guards against a reused pid.
init_pid() {
    local pid started
    [ -s "$state/init.pid" ] && read -r pid started <"$state/init.pid" &&
        [ "$(start_time "$pid")" = "$started" ] && echo "$pid"
}

run() {
    local pid
    pid=$(init_pid) || die "the node is not up"
    unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
    exec nsenter --target "$pid" --net -- "$@"
}

wait_for() { # WHAT CMD...
    local what=$1 end=$((SECONDS + 300))
    shift
    until ("$@") >/dev/null 2>&1; do
        if [ -e "$state/failed" ] || ((SECONDS > end)); then
            tail -n 8 "$logs"/*.log >&2
            die "gave up waiting for $what $(cat "$state/failed" 2>/dev/null)"
        fi
        sleep 0.5
    done
}

# One child of the caller's own cgroup in each hierarchy, so that the caller's limits still apply.
make_cgroups() {
    local hierarchies controllers path mount group file
    hierarchies=$(</proc/self/cgroup)
    while IFS=: read -r _ controllers path; do
        if [ -n "$controllers" ]; then
            mount=$(findmnt -nf -t cgroup -O "$controllers" -o TARGET) || continue
        else
            mount=$(findmnt -nf -t cgroup2 -o TARGET) || continue
        fi
        group=$mount${path%/}/$name
        mkdir -p "$group"
        echo "$group" >>"$state/cgroups"
        echo "$mount $controllers" >>"$state/hierarchies"
        if [ "$controllers" = cpuset ]; then # A new one is empty.
            for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done
        fi
    done <<<"$hierarchies"
}

# rustls refuses a CA's own certificate as a server's, so there are two. Service accounts need an RSA key.
make_certificates() {
    local new=(openssl req -x509 -newkey rsa:2048 -nodes -days 30)
    "${new[@]}" -subj /CN=ca -keyout ca.key -out ca.crt
    "${new[@]}" -subj /CN=node -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
        -addext basicConstraints=critical,CA:FALSE -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip,IP:$api_ip"
}

write_config() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >tokens.csv
    cat >kubeconfig <<E
apiVersion: v1
kind: Config
current-context: node
clusters: [{name: node, cluster: {server: "https://127.0.0.1", certificate-authority: "$state/ca.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: node, context: {cluster: node, user: admin}}]
E
    cat >containerd.toml <<E
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[grpc]
address = "$state/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "cluster.test/pause:test"
restrict_oom_score_adj = true # Lowering it needs CAP_SYS_RESOURCE.
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "$state/container.json"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$state/cni"
E
    cat >cni/pods.conflist <<E
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods0", "ipam":
  {"type": "host-local", "subnet": "10.244.0.0/16", "gateway": "$node_ip", "routes": [{"dst": "$api_ip/32", "gw": "$node_ip"}]}}]}
E
    cat >usual-kubelet.yaml <<E
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $node_ip
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: "$state/ca.crt"}}
authorization: {mode: AlwaysAllow}
tlsCertFile: $state/tls.crt
tlsPrivateKeyFile: $state/tls.key
containerRuntimeEndpoint: unix://$state/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: $(</proc/self/oom_score_adj)
resolvConf: ""
makeIPTablesUtilChains: false
volumePluginDir: /var/lib/kubelet/volumeplugins
eventRecordQPS: 1000             # Tests count and time events. With 0, the client sends five a second.
eventBurst: 1000
imageGCHighThresholdPercent: 100 # No image could be pulled again.
evictionHard: {memory.available: 10Mi}
evictionPressureTransitionPeriod: 1s
volumeStatsAggPeriod: 5s # By default a volume that is over its limit goes unnoticed for up to two minutes.
featureGates: {ImageVolume: true}
E
    cp usual-kubelet.yaml kubelet.yaml
    echo '{}' >dockerd.json
}

# The supervisor tells a cloud by the DMI, and the machine that runs the tests may be in one. So each container gets a
# made-up DMI. It covers all of /sys/class, since a machine with no DMI has no mount point for one. dockerd needs `net`.
make_up_dmi() {
    mkdir -p class/dmi/id
    chmod -R a+rX class
    ln -s ../devices/virtual/net class/net
    # The default spec has a limit on open files, which containerd drops only if it is given no spec.
    ctr oci spec | jq --arg source "$state/class" 'del(.process.rlimits)
        | .mounts += [{destination: "/sys/class", type: "bind", $source, options: ["bind", "ro"]}]' >container.json
}

make_private_mounts() {
    local mount controllers path
    # The repository itself may be under a path that is about to be hidden.
    mount --bind "$repo/target/tools/node" "$state/tools"
    mount --bind "$logs" "$state/log"
    logs=$state/log PATH=$state/tools/bin:$PATH
    # The daemons' default paths become private, which also hides the machine's own containerd and dockerd.
    mount -n -t tmpfs -o mode=755 tmpfs /run
    mount --bind "$state/lib" /var/lib
    mount --bind "$state/log" /var/log
    mount -t proc proc /proc

    umount -l /sys
    mount -t sysfs -o ro sysfs /sys
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    while read -r mount controllers; do
        mkdir -p "$mount"
        if [ -n "$controllers" ]; then
            mount -t cgroup -o "$controllers" cgroup "$mount"
        else
            mount -t cgroup2 cgroup2 "$mount"
        fi
    done <"$state/hierarchies"

    # The kubelet would set these for the whole machine, and dies if it cannot. It gets plain files to write to.
    for path in /proc/sys/{kernel,vm}; do mount --bind -o ro "$path" "$path"; done
    for path in /proc/sys/vm/{overcommit_memory,panic_on_oom} \
        /proc/sys/kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
        cat "$path" >"$state/sysctl/${path##*/}"
        mount --bind "$state/sysctl/${path##*/}" "$path"
    done
    mount --make-rshared /
}

# A background job inherits ignored SIGINT and SIGQUIT, and would pass that on to every container.
daemon() {
    {
        env --default-signal "$@" >"$logs/$1.log" 2>&1 || :
        echo "($1 exited)" >>"$state/failed"
    } &
}

# Like `daemon`, but starts the kubelet again after stop_kubelet, once restart_kubelet says so.
keep_kubelet() {
    while :; do
        env --default-signal kubelet --config "$state/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
            --node-ip "$node_ip" -v 2 >>"$logs/kubelet.log" 2>&1 &
        echo $! >kubelet.pid
        wait $! || :
        mv stopping stopped 2>/dev/null || break
        while [ -e stopped ]; do sleep 0.1; done
    done
    echo "(kubelet exited)" >>"$state/failed"
}

stop_kubelet() {
    [ ! -e "$state/stopped" ] || return 0
    touch "$state/stopping"
    nsenter --target "$(init_pid)" --pid -- kill "$(<"$state/kubelet.pid")"
    wait_for "the old kubelet's exit" test -e "$state/stopped"
}

restart_kubelet() {
    stop_kubelet
    # Of two lines with the same key, the later one is kept.
    { cat "$state/usual-kubelet.yaml" && printf '%s\n' "$@"; } | tac | awk -F: '!seen[$1]++' | tac >"$state/kubelet.yaml"
    rm "$state/stopped"
    wait_for "the new kubelet" kubectl get --raw /api/v1/nodes/node/proxy/healthz
}

# The images stay on their own file system, so the kubelet does not delete them when this one runs short.
small_disk() { # [SIZE]
    local command=(umount --lazy)
    [ -z "${1:-}" ] || command=(mount -t tmpfs -o "size=$1,mode=755" tmpfs)
    nsenter --target "$(init_pid)" --mount --pid -- "${command[@]}" /var/lib/kubelet
}

# PID 1 of the namespaces. It exits, and takes everything with it, when any daemon does.
init() {
    [ $$ = 1 ] || die "init is internal"
    trap 'echo "(init exited)" >>"$state/failed"' EXIT
    local pid controller=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
    read -r pid _ </proc/self/stat # /proc is still the outer one, so this is the outer pid.
    echo "$pid $(start_time "$pid")" >"$state/init.pid"
    unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
    make_private_mounts
    hostname node
    ip link set lo up
    ip link add pods0 address 02:00:0a:f4:00:01 type bridge
    ip address add "$node_ip/16" dev pods0
    ip address add "$api_ip/32" dev pods0
    ip link set pods0 up

    daemon containerd --config containerd.toml
    daemon etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
    daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node_ip" --secure-port 443 \
        --service-cluster-ip-range "${api_ip%.*}.0/24" --tls-cert-file tls.crt --tls-private-key-file tls.key \
        --token-auth-file tokens.csv --authorization-mode RBAC --allow-privileged \
        --service-account-issuer https://cluster.test --service-account-key-file tls.key \
        --service-account-signing-key-file tls.key --kubelet-preferred-address-types InternalIP \
        --kubelet-client-certificate tls.crt --kubelet-client-key tls.key \
        --feature-gates MutatingAdmissionPolicy=true,ImageVolume=true \
        --runtime-config admissionregistration.k8s.io/v1beta1=true
    wait_for containerd ctr --address "$state/containerd.sock" version
    # With iptables, dockerd sets FORWARD to DROP, which cuts pods off from each other.
    daemon dockerd --config-file dockerd.json --host "$DOCKER_HOST" --containerd "$state/containerd.sock" \
        --iptables=false
    wait_for kube-apiserver kubectl get --raw /readyz
    keep_kubelet &
    daemon kube-scheduler "${controller[@]}"
    daemon kube-controller-manager "${controller[@]}" --root-ca-file ca.crt --node-monitor-grace-period 1h \
        --flex-volume-plugin-dir /var/lib/kubelet/volumeplugins
    touch started
    wait -n
}

# containerd 2.1 cannot mount an image as a volume if it was imported over another of the same name.
load() {
    local images=(ctr --address "$state/containerd.sock" --namespace k8s.io images)
    "${images[@]}" remove "$@" >/dev/null 2>&1
    docker save "$@" | "${images[@]}" import - >/dev/null
}

kill_container() {
    ctr --address "$state/containerd.sock" --namespace k8s.io tasks kill --signal SIGKILL "${1#containerd://}"
}

# tini reaps, as the sandbox must in a pod that shares its process namespace.
load_sandbox_image() {
    tar -c -C / usr/bin/tini-static -C "$(dirname "$(command -v busybox)")" busybox |
        docker import --change 'CMD ["/usr/bin/tini-static", "--", "/busybox", "sleep", "365d"]' - \
            cluster.test/pause:test >/dev/null
    load cluster.test/pause:test
}

up() {
    [ "$(id -u)" = 0 ] || die "needs root"
    [ "$(stat -fc %T /sys/fs/cgroup)" = tmpfs ] || die "needs cgroup v1 or hybrid; name another cluster in CLUSTER"
    if init_pid >/dev/null; then die "already up"; fi
    cd "$repo"
    source .ci/tools.sh
    need_debian containerd runc containernetworking-plugins docker.io iproute2 openssl busybox-static tini
    need_conda node kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4

    down
    rm -rf "$logs"
    mkdir -m 700 "$state"
    mkdir -p "$logs" "$state"/{cni,lib,log,sysctl,tools}
    trap down EXIT
    cd "$state"
    make_certificates 2>"$logs/openssl.log"
    write_config
    make_up_dmi
    make_cgroups
    (
        while read -r group; do echo "$BASHPID" >"$group/cgroup.procs"; done <cgroups
        exec setsid unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child "$self" init
    ) </dev/null >"$logs/init.log" 2>&1 &
    wait_for "the daemons" test -e started
    wait_for dockerd docker version
    load_sandbox_image
    wait_for "the node" run kubectl wait node/node --for condition=Ready --timeout 10s
    wait_for "the controllers" run kubectl get serviceaccount default
    trap - EXIT
}

down() {
    local pid group left groups=() end=$((SECONDS + 120))
    [ ! -e "$state/cgroups" ] || mapfile -t groups <"$state/cgroups"
    while :; do
        left=
        if pid=$(init_pid); then
            kill -KILL "$pid" 2>/dev/null || :
            left="pid $pid"
        fi
        for group in "${groups[@]}"; do
            # A frozen process cannot die until it is thawed.
            [ ! -e "$group/freezer.state" ] ||
                find "$group" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} \; 2>/dev/null || :
            [ ! -d "$group" ] || find "$group" -depth -type d -delete 2>/dev/null || left=$group
        done
        [ -n "$left" ] || break
        ((SECONDS < end)) || die "$left is still there"
        sleep 0.1
    done
    rm -rf --one-file-system "$state"
}

case ${1:-} in
up | down | run | load | init) "$@" ;;
restart-kubelet) restart_kubelet "${@:2}" ;;
stop-kubelet) stop_kubelet ;;
small-disk) small_disk "${2:-}" ;;
kill) kill_container "$2" ;;
vendor) install -m 644 /dev/stdin "$state/class/dmi/id/sys_vendor" <<<"${2:-}" ;;
is-up) init_pid >/dev/null ;;
*) die "expected up, down, is-up, run, load, kill, restart-kubelet, stop-kubelet, small-disk or vendor" ;;
esac

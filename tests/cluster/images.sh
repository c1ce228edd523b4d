#!/bin/bash
# images.sh RUST_TARGET: builds docker/ and gives the images to the cluster, each as cluster.test/NAME:test.
# Nothing is pulled. The bases are made of this machine's programs, with the users, paths and
# entrypoints of the images that they stand for.
set -euo pipefail
shopt -s inherit_errexit
PATH=/usr/bin:/usr/sbin:$PATH

target=$1
rig=target/$target/debug/rig
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

image() { echo "cluster.test/$1:test"; }

# Copies files, and the libraries that they load, to the same paths under ROOT.
copy_with_libraries() { # ROOT FILE...
    { printf '%s\n' "${@:2}" && { ldd "${@:2}" 2>/dev/null || :; } | grep -oP '/\S+(?= \(0x)'; } |
        sort -u | xargs cp --dereference --parents --target-directory "$1"
}

new_root() { # ROOT PROGRAM...
    local root=$1 applet
    mkdir -p "$root"/{bin,etc,run,tmp,usr/local/bin,var/lib}
    chmod 1777 "$root/tmp"
    ln -s ../run "$root/var/run"
    cp "$(command -v busybox)" "$root/bin/"
    for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "$root/bin/$applet"; done
    echo root:x:0:0::/root:/bin/sh >"$root/etc/passwd"
    echo root:x:0: >"$root/etc/group"
    mapfile -t programs < <(command -v "${@:2}")
    [ ${#programs[@]} = $(($# - 1)) ] || { echo "one of these is missing: ${*:2}" >&2 && exit 1; }
    copy_with_libraries "$root" "${programs[@]}"
}

new_runner_root() { # ROOT RUNNER_DIR DOCKER_GID
    local root=$1
    new_root "$root" bash curl docker
    ln -s ../usr/bin/bash "$root/bin/bash"
    cp "$rig" "$root/usr/local/bin/"
    mkdir -p "$root/home/runner" "$root$2"
    if [ -n "${RIG_RUNNER_DIR:-}" ]; then
        cp -r "$RIG_RUNNER_DIR"/[!_]* "$root$2"
        # What .NET links to or opens by name. config.sh looks for some of them, with ldd and ldconfig.
        mapfile -t libraries < <(ldconfig -p |
            grep -oP '/\S+/lib(dl|pthread|rt|stdc\+\+|z|ssl|icuuc|icui18n)\.so\.\d+$')
        copy_with_libraries "$root" "${libraries[@]}" /usr/bin/ldd /sbin/ldconfig
        ldconfig -r "$root"
    else
        "$root/usr/local/bin/rig" install-runner "$root$2"
    fi
    echo runner:x:1001:1001::/home/runner:/bin/bash >>"$root/etc/passwd"
    printf 'runner:x:1001:\ndocker:x:%s:runner\n' "$3" >>"$root/etc/group"
    chown -R 1001:1001 "$root/home/runner"
}

import() { # ROOT NAME INSTRUCTION...
    local instruction changes=()
    for instruction in "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin" "${@:3}"; do
        changes+=(--change "$instruction")
    done
    tar -c --numeric-owner -C "$1" . | docker import "${changes[@]}" - "$(image "$2")" >/dev/null
}

# ghcr.io/actions/actions-runner
official_base() {
    new_runner_root "$scratch/official" /home/runner 123
    [ -z "${HOOKS_DIR:-}" ] || cp -r "$HOOKS_DIR"/k8s{,-novolume} "$scratch/official/home/runner"
    import "$scratch/official" actions-runner "USER runner" "WORKDIR /home/runner" "ENV RUNNER_MANUALLY_TRAP_SIG=1"
}

# summerwind/actions-runner
legacy_base() {
    local root=$scratch/legacy
    new_runner_root "$root" /runnertmp 121
    mv "$root/runnertmp/externals" "$root/runnertmp/externalstmp"
    import "$root" legacy-actions-runner "USER runner" "ENV HOME=/home/runner RUNNER_ASSETS_DIR=/runnertmp" \
        'ENTRYPOINT ["/bin/bash", "-c"]' 'CMD ["entrypoint.sh"]'
}

add_dockerd() { # ROOT
    mapfile -t programs < <(command -v dockerd docker-init docker-proxy containerd containerd-shim-runc-v2 runc iptables)
    copy_with_libraries "$1" "${programs[@]}" /usr/lib/*/xtables/*.so
}

# summerwind/actions-runner-dind, from the root that legacy_base made.
legacy_dind_base() {
    local root=$scratch/legacy
    add_dockerd "$root"
    copy_with_libraries "$root" /usr/bin/sudo /usr/libexec/sudo/sudoers.so /lib/*/security/pam_permit.so
    chmod u+s "$root/usr/bin/sudo"
    mkdir "$root/etc/pam.d"
    printf '%s required pam_permit.so\n' auth account session >"$root/etc/pam.d/sudo"
    printf 'Defaults !fqdn\nrunner ALL=(ALL) NOPASSWD:ALL\n' | install -m 440 /dev/stdin "$root/etc/sudoers"
    import "$root" legacy-actions-runner-dind "USER runner" "ENV HOME=/home/runner RUNNER_ASSETS_DIR=/runnertmp" \
        "VOLUME /var/lib/docker"
}

# docker:dind
dind_base() {
    local root=$scratch/dind
    new_root "$root" docker flock pgrep
    add_dockerd "$root"
    printf '#!/bin/sh\nexec "$@"\n' | install /dev/stdin "$root/usr/local/bin/dockerd-entrypoint.sh"
    import "$root" docker "VOLUME /var/lib/docker" 'ENTRYPOINT ["dockerd-entrypoint.sh"]'
}

# A job's service container. Like a database, it ends on SIGTERM.
service_base() {
    local root=$scratch/service
    new_root "$root" tini
    echo ready >"$root/tmp/index.html"
    import "$root" service 'CMD ["tini", "--", "httpd", "-f", "-p", "8080", "-h", "/tmp"]'
}

# ghcr.io/actions/gha-runner-scale-set-controller
controller_image() {
    import "$ARC_BIN_DIR" arc "USER 65532"
    "$CLUSTER" load "$(image arc)"
}

build() { # DOCKERFILE NAME BUILD_ARG...
    local arguments=("${@:3}")
    docker build --file "$1.Dockerfile" --tag "$(image "$2")" "${arguments[@]/#/--build-arg=}" . \
        >"$scratch/build.log" 2>&1 || { cat "$scratch/build.log" >&2 && exit 1; }
}

# A tag records what the images were made from, so that a second run starts at once.
fingerprint=$({
    echo "${RIG_RUNNER_DIR:-} ${HOOKS_DIR:-} ${ARC_BIN_DIR:-}"
    cat "$0" {docker,tests/cluster/team}/*.Dockerfile "$rig" "target/$target/release/runner-supervisor"
} | cksum | cut -d' ' -f1)
loaded=cluster.test/loaded:$fingerprint
if docker inspect "$loaded" >/dev/null 2>&1; then exit 0; fi
docker images --format '{{.Repository}}:{{.Tag}}' cluster.test/loaded | xargs -r docker rmi >/dev/null

official_base
legacy_base
legacy_dind_base
dind_base
service_base
build tests/cluster/team/runner team-runner "BASE=$(image actions-runner)"
build tests/cluster/team/own-run-sh own-run-sh "BASE=$(image actions-runner)"
build docker/supervisor runner-supervisor "TARGET=$target"
supervisor=SUPERVISOR=$(image runner-supervisor)
build docker/runner supervised-runner "$supervisor" "BASE=$(image actions-runner)"
build docker/legacy-runner supervised-legacy-runner "$supervisor" "BASE=$(image legacy-actions-runner)"
build docker/legacy-runner supervised-legacy-dind "$supervisor" "BASE=$(image legacy-actions-runner-dind)"
build docker/dind supervised-dind "$supervisor" "BASE=$(image docker)"
docker tag "$(image docker)" docker:dind # ARC's chart has no value for this name.
[ -z "${ARC_BIN_DIR:-}" ] || controller_image
"$CLUSTER" load docker:dind \
    cluster.test/{{actions,team}-runner,own-run-sh,docker,service,runner-supervisor,supervised-{runner,legacy-runner,legacy-dind,dind}}:test
docker tag "$(image runner-supervisor)" "$loaded"

services:
  dind:
    # For `privileged`, Docker 20.10 asks for every capability, and fails on a machine that lacks one.
    # This is the part of it that dockerd needs.
    privileged: false
    cap_add: [SYS_ADMIN, NET_ADMIN, SYS_PTRACE]
    security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    volumes: [/sys/fs/cgroup:/sys/fs/cgroup]

# The network that the mock GitHub is on.
networks:
  default: {name: "${NETWORK}", external: true}

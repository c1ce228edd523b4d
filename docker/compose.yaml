# A runner with its own docker daemon. Build the images as docs/install.md says, then:
#   RUNNER_ORG=my-org GITHUB_PAT=... docker compose -f docker/compose.yaml up -d
name: github-runner

services:
  runner:
    image: ${RUNNER_IMAGE:-supervised-runner}
    restart: unless-stopped
    stop_grace_period: 1h # The default is 10 s.
    environment:
      RUNNER_TERMINATION_GRACE_PERIOD: 1h # The same as stop_grace_period.
      RUNNER_ORG: ${RUNNER_ORG:?}
      GITHUB_PAT: ${GITHUB_PAT:?}
      GITHUB_URL: ${GITHUB_URL:-}
      DOCKER_ENABLED: "true"
    volumes: &shared
      # docker.sock and the supervisor's state dir. A copy of the image's /run would bring root's mode 755 with it.
      - {type: volume, source: run, target: /run, volume: {nocopy: true}}
      # The daemon resolves a job's bind mounts in its own file system.
      - work:/home/runner/_work
      - externals:/home/runner/externals
    depends_on: [dind]

  dind:
    image: ${DIND_IMAGE:-supervised-dind}
    restart: unless-stopped
    stop_grace_period: 1h
    privileged: true
    entrypoint: [runner-supervisor, sidecar, --stay, --, dockerd-entrypoint.sh]
    command: [dockerd, --host=unix:///run/docker.sock, --group=123]
    volumes: *shared

volumes:
  run:
    driver_opts: {type: tmpfs, device: tmpfs, o: mode=1777}
  work:
  externals: # Filled from the runner image once: use `down --volumes` when that image changes.

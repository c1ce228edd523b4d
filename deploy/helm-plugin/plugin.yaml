# Helm 4 takes a post-renderer only as a plugin. This one runs the binary on your PATH.
apiVersion: v1
type: postrenderer/v1
name: runner-supervisor
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: runner-supervisor

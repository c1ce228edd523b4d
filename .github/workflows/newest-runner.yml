name: Newest runner

# The supervisor relies on files and texts that the runner does not document, and a new runner comes about monthly.
on:
  schedule:
    - cron: "43 5 * * 2"
  workflow_dispatch:
    inputs:
      version:
        description: A release of actions/runner, such as v2.336.0. By default the newest

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  scenarios:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Download the runner
        env:
          GH_TOKEN: ${{ github.token }}
          VERSION: ${{ inputs.version }}
        run: |
          tag=${VERSION:-$(gh release view --repo actions/runner --json tagName --jq .tagName)}
          echo "With actions/runner $tag" >>"$GITHUB_STEP_SUMMARY"
          mkdir "$RUNNER_TEMP/runner"
          gh release download "$tag" --repo actions/runner --pattern "actions-runner-linux-x64-${tag#v}.tar.gz" --output - |
            tar -xz -C "$RUNNER_TEMP/runner"
      - name: Allow the user namespaces that the rig's pods run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # As root, so that no test has to be skipped for what this machine lacks.
      - name: Run the scenarios on it, and compare it with the recordings
        run: |
          sudo env "PATH=$PATH" "CARGO_HOME=$HOME/.cargo" "RUSTUP_HOME=$HOME/.rustup" \
            "RIG_RUNNER_DIR=$RUNNER_TEMP/runner" RIG_STRICT=machine .ci/run real-runner

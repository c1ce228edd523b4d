# Starts one repository's lost runs again, with no server and no secret.
# Put it in .github/workflows/ on the default branch. It checks nothing out, so a fork's code never meets its token.
name: Rerun lost jobs
on:
  workflow_run:
    workflows: [CI] # The `name` of each workflow.
    types: [completed]
permissions:
  actions: write
  checks: read
  contents: read
  deployments: read
  pull-requests: read
jobs:
  rerun:
    if: github.event.workflow_run.conclusion == 'failure' || github.event.workflow_run.conclusion == 'cancelled'
    # The name of a scale set that has the supervisor, and that is not in kubernetes mode, where jobs need a container.
    runs-on: arc-runner-set
    timeout-minutes: 10
    steps:
      - run: |
          PATH=/opt/runner-supervisor:$PATH # Where inject and the chart's policy put the binary.
          runner-supervisor rerun --workflow ci.yml --run "$RUN_ID" --apply
        env:
          RUN_ID: ${{ github.event.workflow_run.id }}
          GITHUB_URL: ${{ github.server_url }}/${{ github.repository }}
          GITHUB_TOKEN: ${{ github.token }}

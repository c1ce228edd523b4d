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
jobs:
  rerun:
    if: github.event.workflow_run.conclusion == 'failure' || github.event.workflow_run.conclusion == 'cancelled'
    runs-on: self-hosted # A runner whose image has the binary on its PATH.
    timeout-minutes: 10
    steps:
      - run: runner-supervisor rerun --workflow ci.yml --run "$RUN_ID" --apply
        env:
          RUN_ID: ${{ github.event.workflow_run.id }}
          GITHUB_URL: ${{ github.server_url }}/${{ github.repository }}
          GITHUB_TOKEN: ${{ github.token }}

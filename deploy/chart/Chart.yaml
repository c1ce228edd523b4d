apiVersion: v2
name: runner-supervisor
description: What a cluster of GitHub Actions runners installs once, so that their jobs survive a drain
type: application
version: 0.1.0
appVersion: "0.1.0"

# What `helm_chart` changes in the chart's defaults.
relay:
  enabled: false
  # The machine that runs the tests may be in a cloud, so `auto` must lead to the mock, which is on the node's loopback.
  env: [{name: RUNNER_STOP_NOTICE_ENDPOINT, value: "http://127.0.0.1:9480"}]
watch:
  enabled: false

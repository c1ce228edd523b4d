//! The variables of the runner's container hooks, which in ARC's kubernetes mode run a job in a pod of its own.

/// The path of the hooks' script.
pub const HOOKS: &str = "ACTIONS_RUNNER_CONTAINER_HOOKS";
/// The name of the runner's own pod, with which the hooks label each job's pod.
pub const POD_NAME: &str = "ACTIONS_RUNNER_POD_NAME";
/// The namespace in which the hooks create a job's pod.
pub const NAMESPACE: &str = "ACTIONS_RUNNER_KUBERNETES_NAMESPACE";
/// The path of a pod template that the hooks merge into each job's pod.
pub const TEMPLATE: &str = "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE";

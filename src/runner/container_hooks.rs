//! The variables, names and texts of the runner's container hooks, which in ARC's kubernetes mode run a job in a pod of its own.

/// The path of the hooks' script.
pub const HOOKS: &str = "ACTIONS_RUNNER_CONTAINER_HOOKS";
/// The name of the runner's own pod, with which the hooks label each job's pod.
pub const POD_NAME: &str = "ACTIONS_RUNNER_POD_NAME";
/// The namespace in which the hooks create a job's pod.
pub const NAMESPACE: &str = "ACTIONS_RUNNER_KUBERNETES_NAMESPACE";
/// The path of a pod template that the hooks merge into each job's pod.
pub const TEMPLATE: &str = "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE";

/// The container of a job's pod in which its steps run. The others are its services.
pub const JOB_CONTAINER: &str = "job";

/// The name that the hooks give a job's pod, within the 63 characters of a label.
pub fn job_pod_name(runner_pod: &str) -> String {
    format!("{runner_pod:.54}-workflow")
}

/// Whether this line of a step's log is the API server's word that a ResourceQuota had no room for the job's pod.
/// From version 0.8 the hooks print that as JSON, on a later line of their error.
pub fn is_refusal_by_quota(line: &str) -> bool {
    line.split_once("-workflow").is_some_and(|(_, rest)| rest.contains(" is forbidden: exceeded quota"))
}

/// Whether this line of a step's log is the hooks' word that SIGKILL ended the step's shell in the job's pod.
pub fn is_kill_of_a_step(line: &str) -> bool {
    line.contains("failed to run script step: ") && line.contains("exit code 137")
}

/// Whether this line of a step's log is the hooks' word that the job's pod failed before it ran.
pub fn is_failed_pod(line: &str) -> bool {
    line.contains("-workflow is unhealthy with phase status Failed")
}

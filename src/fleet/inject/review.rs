//! Checks a runner's whole pod, for `inject --check` and for the warnings after a change.

use super::launch::{self, Launch};
use super::pod::RunnerPod;
use super::verdict::Review;
use super::{binary, container, exposure, grace, hook, job_pod, legacy, mesh, relay, sidecars, state_dir, volume};

/// What the supervisor knows about its own environment variables.
pub struct Variables {
    /// Takes the names of a runner's variables and whether it is in wrap mode, and returns the faults in those names.
    pub misspelt: fn(&[&str], bool) -> Vec<String>,
    /// The names of the variables that hold a credential.
    pub credentials: Vec<&'static str>,
}

/// Returns whether the runner has the supervisor.
pub fn check(pod: &RunnerPod, variables: &Variables, review: &mut Review) -> bool {
    let launch = Launch::of(pod);
    launch.review(review);
    // A runner without the supervisor gets only that fault, not a fault for each missing part.
    if !launch.has_supervisor() {
        return false;
    }
    review.faults.extend(binary::fault(pod).into_iter().chain(volume::faults(pod)));
    review.faults.extend(hook::fault(pod));
    review.faults.extend(grace::faults(pod));
    review.faults.extend(relay::faults(pod));
    sidecars::review(pod, review);
    review.faults.extend(state_dir::faults(pod));
    review.doubts.extend(mesh::doubt(pod));
    review.faults.extend(legacy::faults(pod));
    review.faults.extend((variables.misspelt)(&container::variable_names(pod.runner()), launch::wraps(pod)));
    exposure::review(pod, &variables.credentials, review);
    review.faults.extend(job_pod::faults(pod));
    true
}

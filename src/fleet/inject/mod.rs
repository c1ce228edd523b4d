//! `inject`: adds the supervisor to the runners in some manifests, or says what is wrong with them.
//! The chart's admission policy makes the same changes, so a change here needs one there.

mod binary;
mod container;
mod dind;
mod exposure;
mod grace;
mod hook;
mod job_pod;
mod launch;
mod legacy;
mod legacy_spec;
mod pod;
mod shape;
mod workload;

use std::time::Duration;

use launch::Launch;
pub use pod::Review;
use pod::RunnerPod;
use workload::Object;

use super::manifest::{Located, Manifests, Remark};

pub struct Injection {
    pub image: String,
    /// The grace period for a pod that does not set its own.
    pub grace_period: Duration,
}

/// The input manifests, and the runner pods that were found in them.
pub struct Fleet {
    manifests: Manifests,
    objects: Vec<Object>,
    runners: Vec<RunnerPod>,
}

impl Fleet {
    /// Finds the runner pods in `manifests`. `container_names` are further names for the runner's container, besides
    /// `runner`.
    pub fn find(manifests: Manifests, container_names: &[String]) -> Result<Self, Located> {
        let objects = workload::objects(&manifests)?;
        let runners = objects.iter().filter_map(|object| {
            let found = RunnerPod::find(object, object.node(&manifests), container_names);
            found.map_err(|remark| object.locate(remark)).transpose()
        });
        Ok(Self { runners: runners.collect::<Result<_, _>>()?, manifests, objects })
    }

    pub fn has_objects(&self) -> bool {
        self.manifests.documents.iter().any(|document| !document.root().is_null())
    }

    pub fn has_runner_named(&self, container_name: &str) -> bool {
        self.runners.iter().any(|pod| pod.runner().name() == container_name)
    }

    /// Adds the supervisor to each runner that is not exempt. Returns a note for each of the user's own settings that
    /// was changed, or that now has another effect.
    pub fn inject(&mut self, injection: &Injection) -> Result<Vec<String>, Located> {
        let mut notes = Vec::new();
        for pod in self.runners.iter_mut().filter(|pod| pod.exemption().is_none()) {
            let before = pod.template.clone();
            let grace_seconds = add_supervisor(pod, injection).map_err(|remark| pod.object.locate(remark))?;
            job_pod::extend_own_template(pod, grace_seconds, &self.objects, &mut self.manifests);
            if pod.template != before {
                pod.store(&mut self.manifests);
            }
            notes.extend(pod.notes.drain(..).map(|note| format!("{}: {note}", pod.object)));
        }
        Ok(notes)
    }

    /// Checks each runner, for `inject --check`. `misspelt` is given the names of a supervised runner's variables and
    /// whether the runner is in wrap mode, and returns the faults in those names. `credentials` are the names of the
    /// variables that hold a credential.
    pub fn review(&self, misspelt: fn(&[&str], bool) -> Vec<String>, credentials: &[&str]) -> Vec<Review> {
        let review = |pod: &RunnerPod| {
            let mut review =
                Review { subject: pod.object.to_string(), exempt: pod.exemption(), faults: vec![], doubts: vec![] };
            if review.exempt.is_some() {
                return review;
            }
            let launch = Launch::of(pod);
            review.faults.extend(launch.fault());
            // A runner without the supervisor gets only the fault above, not a fault for each missing part.
            if launch.has_supervisor() {
                review.faults.extend(hook::fault(pod));
                review.faults.extend(grace::faults(pod));
                review.faults.extend(dind::faults(pod));
                review.faults.extend(legacy::faults(pod));
                review.faults.extend(misspelt(&container::variable_names(pod.runner()), launch::wraps(pod)));
                exposure::review(pod, credentials, &mut review);
                job_pod::review(pod, &self.objects, &self.manifests, &mut review);
            }
            review
        };
        self.runners.iter().map(review).collect()
    }

    pub fn write(&self) -> String {
        self.manifests.write()
    }
}

/// Makes all of `inject`'s changes to one pod. Returns the pod's grace period, in seconds.
fn add_supervisor(pod: &mut RunnerPod, injection: &Injection) -> Result<u64, Remark> {
    binary::update_image(pod, &injection.image);
    let supervisor = launch::add(pod)?;
    let grace_seconds = grace::add(pod, injection.grace_period);
    hook::add(pod, &supervisor);
    dind::add_hooks(pod);
    binary::add_where_used(pod, &injection.image)?;
    dind::share_state_dir(pod)?;
    legacy::add(pod, grace_seconds);
    job_pod::add(pod, grace_seconds)?;
    Ok(grace_seconds)
}

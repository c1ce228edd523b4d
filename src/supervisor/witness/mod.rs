//! The witnesses, which are asked whether the infrastructure is to blame when a job first fails. Each names a loss only
//! on evidence from the time of the step that failed.

mod disk;
mod docker;
mod job_key;
mod job_pod;
mod memory;

use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::job_pods::JobPods;
use crate::clients::docker::Endpoint;
use crate::lifecycle::Loss;
use crate::os::Tools;
use crate::runner::RunnerSnapshot;

/// A witness that has not answered in this long has seen nothing. The failed step and the job's report wait meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);

/// What a job may depend on outside the runner's container.
pub struct WitnessPlan {
    pub docker: Option<Endpoint>,
    /// In kubernetes mode: where jobs' pods are, and the path of the container hooks' script.
    pub job_pods: Option<(JobPods, OsString)>,
}

pub struct Witnesses {
    docker: Option<docker::DockerWitness>,
    job_pod: Option<job_pod::JobPodWitness>,
    memory: memory::OomKills,
    disks: disk::Disks,
}

impl Witnesses {
    pub fn new(plan: WitnessPlan, termination_log: PathBuf, tools: &Tools) -> Self {
        Self {
            docker: plan.docker.map(|endpoint| docker::DockerWitness::new(endpoint, tools.clone())),
            job_pod: plan.job_pods.map(|(pods, hooks)| job_pod::JobPodWitness::new(pods, hooks)),
            memory: memory::OomKills::default(),
            disks: disk::Disks { termination_log },
        }
    }

    /// Call this before each step of the lifecycle.
    pub fn observe(&self, runners: &[RunnerSnapshot]) {
        self.docker.iter().for_each(|docker| docker.observe(runners));
        self.job_pod.iter().for_each(|job_pod| job_pod.observe(runners));
        self.memory.observe(runners.iter().any(|runner| runner.worker.is_some()));
    }

    /// Returns what the witnesses have seen since the failed step began. A loss that can bring about another comes
    /// before it.
    pub async fn ask(self: Rc<Self>, runner: RunnerSnapshot, since: Instant) -> Vec<Loss> {
        let (memory, disk, job_pod, docker) = tokio::join!(
            in_time(async { self.memory.loss(since) }),
            in_time(self.disks.loss(&runner)),
            in_time(async { self.job_pod.as_ref()?.loss(&runner, since).await }),
            in_time(async { self.docker.as_ref()?.loss(&runner, since).await }),
        );
        [memory, disk, job_pod, docker].into_iter().flatten().collect()
    }
}

async fn in_time(answer: impl Future<Output = Option<Loss>>) -> Option<Loss> {
    timeout(PATIENCE, answer).await.ok()?
}

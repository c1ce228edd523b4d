//! A fresh mock, pod and home for one run of one peer.

use std::time::{Duration, Instant};

use crate::{Container, GitHub, Job, Latch, Pod, RunnerHome, Spec};

pub const JOB: &str = "build";

pub struct Stage {
    pub pod: Pod,
    pub github: GitHub,
    pub home: RunnerHome,
}

impl Stage {
    /// Creates a stage whose pod has Kubernetes' default grace period.
    pub fn new() -> Self {
        let github = GitHub::start();
        let pod = Pod::new(&github);
        let home = RunnerHome::new(&pod);
        Self { pod, github, home }
    }

    /// Creates a stage that adds `distance` to each call to GitHub.
    pub fn at(distance: Duration) -> Self {
        let stage = Self::new();
        stage.set_distance(distance);
        stage
    }

    pub fn set_distance(&self, distance: Duration) {
        self.github.set(|knobs| knobs.latency = distance);
    }

    pub fn idle(&self, spec: Spec) -> Container {
        let runner = self.pod.start(spec);
        self.github.wait_until_listening();
        runner
    }

    /// Starts the runner, and returns once its job is waiting at the latch. `script` builds the job's step from the
    /// command that waits there.
    pub fn busy(&self, spec: Spec, script: impl FnOnce(String) -> String) -> (Container, Latch) {
        let runner = self.pod.start(spec);
        let latch = self.github.latch("step");
        self.github.queue(Job::new(JOB).run(script(latch.command())));
        latch.wait_until_held();
        (runner, latch)
    }

    /// Starts a job that never ends by itself. The step dies of SIGINT, and its shell waits for the latch command
    /// rather than execing it.
    pub fn busy_for_ever(&self, spec: Spec) -> (Container, Latch) {
        self.busy(spec, |wait| format!("{wait}\ntrue"))
    }

    pub fn reported_at(&self) -> Instant {
        self.github.wait_for_result(JOB);
        self.github.verdict().job(JOB).reported_at.expect("it has a result")
    }
}

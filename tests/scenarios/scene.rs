//! What the scenarios share: a mock GitHub, a pod and a runner's home.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use rig::{Container, Exit, GitHub, Job, Latch, Outcome, Pod, RunnerHome, Spec};
use serde_json::Value;

pub const SUPERVISOR: &str = "runner-supervisor";
pub const JIT: &str = "ACTIONS_RUNNER_INPUT_JITCONFIG";
pub const TIMEOUT: &str = "RUNNER_GRACEFUL_STOP_TIMEOUT";
pub const GRACE_PERIOD: &str = "RUNNER_TERMINATION_GRACE_PERIOD";
pub const CLEANUP: &str = "RUNNER_CLEANUP_TIMEOUT";
pub const KUBELET_HOOK: [&str; 3] = [SUPERVISOR, "prestop", "--kubelet"];
pub const NAME: &str = "r1";
pub const JOB: &str = "build";

/// A way to run a JIT runner: managed, or in wrap mode.
pub type Mode = fn(&Scene) -> Spec;
pub const BOTH_MODES: [Mode; 2] = [Scene::jit, Scene::wrapped_run_sh];

/// The setting of one scenario, with methods that describe its containers, start them and check how they end.
pub struct Scene {
    pub pod: Pod,
    pub github: GitHub,
    pub home: RunnerHome,
    /// The grace period that the supervisor is told of, if any.
    pub grace: Option<Duration>,
}

impl Scene {
    /// Creates a scene whose grace period is longer than any wait of the rig's, so that a stop that waits it out fails
    /// the test.
    pub fn new() -> Self {
        Self::with_grace(3600)
    }

    pub fn with_grace(seconds: u64) -> Self {
        let grace = Duration::from_secs(seconds);
        let scene = Self::on_defaults();
        Self { pod: scene.pod.with_grace(grace), grace: Some(grace), ..scene }
    }

    /// Creates a scene with Kubernetes' default grace period of 30 s, and no setting that tells the supervisor of it.
    pub fn on_defaults() -> Self {
        let github = GitHub::start();
        let pod = Pod::new(&github);
        let home = RunnerHome::new(&pod);
        Self { pod, github, home, grace: None }
    }

    pub fn container(&self, name: &str, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Spec {
        Spec::new(name, command).env("RUNNER_STATE_DIR", self.pod.path("state"))
    }

    pub fn runner(&self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Spec {
        let grace = self.grace.map_or(String::new(), |grace| grace.as_secs().to_string());
        let spec = self.container("runner", command).env("RUNNER_HOME", self.home.path()).env(GRACE_PERIOD, grace);
        // On a machine without namespaces the rig may have to run the container as root.
        spec.env("RUNNER_TERMINATION_LOG", self.pod.path("termination-log"))
            .env("RUNNER_LOG_LEVEL", "debug")
            .env("RUNNER_ALLOW_RUNASROOT", "1")
    }

    /// Returns a managed runner with a JIT config, as in an ARC scale set.
    pub fn jit(&self) -> Spec {
        self.runner([SUPERVISOR]).env(JIT, self.github.jit_config(NAME))
    }

    /// Returns a runner with a JIT config whose `run.sh` runs in wrap mode.
    pub fn wrapped_run_sh(&self) -> Spec {
        let run_sh = self.home.join("run.sh");
        self.runner([SUPERVISOR, "--", run_sh.to_str().unwrap()]).env(JIT, self.github.jit_config(NAME))
    }

    pub fn unregistered(&self) -> Spec {
        self.runner([SUPERVISOR])
            .env("GITHUB_URL", GitHub::URL)
            .env("RUNNER_REPO", GitHub::REPO)
            .env("RUNNER_NAME", NAME)
    }

    /// Returns a persistent runner with a registration token, as in legacy ARC.
    pub fn token(&self) -> Spec {
        self.unregistered().env("RUNNER_TOKEN", self.github.registration_token())
    }

    pub fn docker_socket(&self) -> PathBuf {
        self.pod.path("docker.sock")
    }

    pub fn docker_step(&self) -> String {
        format!("rig docker-ping {}", self.docker_socket().display())
    }

    /// Tells the runner where the daemon is, and gives it a `docker` command that prints nothing. That takes `ps`, or
    /// a path of the daemon's API to post to.
    pub fn with_docker(&self, spec: Spec) -> Spec {
        let script = format!("#!/bin/sh\n{} ${{1#ps}} >/dev/null 2>&1 || exit\n", self.docker_step());
        crate::fixtures::put(self, "bin/docker", script);
        spec.env("DOCKER_HOST", format!("unix://{}", self.docker_socket().display()))
    }

    pub fn dockerd(&self, prefix: &[&str]) -> Spec {
        let socket = self.docker_socket();
        self.container("docker", [prefix, &["rig", "dockerd", socket.to_str().unwrap()]].concat())
    }

    pub fn start_docker(&self, spec: Spec) -> Container {
        let docker = self.pod.start(spec);
        docker.wait_for_log("dockerd: listening");
        docker
    }

    pub fn sidecar(&self) -> Container {
        self.start_docker(self.dockerd(&[SUPERVISOR, "sidecar", "--"]))
    }

    pub fn idle(&self, spec: Spec) -> Container {
        let runner = self.pod.start(spec);
        runner.wait_for_log("is waiting for a job");
        self.github.wait_until_listening();
        runner
    }

    /// Starts the runner and a job. Returns once the job is in its first step, which lasts until the latch opens.
    pub fn busy(&self, spec: Spec) -> (Container, Latch) {
        self.busy_with(spec, |wait| Job::new(JOB).run(wait))
    }

    pub fn busy_with(&self, spec: Spec, job: impl FnOnce(String) -> Job) -> (Container, Latch) {
        let runner = self.pod.start(spec);
        let latch = self.github.latch("step");
        self.github.queue(job(latch.command()));
        latch.wait_until_held();
        (runner, latch)
    }

    /// Queues a second job, and delays the Listener's polls. With no latency at all, a supervisor that is short of CPU
    /// could lose the race with the Listener's next poll, and would then rightly drain this job too.
    pub fn queue_next_job(&self) {
        self.github.inject("GET", "/broker/message", rig::Fault::delay(Duration::from_millis(700)));
        self.github.queue(Job::new("next").run("true"));
    }

    /// Evicts the pod, and returns once the supervisor has begun to drain.
    pub fn drain(&self, runner: &Container) {
        self.pod.evict();
        runner.wait_for_log("draining");
    }

    pub fn status(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.pod.path("state/status.json")).unwrap_or_default())
            .unwrap_or_default()
    }

    /// Returns what the closing record's line of JSON says of the job. The test must have created `termination-log`.
    pub fn closed_job(&self) -> Value {
        let message = std::fs::read_to_string(self.pod.path("termination-log")).unwrap();
        serde_json::from_str::<Value>(message.lines().last().unwrap()).unwrap()["job"].take()
    }

    /// Waits until `status.json` shows this phase, and returns the status. The file is written a moment after the log
    /// line.
    #[track_caller]
    pub fn status_in(&self, runner: &Container, phase: &str) -> Value {
        runner.wait_for_processes(&format!("phase {phase}"), |_| self.status()["phase"] == phase);
        self.status()
    }

    /// Asserts that the runner exits 0 by itself, that the job has this outcome, and that no registration is left
    /// behind.
    #[track_caller]
    pub fn ends_with(&self, runner: &Container, outcome: Outcome) -> Exit {
        let exit = self.ends_clean(runner, 0);
        assert_eq!(self.github.verdict().outcome(JOB), outcome);
        exit
    }

    /// Asserts that the job has exactly one annotation about a stop, and returns its message.
    #[track_caller]
    pub fn stop_annotation(&self) -> String {
        let verdict = self.github.verdict();
        match verdict.job(JOB).stop_annotations()[..] {
            [message] => message.to_owned(),
            _ => panic!("expected one of the supervisor's in {:?}", verdict.job(JOB).annotations),
        }
    }

    /// Asserts that the runner exits with this code by itself, and leaves no registration at GitHub or in its home.
    #[track_caller]
    pub fn ends_clean(&self, runner: &Container, code: i32) -> Exit {
        let exit = exits(runner, code);
        assert_eq!(self.github.verdict().left_registered(), [""; 0]);
        assert_eq!(self.home.registration_files(), [""; 0]);
        exit
    }
}

/// Waits for the container, and asserts that it exits with this code before the kubelet kills it.
#[track_caller]
pub fn exits(container: &Container, code: i32) -> Exit {
    let exit = container.wait();
    assert_eq!((exit.code, exit.killed_by_kubelet), (code, false), "of {}", container.name());
    exit
}

/// Asserts that `text` contains the parts in this order.
#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, rest)) => rest,
        None => panic!("{part:?} is missing or out of order in:\n{text}"),
    });
}

/// Returns a field of the command's `/proc/PID/status`, such as `VmHWM`, in bytes.
pub fn memory_figure(container: &Container, name: &str) -> u64 {
    rig::Process::memory_figure(container.pid(), name)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Records a skip and returns true if this machine allows no namespaces.
pub fn skip_without_namespaces() -> bool {
    let skip = !rig::pod::namespaces_allowed();
    if skip {
        rig::say_skipped("this machine allows no namespaces");
    }
    skip
}

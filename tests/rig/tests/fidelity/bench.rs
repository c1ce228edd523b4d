//! A mock, a pod and a home, with the commands that the tests share.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use rig::{Container, ExecResult, GitHub, Job, Latch, Pod, Queue, RunnerHome, Spec, Step};

pub const JIT: &str = "ACTIONS_RUNNER_INPUT_JITCONFIG";
/// How long the runner waits for the output of a process that has exited.
pub const PIPE_WAIT: Duration = Duration::from_secs(5);

pub struct Bench {
    pub pod: Pod,
    pub github: GitHub,
    pub home: RunnerHome,
}

impl Bench {
    /// Creates a bench whose mock uses the message flow that `RIG_QUEUE` selects.
    pub fn new() -> Self {
        Self::with(GitHub::start())
    }

    pub fn on(queue: Queue) -> Self {
        let github = GitHub::start();
        github.set(|knobs| knobs.queue = queue);
        Self::with(github)
    }

    pub fn with(github: GitHub) -> Self {
        let pod = Pod::new(&github);
        let home = RunnerHome::new(&pod);
        Self { pod, github, home }
    }

    pub fn spec(&self, script: &str) -> Spec {
        Spec::shell("runner", script).cwd(self.home.path())
    }

    pub fn config(&self, arguments: &str) -> ExecResult {
        let container = self.pod.start(self.spec(&format!("./config.sh {arguments}")));
        ExecResult {
            code: container.wait().code,
            stdout: String::from_utf8(container.stdout()).unwrap(),
            stderr: String::from_utf8(container.stderr()).unwrap(),
        }
    }

    pub fn register(&self, options: &str) -> ExecResult {
        let (url, token) = (GitHub::REPO_URL, self.github.registration_token());
        self.config(&format!("--unattended --url {url} --token {token} --name r1 {options}"))
    }

    pub fn remove(&self) -> ExecResult {
        self.config(&format!("remove --token {}", self.github.registration_token()))
    }

    /// Returns a container that runs the Listener, prints the Listener's exit code and then stays running.
    pub fn listener(&self) -> Spec {
        self.spec("bin/Runner.Listener run; echo \"listener exited $?.\"; exec sleep 600")
    }

    pub fn jit_listener(&self) -> Spec {
        self.listener().env(JIT, self.github.jit_config("r1"))
    }

    /// Returns once the job is in its first step, which dies of SIGINT.
    pub fn busy(&self, spec: Spec) -> (Container, Latch) {
        let runner = self.pod.start(spec);
        let step = self.github.latch("step");
        let job = Job::new("build").run(format!("exec {}", step.command()));
        self.github.queue(job.step(Step::new("last", "true").when("always()")));
        step.wait_until_held();
        (runner, step)
    }
}

#[track_caller]
pub fn listener_exit(runner: &Container) -> i32 {
    runner.wait_for_log("listener exited ");
    let log = runner.log();
    let (_, rest) = log.split_once("listener exited ").unwrap();
    rest.split('.').next().unwrap().parse().unwrap()
}

#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, rest)) => rest,
        None => panic!("{part:?} is missing or out of order in:\n{text}"),
    });
}

/// Opens the pipe that is the process's stdout or stderr, for writing.
pub fn open_output(pid: i32, descriptor: u8) -> File {
    File::options().write(true).open(format!("/proc/{pid}/fd/{descriptor}")).unwrap()
}

pub fn wait_until_reaped(runner: &Container, pid: i32) {
    runner.wait_for_processes("a process to be reaped", |_| !Path::new(&format!("/proc/{pid}")).exists());
}

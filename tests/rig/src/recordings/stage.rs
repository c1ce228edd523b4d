//! The fixture in which a situation is played: a runner with no supervisor, the mock that it talks to, and helpers that
//! drive both.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use super::{Recording, scrub, trim};
use crate::watched::end_of_patience;
use crate::{Container, Flow, GitHub, Job, Latch, Pod, Queue, RunnerHome, Signal, Spec, real_runner};

pub const JOB: &str = "build";
pub const RUNNER: &str = "r1";

const PERF_DIR: &str = "perf";
const PERF_FILE: &str = "perf/Runner.perf";

/// The extra time that a wait allows a real runner. Its Worker tries to report for four minutes, and its Listener then
/// for one more.
const LONGEST_RETRIES: Duration = Duration::from_secs(8 * 60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Stage {
    pod: Pod,
    pub github: GitHub,
    pub home: RunnerHome,
}

impl Stage {
    pub fn new(queue: Queue) -> Self {
        let github = GitHub::start();
        github.set(|knobs| knobs.queue = queue);
        let pod = Pod::new(&github);
        let home = RunnerHome::new(&pod);
        home.hurry_retries();
        Self { pod, github, home }
    }

    /// Runs `configure` or `remove` to its end, and records all that it prints.
    pub fn command(&self, arguments: &str) -> Recording {
        let container = self.pod.start(self.spec(arguments).env("ACTIONS_RUNNER_INPUT_UNATTENDED", "true"));
        self.wait_for_exit(&container);
        let mut recording = Recording::default();
        recording.add("stdout", String::from_utf8_lossy(&container.stdout()).lines().collect());
        recording.add("stderr", String::from_utf8_lossy(&container.stderr()).lines().collect());
        self.scrubbed(&recording)
    }

    pub fn configure(&self, token: &str, options: &str) -> Recording {
        // Older versions of the runner have the admin flow only for an organisation.
        self.command(&format!("configure --url {}org --name {RUNNER} --token {token} {options}", GitHub::URL))
    }

    /// Registers the runner, and deletes the log that `configure` wrote.
    pub fn register(&self, options: &str) {
        let printed = self.configure(&self.github.registration_token(), options);
        assert!(self.home.join(".runner").exists(), "the runner did not register:\n{printed}");
        fs::remove_dir_all(self.home.join("_diag")).expect("the home is writable");
    }

    /// Registers and starts a persistent runner. For the broker it uses the admin flow, the only registration flow that
    /// sends every version of the runner to the broker.
    pub fn start_persistent(&self) -> Container {
        self.github.set(|knobs| knobs.flow = if knobs.queue == Queue::Broker { Flow::Admin } else { Flow::Pipelines });
        self.register("");
        self.pod.start(self.listener())
    }

    pub fn start_ephemeral(&self) -> Container {
        self.start_with(&self.github.jit_config(RUNNER))
    }

    pub fn start_with(&self, jit_config: &str) -> Container {
        self.pod.start(self.listener().env("ACTIONS_RUNNER_INPUT_JITCONFIG", jit_config))
    }

    /// Runs the job on an ephemeral runner, and records the runner once it has exited.
    pub fn run_job(&self, job: Job) -> Recording {
        let runner = self.start_ephemeral();
        self.github.queue(job);
        self.record(&runner)
    }

    /// Starts an ephemeral runner, and returns once it is in the first step of a job. The job's second step has the
    /// condition `always()`.
    pub fn start_busy(&self) -> (Container, Latch) {
        let runner = self.start_ephemeral();
        let step = self.github.latch("step");
        let job = Job::new(JOB).run(format!("exec {}", step.command()));
        self.github.queue(job.step(crate::Step::new("tidy", "true").when("always()")));
        step.wait_until_held();
        (runner, step)
    }

    pub fn make_perf_file_unwritable(&self) {
        fs::create_dir(self.home.join(PERF_DIR)).expect("the home is writable");
        fs::write(self.home.join(PERF_FILE), "").expect("the home is writable");
        fs::set_permissions(self.home.join(PERF_FILE), fs::Permissions::from_mode(0o444)).expect("the file is ours");
    }

    pub fn delete_perf_dir(&self) {
        fs::remove_dir_all(self.home.join(PERF_DIR)).expect("the home is writable");
    }

    /// Waits until the Listener's log contains `text`, or the Listener exits.
    #[track_caller]
    pub fn wait_for_listener_log(&self, runner: &Container, text: &str) {
        self.wait_for(&format!("{text:?} in the Listener's log"), || {
            runner.exits_by(Instant::now() + POLL_INTERVAL) || self.home.diag("Runner").contains(text)
        });
    }

    /// Waits until the mock has received the `nth` poll of an idle runner, counting from 1.
    #[track_caller]
    pub fn wait_for_idle_poll(&self, nth: usize) {
        self.github.wait_for("a poll for a job", |verdict| {
            let polls = verdict.calls_to("GET", "/message");
            polls.iter().filter(|poll| poll.query.get("status").is_some_and(|status| status == "Online")).count() >= nth
        });
    }

    pub fn interrupt_and_record(&self, runner: &Container) -> Recording {
        let listeners = runner.processes().into_iter().filter(|process| process.name == "Runner.Listener");
        listeners.for_each(|listener| listener.signal(Signal::SIGINT));
        self.record(runner)
    }

    /// Waits for the Listener's exit, and returns the trimmed and scrubbed output and logs.
    pub fn record(&self, runner: &Container) -> Recording {
        self.wait_for_exit(runner);
        let mut recording = Recording::default();
        recording.add("perf", trim::perf(&fs::read_to_string(self.home.join(PERF_FILE)).unwrap_or_default()));
        recording.add("stdout", trim::status_lines(&String::from_utf8_lossy(&runner.stdout())));
        recording.add("stderr", String::from_utf8_lossy(&runner.stderr()).lines().collect());
        recording.add("listener", trim::listener_log(&self.home.diag("Runner")));
        self.home.logs("Worker").iter().for_each(|log| recording.add("worker", trim::worker_log(log)));
        self.scrubbed(&recording)
    }

    fn listener(&self) -> Spec {
        self.spec("run").env("RUNNER_PERFLOG", self.home.join(PERF_DIR))
    }

    /// A container that runs the Listener under a shell, so that the Listener is not PID 1. The shell's own stderr is
    /// discarded, so that its message about a death by signal is not recorded.
    fn spec(&self, arguments: &str) -> Spec {
        let script = format!("exec 3>&2 2>/dev/null; (exec bin/Runner.Listener {arguments} 2>&3 3>&-); exit");
        Spec::shell("runner", &script).cwd(self.home.path())
    }

    fn scrubbed(&self, recording: &Recording) -> Recording {
        Recording::parse(&scrub::scrub(&recording.to_string(), self.home.path()))
    }

    fn wait_for_exit(&self, container: &Container) {
        self.wait_for("the Listener's exit", || container.exits_by(Instant::now() + Duration::from_secs(1)));
        // `wait` also waits for the end of the container's output.
        container.wait();
    }

    #[track_caller]
    fn wait_for(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let deadline = end_of_patience() + if real_runner() { LONGEST_RETRIES } else { Duration::ZERO };
        while !holds() {
            if Instant::now() > deadline {
                self.github.timeline().give_up(what);
            }
        }
    }
}

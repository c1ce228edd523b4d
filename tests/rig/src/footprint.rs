//! Measures the private memory and the wakeups of an entrypoint beside its runner, as the kernel counts them.
//!
//! Private memory is `RssAnon` plus the page tables, `VmPTE`. The rest of `VmRSS` is the binary's own pages in the page
//! cache, which the kernel can share between pods and can drop.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::binaries::link_or_copy;
use crate::kube::{Access, KubeApi};
use crate::{Authority, Container, GitHub, Pod, RunnerHome, Spec};

/// The most private memory that the release binary may need.
pub const MOST_MEBIBYTES: f64 = 1.5;
const IDLE_WINDOW: Duration = Duration::from_secs(10);

/// How the supervisor is configured for a measurement.
#[derive(Clone, Copy, Debug)]
pub enum Setup {
    /// The supervisor has a JIT config, as in a scale set.
    Jit,
    /// The supervisor has a JIT config, and reads its grace period from the Kubernetes API over TLS. This needs
    /// [`crate::pod::namespaces_allowed`].
    JitAskingTheApi,
    /// The supervisor registers the runner itself with a PAT, over plain HTTP.
    Pat,
}

/// The resources that a container uses while its runner is idle, not counting the runner's own processes.
#[derive(Clone, Copy, Debug)]
pub struct Idle {
    /// Private memory.
    pub mebibytes: f64,
    /// Context switches in ten seconds.
    pub wakeups: u64,
}

impl Idle {
    /// Measures the container, whose runner must be listening already.
    pub fn beside(runner: &Container) -> Self {
        let wakeups_in = |window| {
            let before = context_switches(runner);
            assert!(!runner.exits_by(Instant::now() + window), "{}", runner.log());
            context_switches(runner).abs_diff(before)
        };
        // Start-up is over after the first second with no wakeup. An entrypoint that polls may never have such a
        // second.
        let _ = (0..5).find(|_| wakeups_in(Duration::from_secs(1)) == 0);
        Self { wakeups: wakeups_in(IDLE_WINDOW), mebibytes: mebibytes(runner) }
    }
}

pub fn while_idle(binary: &Path, setup: Setup) -> Idle {
    let github = GitHub::start();
    let (pod, _home, spec) = pod_with(binary, &github);
    let with_jit = |spec: Spec| spec.env("ACTIONS_RUNNER_INPUT_JITCONFIG", github.jit_config("measured"));
    let api = KubeApi::start(Access::Patch, Duration::from_secs(3600));
    let runner = pod.start(match setup {
        Setup::Jit => with_jit(spec),
        Setup::JitAskingTheApi => {
            api.reachable_from(&pod, with_jit(spec).env("RUNNER_TERMINATION_GRACE_PERIOD", "pod"))
        }
        Setup::Pat => with_pat(spec, GitHub::URL),
    });
    github.wait_until_listening();
    let idle = Idle::beside(&runner);
    assert_eq!(api.calls().is_empty(), !matches!(setup, Setup::JitAskingTheApi));
    idle
}

/// Returns the supervisor's private memory in MiB just before its exit, after it has registered and deregistered its
/// runner over TLS.
pub fn after_tls(binary: &Path) -> f64 {
    let (github, authority) = (GitHub::start(), Authority::generate());
    let (pod, _home, spec) = pod_with(binary, &github);
    github.set(|knobs| knobs.tls = Some(authority.server("ghes.test", false)));
    fs::write(pod.path("ca.pem"), authority.pem()).expect("the pod's directory is ours");
    let end = github.latch("end");
    let runner = pod.start(
        with_pat(spec, "https://ghes.test")
            .env("SSL_CERT_FILE", pod.path("ca.pem"))
            .env("RUNNER_EVENT_HOOK", format!("[ $RUNNER_EVENT != stopped ] || {}", end.command())),
    );
    github.wait_until_listening();
    pod.evict();
    end.wait_until_held();
    assert!(github.verdict().left_registered().is_empty());
    let private = private_mebibytes(runner.pid());
    assert!(runner.is_running(), "{}", runner.log());
    private
}

fn pod_with(binary: &Path, github: &GitHub) -> (Pod, RunnerHome, Spec) {
    let pod = Pod::new(github);
    link_or_copy(binary, &pod.path("bin/runner-supervisor")).expect("the pod's directory is ours");
    let home = RunnerHome::new(&pod);
    let spec = Spec::new("runner", ["runner-supervisor"])
        .env("RUNNER_HOME", home.path())
        .env("RUNNER_STATE_DIR", pod.path("state"));
    (pod, home, spec)
}

fn with_pat(spec: Spec, url: &str) -> Spec {
    spec.env("GITHUB_URL", url)
        .env("GITHUB_PAT", GitHub::PAT)
        .env("RUNNER_REPO", GitHub::REPO)
        .env("RUNNER_EPHEMERAL", "true")
}

fn pids_beside(runner: &Container) -> impl Iterator<Item = i32> {
    runner.processes().into_iter().filter(|process| !process.name.starts_with("Runner.")).map(|process| process.pid)
}

fn mebibytes(runner: &Container) -> f64 {
    pids_beside(runner).map(private_mebibytes).sum()
}

pub fn private_mebibytes(pid: i32) -> f64 {
    let status = format!("/proc/{pid}/status");
    (sum_of("RssAnon", status.as_ref()) + sum_of("VmPTE", status.as_ref())) as f64 / 1024.0
}

fn context_switches(runner: &Container) -> u64 {
    pids_beside(runner)
        .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten())
        .map(|thread| sum_of("voluntary_ctxt_switches", &thread.path().join("status")))
        .sum()
}

/// Sums the fields of a `status` file in /proc whose names end with `suffix`. Returns 0 if the process has gone.
fn sum_of(suffix: &str, file: &Path) -> u64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    let values = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| name.ends_with(suffix));
    values.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}

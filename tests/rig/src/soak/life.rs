//! Plays one plan, and judges it.

use std::fs;
use std::time::{Duration, Instant};

use super::plan::{Credential, GitHubFault, Moment, Plan, Work};
use crate::{Container, Exit, Fault, GitHub, Job, Outcome, Pod, RsaKey, RunnerHome, Spec, Step, Verdict};

const SUPERVISOR: &str = "runner-supervisor";
const JOBS: [&str; 2] = ["first", "second"];
/// Longer than the rig waits, so a stop that sits it out counts as a hang.
const GRACE: Duration = Duration::from_secs(600);

/// The first job's outcome and what went wrong. A hang panics, with the timeline.
pub fn play(plan: &Plan) -> (Outcome, Vec<&'static str>) {
    let github = GitHub::start();
    let pod = Pod::new(&github).with_grace(GRACE);
    let home = RunnerHome::new(&pod);
    let (state, socket) = (pod.path("state"), pod.path("docker.sock").display().to_string());
    if plan.unwritable_status {
        fs::create_dir_all(state.join("status.json.new")).expect("the pod's directory is ours");
    }
    if plan.moment == Moment::SelfUpdate {
        github.order_update(home.package("sleep 0.2"));
    }
    inject(plan.fault, &github);
    let docker = pod.start(
        Spec::new("docker", [SUPERVISOR, "sidecar", "--", "rig", "dockerd", &socket]).env("RUNNER_STATE_DIR", &state),
    );
    docker.wait_for_log("dockerd: listening");
    let runner = pod.start(runner_spec(plan, &github).env("RUNNER_HOME", home.path()).env("RUNNER_STATE_DIR", &state));
    // Before its first instructions no PID 1 can catch a signal.
    runner.wait_for_processes("the hold", |_| state.join("hold").exists());

    let latch = github.latch("step");
    let queue = || {
        github.queue(job(JOBS[0], plan, &latch.command(), &socket));
        if plan.second_job {
            github.queue(job(JOBS[1], plan, &latch.command(), &socket));
        }
    };
    if plan.moment == Moment::JobArrival {
        github.wait_until_listening();
    }
    queue();
    match plan.moment {
        Moment::StartUp | Moment::JobArrival => {}
        Moment::Registration => github.wait_for("a first call", |verdict| !verdict.calls.is_empty()),
        Moment::SelfUpdate => {
            github.wait_for("the download", |verdict| !verdict.calls_to("GET", GitHub::PACKAGE_PATH).is_empty())
        }
        Moment::MidJob => latch.wait_until_held(),
        Moment::JobEnd => {
            latch.wait_until_held();
            latch.open();
        }
    }
    let _hogs = plan.starved.then(|| {
        pod.start(Spec::shell(
            "hogs",
            "trap '' TERM; for n in 1 2 3 4; do timeout -s KILL 8 sh -c 'while :; do :; done' & done; wait",
        ))
    });
    runner.exits_by(Instant::now() + plan.delay);
    pod.evict();
    if plan.work == Work::Short {
        runner.exits_by(Instant::now() + plan.delay);
        latch.open();
    }

    let breaches = breaches(plan, &runner.wait(), &docker, &github.verdict(), &home);
    if !breaches.is_empty() {
        eprintln!("{}", github.timeline());
    }
    (github.verdict().outcome(JOBS[0]), breaches)
}

fn inject(fault: GitHubFault, github: &GitHub) {
    let on_removal = |fault: Fault| ["/runners/", "/agents/"].map(|path| github.inject("DELETE", path, fault.clone()));
    match fault {
        GitHubFault::None => {}
        GitHubFault::Latency => _ = github.inject("*", "/", Fault::delay(Duration::from_millis(40))),
        GitHubFault::ServerErrors => {
            github.inject("POST", "/api/v3/repos/", Fault::status(502).times(1));
            on_removal(Fault::status(503).times(2));
        }
        GitHubFault::RateLimit => _ = on_removal(Fault::status(429).header("retry-after", 1).times(1)),
        GitHubFault::StaysBusy => github.set(|knobs| knobs.busy_linger = Duration::from_secs(2)),
        GitHubFault::DeniesBusy => github.set(|knobs| knobs.denies_busy = true),
    }
}

fn runner_spec(plan: &Plan, github: &GitHub) -> Spec {
    let spec = Spec::new("runner", [SUPERVISOR])
        .env("GITHUB_URL", GitHub::URL)
        .env("RUNNER_REPO", GitHub::REPO)
        .env("RUNNER_NAME", "soak")
        .env("RUNNER_ALLOW_RUNASROOT", "1")
        .env("RUNNER_LOG_LEVEL", "debug")
        .env("RUNNER_EPHEMERAL", plan.ephemeral.to_string())
        .env("RUNNER_TERMINATION_GRACE_PERIOD", GRACE.as_secs().to_string())
        .env("RUNNER_GRACEFUL_STOP_TIMEOUT", if plan.work == Work::Short { "" } else { "0" })
        .env("RUNNER_CLEANUP_TIMEOUT", if plan.with_cleanup { "3" } else { "" });
    let jit = |spec: Spec| spec.env("ACTIONS_RUNNER_INPUT_JITCONFIG", github.jit_config("soak"));
    let spec = match plan.credential {
        Credential::Jit => jit(spec),
        Credential::JitAndPat => jit(spec).env("GITHUB_PAT", GitHub::PAT),
        Credential::Token => spec.env("RUNNER_TOKEN", github.registration_token()),
        Credential::Pat => spec.env("GITHUB_PAT", GitHub::PAT),
        Credential::App => spec
            .env("GITHUB_APP_ID", GitHub::APP_ID.to_string())
            .env("GITHUB_APP_PRIVATE_KEY", RsaKey::shared().pkcs1_pem()),
    };
    let spec = if plan.by_prestop { spec.pre_stop([SUPERVISOR, "prestop"]) } else { spec };
    if plan.stalled_output { spec.stalled_stdout().stalled_stderr() } else { spec }
}

fn job(name: &str, plan: &Plan, wait: &str, socket: &str) -> Job {
    let storm = if plan.orphan_storm { "for n in $(seq 200); do (true &); done; " } else { "" };
    let script = match plan.work {
        Work::Short => format!("{wait}; {storm}rig docker-ping {socket}"),
        Work::Endless => format!("{storm}{wait}"),
        Work::IgnoresSignals => format!("trap '' INT TERM; {storm}{wait}"),
        Work::Exits0OnSigint => format!("trap 'exit 0' INT; {storm}{wait} || true"),
    };
    Job::new(name).step(Step::new("work", script))
}

fn breaches(plan: &Plan, runner: &Exit, docker: &Container, verdict: &Verdict, home: &RunnerHome) -> Vec<&'static str> {
    let docker = docker.wait();
    let any_job = |outcomes: &[Outcome]| verdict.jobs.iter().any(|job| outcomes.contains(&job.outcome));
    let short = plan.work == Work::Short;
    let checks = [
        (any_job(&[Outcome::Stranded]), "a job was stranded"),
        (short && any_job(&[Outcome::Failed, Outcome::Cancelled]), "a job that had time failed"),
        (!short && any_job(&[Outcome::Succeeded]), "a false green"),
        (
            plan.credential != Credential::Jit && !verdict.left_registered().is_empty(),
            "a runner was left that could have been removed",
        ),
        (!home.registration_files().is_empty(), "registration files were left"),
        (runner.code != 0 || runner.killed_by_kubelet, "the runner did not exit 0"),
        (docker.code != 0 || docker.killed_by_kubelet, "the sidecar did not exit 0"),
        (verdict.jobs.iter().any(|job| job.reported_at > Some(docker.exited_at)), "the sidecar stopped early"),
    ];
    checks.into_iter().filter(|(broken, _)| *broken).map(|(_, breach)| breach).collect()
}

//! Plays one stop of one entrypoint, and judges it.

use std::fs;
use std::time::{Duration, Instant};

use super::kinds::{Entrypoint, Kind, MARKS, NEXT_LINE_MARK, TRAP_MARK};
use crate::{Container, GitHub, Job, Outcome, Pod, RunnerHome, Spec, Timeline};

const NAME: &str = "r1";
const JOB: &str = "build";
const GRACE: Duration = Duration::from_secs(600);
/// This counts from the job's end, and is less than the 30 s that wrap mode waits for a script.
const HANG: Duration = Duration::from_secs(20);
/// A shell gives this status to a child that SIGSTOP has stopped.
const STOPPED: &str = " 147";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Idle,
    MidJob,
    /// A job is queued this many microseconds before the stop, or after it if negative.
    JobArriving(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Hang,
    Status147,
    SkippedTrap,
    SkippedNextLine,
    Job,
    Exit,
    Session,
}

impl Failure {
    pub const HEADINGS: [(Self, &str); 7] = [
        (Self::Hang, "hang"),
        (Self::Status147, "147"),
        (Self::SkippedTrap, "trap"),
        (Self::SkippedNextLine, "next"),
        (Self::Job, "job"),
        (Self::Exit, "exit"),
        (Self::Session, "session"),
    ];
}

/// A runner that never gets as far as the stop panics, with the timeline.
pub fn play(entrypoint: &Entrypoint, moment: Moment) -> (Vec<Failure>, Timeline) {
    let github = GitHub::start();
    let pod = Pod::new(&github).with_grace(GRACE);
    let home = RunnerHome::new(&pod);
    let runner = start(entrypoint, &github, &pod, &home);
    match moment {
        Moment::Idle => {
            github.wait_until_listening();
            pod.evict();
        }
        Moment::JobArriving(lead) => {
            github.wait_until_listening();
            let mut moves: [&dyn Fn(); 2] = [&|| github.queue(Job::new(JOB).run("true")), &|| _ = pod.evict()];
            moves.rotate_left(usize::from(lead < 0));
            moves[0]();
            // This places the stop, and waits for nothing.
            std::thread::sleep(Duration::from_micros(lead.unsigned_abs()));
            moves[1]();
        }
        Moment::MidJob => {
            let step = github.latch("step");
            github.queue(Job::new(JOB).run(step.command()));
            step.wait_until_held();
            pod.evict();
            runner.wait_for_processes("the drain", |_| runner.log().contains("draining") || !runner.is_running());
            step.open();
            let has_ended = || github.verdict().outcome(JOB).is_reported() || !runner.is_running();
            runner.wait_for_processes("the job's end", |_| has_ended());
        }
    }
    let exit = runner.exits_by(Instant::now() + HANG).then(|| runner.wait());

    let (marks, verdict) = (fs::read_to_string(home.join(MARKS)).unwrap_or_default(), github.verdict());
    let timeline = github.timeline();
    timeline.note("rig", format!("marks: {marks:?}"));
    runner.processes().iter().for_each(|process| timeline.note("rig", format!("still there: {process:?}")));
    let lacks = |mark| entrypoint.mark == Some(mark) && marks.matches(mark).count() != 1;
    let job_is_lost = match moment {
        Moment::Idle => false,
        Moment::MidJob => verdict.outcome(JOB) != Outcome::Succeeded,
        Moment::JobArriving(_) => !matches!(verdict.outcome(JOB), Outcome::Succeeded | Outcome::Queued),
    };
    let checks = [
        (exit.is_none(), Failure::Hang),
        (marks.contains(STOPPED) || runner.log().contains(&format!("error code:{STOPPED}")), Failure::Status147),
        (lacks(TRAP_MARK), Failure::SkippedTrap),
        (lacks(NEXT_LINE_MARK), Failure::SkippedNextLine),
        (job_is_lost, Failure::Job),
        (exit.is_some_and(|exit| exit.code != 0), Failure::Exit),
        (verdict.runner(NAME).is_online(), Failure::Session),
    ];
    (checks.into_iter().filter_map(|(failed, failure)| failed.then_some(failure)).collect(), timeline)
}

fn start(entrypoint: &Entrypoint, github: &GitHub, pod: &Pod, home: &RunnerHome) -> Container {
    entrypoint.files.iter().for_each(|(name, text)| home.write(name, text));
    let command = ["runner-supervisor", "--"].into_iter().chain(entrypoint.command.iter().map(String::as_str));
    let mut spec = Spec::new("runner", command)
        .cwd(home.path())
        .env("RUNNER_STATE_DIR", pod.path("state"))
        .env("RUNNER_TERMINATION_LOG", pod.path("termination-log"))
        .env("RUNNER_TERMINATION_GRACE_PERIOD", GRACE.as_secs().to_string())
        .env("RUNNER_LOG_LEVEL", "debug");
    if entrypoint.kind.starts_as_root() {
        spec = spec.as_root();
    }
    if entrypoint.kind == Kind::RunShTrapSig {
        spec = spec.env("RUNNER_MANUALLY_TRAP_SIG", "1");
    }
    if entrypoint.kind == Kind::Runsvc {
        home.provide_node();
    }
    if entrypoint.kind == Kind::SupervisordJit {
        spec = spec.env("ACTIONS_RUNNER_INPUT_JITCONFIG", github.jit_config(NAME));
    } else {
        register(github, pod, home);
    }
    pod.start(spec)
}

fn register(github: &GitHub, pod: &Pod, home: &RunnerHome) {
    let (url, token) = (GitHub::REPO_URL, github.registration_token());
    let configure = format!("bin/Runner.Listener configure --unattended --url {url} --name {NAME} --token {token}");
    assert_eq!(pod.start(Spec::shell("configure", &configure).cwd(home.path())).wait().code, 0);
}

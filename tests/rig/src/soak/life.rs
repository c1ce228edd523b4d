//! Plays one plan, and gathers what can be seen of it from the outside.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant, SystemTime};

use super::container::{self, RUNNERS, STATUSES, SUPERVISOR, TERMINATION_LOG};
use super::jobs::{
    CLEANUP_STEP, DOCKER_PID, DOCKER_SOCKET, EARLIER, FIRST, Jobs, SECOND, STEPS_DONE, WORK_DONE, WORK_STEP,
};
use super::plan::{Entry, Extra, FalseAlarm, GitHubFault, Limit, Mishap, Moment, Plan, Script, Work};
use super::secrets;
use super::stopper::{HEARD, Stopper};
use crate::watched::end_of_patience;
use crate::{
    Container, Event, Exit, Fault, GitHub, JobRecord, Outcome, Pod, Process, RunnerHome, RunnerRecord, Signal, Spec,
    Verdict,
};

/// The interval between the rig's polls of a container, and the unit of several other delays.
const LOOK: Duration = Duration::from_secs(1);
/// A process counts as left stopped if this many polls in a row find it in the stopped state.
const LOOKS_AT_A_STOPPED_PROCESS: u32 = 5;
/// The probe fails after this many failed tries, as a kubelet's does by default. The tries are only a second apart.
const PROBES: u32 = 3;
/// The length of GitHub's outage at the start, which is longer than ten tries a second apart.
const OUTAGE: Duration = Duration::from_secs(11);

/// What was observed of one pod, from its start to its end.
pub struct Life {
    /// The mock GitHub's record, as it stood when the runner's container had ended.
    pub github: Verdict,
    /// How the runner's container exited, or `None` if the rig gave up waiting for it.
    pub runner: Option<Exit>,
    pub sidecar: Option<Exit>,
    pub reached_its_moment: bool,
    pub stopped_at: Instant,
    /// When the first job's work ended.
    pub work_done_at: Option<Instant>,
    /// When the first job's last step ended.
    pub steps_done_at: Option<Instant>,
    /// Whether SIGKILL ended the container, either from the kubelet or at the machine's end.
    pub was_killed: bool,
    /// The container's log and its termination log.
    pub output: String,
    pub credentials: Vec<String>,
    pub probe_failed: bool,
    pub left_stopped: Vec<String>,
    pub closing_record: Option<String>,
    pub script_statuses: String,
    pub registration_files: Vec<&'static str>,
    /// The runs that `rerun` restarted, if the plan runs `rerun`.
    pub restarted_runs: Option<Vec<u64>>,
}

impl Life {
    /// Returns the plan's jobs, leaving out that of a nested runner, for which the supervisor is not responsible.
    pub fn jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.github.jobs.iter().filter(|job| [EARLIER, FIRST, SECOND].contains(&job.name.as_str()))
    }

    pub fn runners(&self) -> impl Iterator<Item = &RunnerRecord> {
        self.github.runners.iter().filter(|runner| RUNNERS.contains(&runner.name.as_str()))
    }

    pub fn job(&self, name: &str) -> Option<&JobRecord> {
        self.jobs().find(|job| job.name == name)
    }

    pub fn outcome(&self, name: &str) -> Outcome {
        self.job(name).map_or(Outcome::Queued, |job| job.outcome)
    }

    pub fn has_unreported(&self) -> bool {
        self.jobs().any(|job| job.outcome == Outcome::Stranded)
    }

    pub fn left_a_runner(&self) -> bool {
        self.runners().any(|runner| !runner.deleted && !runner.is_spent())
    }

    /// Whether the first job succeeded although its work was cut short.
    pub fn is_falsely_green(&self, plan: &Plan) -> bool {
        self.outcome(FIRST) == Outcome::Succeeded && self.was_cut_short(plan)
    }

    /// Whether the first job's work step counted as passed although it was cut short.
    pub fn passed_over_its_work(&self, plan: &Plan) -> bool {
        self.job(FIRST).is_some_and(|job| job.step(WORK_STEP) == Some("succeeded")) && self.was_cut_short(plan)
    }

    fn was_cut_short(&self, plan: &Plan) -> bool {
        plan.work.never_ends() || (self.work_done_at.is_none() && !plan.survives_the_mishap())
    }

    pub fn is_truly_green(&self, plan: &Plan) -> bool {
        self.outcome(FIRST) == Outcome::Succeeded && !self.is_falsely_green(plan)
    }

    pub fn ran_its_cleanup(&self) -> bool {
        self.job(FIRST).is_some_and(|job| job.step(CLEANUP_STEP) == Some("succeeded"))
    }

    /// Whether the runner used GHES's message flow. An old runner uses that flow whatever the plan says, unless it has
    /// a JIT config.
    pub fn has_the_flow_of_ghes(&self) -> bool {
        !self.github.calls_to("POST", "/pools/1/sessions").is_empty()
    }

    /// Whether the supervisor had a runner to look after when the stop came. Until a runner has a session, wrap mode is
    /// a plain init, and the command alone decides what a signal does.
    pub fn supervised_a_runner(&self, plan: &Plan) -> bool {
        let is_session = |event: &Event| matches!(event, Event::SessionCreated { .. });
        plan.script().is_none() || self.github.time_of(is_session).is_some_and(|at| at < self.stopped_at)
    }
}

pub fn play(plan: &Plan, github: &GitHub) -> Life {
    set_up(plan, github);
    let pod = if plan.has(Extra::SharedProcesses) { Pod::new(github).sharing_processes() } else { Pod::new(github) };
    let home = RunnerHome::new(&pod);
    home.hurry_retries();
    home.hurry_renewals();
    home.start_slowly();
    let jobs =
        Jobs { plan, github, pod: &pod, home: &home, work: github.latch("work"), others: github.latch("others") };
    jobs.prepare();
    let state = pod.path("state");
    fs::create_dir_all(if plan.has(Extra::UnwritableStatus) { state.join("status.json.new") } else { state.clone() })
        .expect("the pod's directory is ours");
    if plan.moment == Moment::SelfUpdate {
        github.order_update(home.package("sleep 0.2"));
    }
    let stopper = Stopper::new(plan, github);
    let sidecar = start_sidecar(plan, &pod);
    let has_outage = plan.has(Extra::OutageAtTheStart) && plan.entry != Entry::PlainRunSh;
    let outage = has_outage.then(|| github.inject("*", "/api/v3/", Fault::status(502)));
    let runner = pod.start(stopper.connect(&pod, container::spec(plan, github, &pod, &home)));
    let mut stage = Stage { jobs, runner: &runner, sidecar: &sidecar, probe_failed: false };
    if let Some(outage) = outage {
        runner.exits_by(Instant::now() + OUTAGE);
        outage.clear();
    }

    let reached_its_moment = stage.reach_the_moment().is_some();
    runner.exits_by(Instant::now() + plan.delay);
    let stopped_at = Instant::now();
    let is_stopped = runner.is_running();
    let end_of_the_machine = if is_stopped { stopper.stop(&pod, &runner, github) } else { None };
    stage.end_the_work(stopped_at);
    if plan.stop.false_alarm == Some(FalseAlarm::NoticeWithdrawn) && is_stopped {
        stage.until(|| github.verdict().outcome(FIRST).is_reported());
        stopper.evict(&pod);
    }
    let mut left_stopped = watch_the_stop(&runner, end_of_the_machine);
    let seen = github.verdict();
    runner.resume_output();
    let exit = (!runner.is_running()).then(|| runner.wait());
    left_stopped.extend(exit.iter().flat_map(|exit| exit.left_stopped.clone()));
    if end_of_the_machine.is_some() || !is_stopped {
        stopper.evict(&pod);
    }
    let sidecar = (exit.is_some() && sidecar.exits_by(end_of_patience())).then(|| sidecar.wait());
    Life {
        restarted_runs: plan.has(Extra::Rerun).then(|| rerun(github, &pod)),
        credentials: secrets::credentials(runner.spec(), &seen),
        output: runner.log() + &fs::read_to_string(pod.path(TERMINATION_LOG)).unwrap_or_default(),
        was_killed: exit.as_ref().is_some_and(|exit| exit.code == 137),
        work_done_at: made_at(&pod, WORK_DONE),
        steps_done_at: made_at(&pod, STEPS_DONE),
        github: seen,
        runner: exit,
        sidecar,
        reached_its_moment,
        stopped_at,
        probe_failed: stage.probe_failed,
        left_stopped,
        closing_record: closing_record(&pod, &runner),
        script_statuses: fs::read_to_string(home.join(STATUSES)).unwrap_or_default(),
        registration_files: home.registration_files(),
    }
}

fn made_at(pod: &Pod, file: &str) -> Option<Instant> {
    let made = fs::metadata(pod.path(file)).and_then(|file| file.modified()).ok()?;
    Some(Instant::now() - SystemTime::now().duration_since(made).unwrap_or_default())
}

/// Gives the mock GitHub the plan's message flow, latency and fault.
fn set_up(plan: &Plan, github: &GitHub) {
    github.set(|knobs| {
        (knobs.queue, knobs.latency, knobs.return_latency) = (plan.queue, plan.distance / 2, plan.distance / 2);
        knobs.composite_annotations = !plan.has(Extra::NoCompositeAnnotations);
    });
    let on_removal = |fault: Fault| ["/runners/", "/agents/"].map(|path| github.inject("DELETE", path, fault.clone()));
    // A script's own `remove` does not try again, so only the supervisor's removals are refused.
    let supervisor_removes = plan.supervisor_deregisters();
    match plan.fault {
        Some(GitHubFault::ServerErrors) if supervisor_removes => {
            github.inject("POST", "/api/v3/repos/", Fault::status(502).times(1));
            on_removal(Fault::status(503).times(2));
        }
        Some(GitHubFault::RateLimit) if supervisor_removes => {
            on_removal(Fault::status(429).header("retry-after", 1).times(1));
        }
        Some(GitHubFault::StaysBusy) if supervisor_removes => github.set(|knobs| knobs.busy_linger = 2 * LOOK),
        Some(GitHubFault::ServerErrors | GitHubFault::RateLimit | GitHubFault::StaysBusy) | None => {}
        Some(GitHubFault::DeniesBusy) => github.set(|knobs| knobs.denies_busy = true),
        Some(GitHubFault::NewTokenRefused) => github.set(|knobs| knobs.token_spread = LOOK / 2),
        Some(GitHubFault::ReportRefusedOnce) => _ = github.inject("POST", "/completejob", Fault::status(503).times(1)),
        Some(GitHubFault::ReportsRefused) => {
            github.inject("POST", "/completejob", Fault::status(401));
            // Otherwise the runner would stay busy, and nobody could remove it.
            github.set(|knobs| knobs.denies_busy = true);
        }
    }
}

fn start_sidecar(plan: &Plan, pod: &Pod) -> Container {
    let supervised = plan.entry != Entry::PlainRunSh;
    let prefix: &[&str] = match plan.has(Extra::StayingSidecar) {
        _ if !supervised => &[],
        true => &[SUPERVISOR, "sidecar", "--stay", "--"],
        false => &[SUPERVISOR, "sidecar", "--"],
    };
    let socket = pod.path(DOCKER_SOCKET).display().to_string();
    let script = format!("echo $$ >{}; exec rig dockerd {socket}", pod.path(DOCKER_PID).display());
    let spec = Spec::new("docker", [prefix, &["sh", "-c", &script]].concat());
    let spec = spec.env("RUNNER_STATE_DIR", pod.path("state"));
    let spec = match plan.stop.hook {
        _ if !supervised => spec.native_sidecar(),
        Some(_) => spec.pre_stop([SUPERVISOR, "sidecar-prestop"]),
        None => spec,
    };
    let sidecar = pod.start(spec);
    sidecar.wait_for_log("dockerd: listening");
    sidecar
}

/// A running pod, which the rig steers through its plan.
struct Stage<'a> {
    jobs: Jobs<'a>,
    runner: &'a Container,
    sidecar: &'a Container,
    probe_failed: bool,
}

impl Stage<'_> {
    /// Drives the pod to the plan's moment. Returns `None` if the runner ended first, or never got there.
    fn reach_the_moment(&mut self) -> Option<()> {
        let Jobs { plan, github, pod, .. } = self.jobs;
        // A PID 1 cannot catch a signal before its first instructions, so the rig waits for the supervisor's `hold`
        // file.
        self.until(|| plan.entry == Entry::PlainRunSh || pod.path("state/hold").exists())?;
        if plan.moment >= Moment::Idle {
            let runners = 1 + usize::from(plan.script() == Some(Script::TwoRunners));
            let listen = || github.verdict().runners.iter().filter(|runner| runner.listening).count() == runners;
            self.until(listen)?;
        }
        if plan.has(Extra::EarlierJob) {
            self.jobs.queue_earlier();
            let is_over = |seen: &Verdict| {
                let polls_since =
                    |report| seen.calls_to("GET", "/broker/message").last().is_some_and(|poll| poll.at > report);
                seen.job(EARLIER).reported_at.is_some_and(polls_since)
            };
            self.until(|| is_over(&github.verdict()))?;
        }
        if matches!(plan.moment, Moment::Idle | Moment::JobArrival) {
            self.probe_and_limit();
        }
        if plan.moment != Moment::Idle {
            self.jobs.queue_first();
        }
        if plan.has(Extra::SecondJob) {
            self.jobs.queue_second();
        }
        match plan.moment {
            Moment::JobArrival if plan.has(Extra::AbortInTheSetUp) => {
                let its_job = format!("\"{FIRST}\"");
                self.until(|| self.jobs.home.diag("Worker").contains(&its_job))?;
            }
            Moment::StartUp | Moment::Idle | Moment::JobArrival => {}
            Moment::Registration => self.until(|| !github.verdict().calls.is_empty())?,
            Moment::SelfUpdate => self.until(|| !github.verdict().calls_to("GET", GitHub::PACKAGE_PATH).is_empty())?,
            Moment::MidJob | Moment::JobEnd => {
                self.until(|| self.jobs.work.was_reached() || github.verdict().outcome(FIRST).is_reported())?;
                self.probe_and_limit();
            }
        }
        if plan.moment == Moment::JobEnd {
            self.jobs.let_them_end();
        }
        if plan.work == Work::ManySteps {
            self.jobs.work.open();
        }
        if let Some(mishap) = plan.mishap().filter(|_| !plan.has(Extra::StrikesInADrain)) {
            self.strike(mishap);
        }
        if plan.work == Work::SignalsEverything {
            self.jobs.work.open();
            // The job's signal may well end the container, so a failed wait is ignored.
            self.until(|| github.verdict().outcome(FIRST).is_reported());
        }
        Some(())
    }

    /// Lets the jobs end when the plan says.
    fn end_the_work(&self, stopped_at: Instant) {
        let plan = self.jobs.plan;
        let end = match plan.work {
            // The supervisor polls for a notice about once a second, and a job that has ended by then would prove
            // nothing.
            Work::Short if plan.stop.notice.is_some() => stopped_at + plan.delay + 2 * LOOK,
            Work::Short => stopped_at + plan.delay,
            Work::UsesItsTime(length) => stopped_at + length,
            Work::EndsJustInTime(lead) | Work::EndsNearDeadline(lead) => {
                stopped_at + plan.time_for_the_job().saturating_sub(lead)
            }
            Work::Meets(mishap) if plan.has(Extra::StrikesInADrain) => {
                self.until(|| plan.entry == Entry::PlainRunSh || self.runner.log().contains(HEARD));
                return self.strike(mishap);
            }
            Work::Meets(_)
            | Work::Endless
            | Work::IgnoresSignals
            | Work::Exits0OnSigint
            | Work::ManySteps
            | Work::SignalsEverything => return,
        };
        self.runner.exits_by(end);
        self.jobs.let_them_end();
    }

    /// Brings the mishap about, and waits for the job's report or the container's end.
    fn strike(&self, mishap: Mishap) {
        let github = self.jobs.github;
        github.timeline().note("rig", format!("the job meets its mishap, {mishap:?}"));
        if mishap == Mishap::DockerDiesUnderABuild {
            self.jobs.work.open();
            self.until(|| self.sidecar.log().contains("dockerd: a client waits"));
        }
        if mishap.kills_docker() {
            let is_daemon = |process: &Process| process.arguments().get(1).is_some_and(|word| word == "dockerd");
            self.sidecar.processes().into_iter().filter(is_daemon).for_each(|daemon| daemon.signal(Signal::SIGKILL));
            self.until(|| !self.sidecar.processes().iter().any(is_daemon));
        }
        if mishap == Mishap::RegistrationIsDeleted {
            github.delete_runner(RUNNERS[0]);
        } else {
            self.jobs.let_them_end();
        }
        self.until(|| github.verdict().outcome(FIRST).is_reported());
    }

    fn probe_and_limit(&mut self) {
        let Jobs { plan, pod, .. } = self.jobs;
        if plan.entry == Entry::PlainRunSh {
            return;
        }
        let passes = |attempt| {
            let has_ended = self.runner.exits_by(Instant::now() + LOOK * u32::from(attempt > 0));
            has_ended || self.runner.exec([SUPERVISOR, "status", "--ready"]).code == 0
        };
        self.probe_failed = !(0..PROBES).any(passes);
        if plan.limit == Some(Limit::NoThreads) {
            let running = [self.runner, self.sidecar].into_iter().filter(|container| container.is_running());
            running.for_each(|container| crate::hazards::deny_new_threads(pod, container));
        }
    }

    /// Waits until `holds` is true, or returns `None` if the container ends or the wait times out. It polls, since a
    /// condition may depend on the mock, the pod's files and the container at once.
    fn until(&self, holds: impl Fn() -> bool) -> Option<()> {
        let (began, given_up) = (Instant::now(), end_of_patience());
        while !holds() {
            let pause = (began.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(25));
            if self.runner.exits_by(Instant::now() + pause) || Instant::now() > given_up {
                return None;
            }
        }
        Some(())
    }
}

/// Waits until the container ends or the rig gives up, and kills the container at the machine's end. Returns the names
/// of any processes that stayed stopped.
fn watch_the_stop(runner: &Container, end_of_the_machine: Option<Instant>) -> Vec<String> {
    let (given_up, mut looks) = (end_of_patience(), BTreeMap::new());
    while !runner.exits_by(end_of_the_machine.unwrap_or(given_up).min(Instant::now() + LOOK)) {
        if end_of_the_machine.is_some_and(|end| end <= Instant::now()) {
            runner.signal(Signal::SIGKILL);
            runner.exits_by(given_up);
        }
        let stopped = runner.processes().into_iter().filter(|process| process.state == 'T');
        looks = stopped
            .map(|process| (process.pid, process.name))
            .map(|key| (key.clone(), looks.get(&key).unwrap_or(&0) + 1))
            .collect();
        let stayed = looks.iter().filter(|(_, looks)| **looks >= LOOKS_AT_A_STOPPED_PROCESS);
        let stayed = Vec::from_iter(stayed.map(|((_, name), _)| name.clone()));
        if !stayed.is_empty() || Instant::now() > given_up {
            return stayed;
        }
    }
    Vec::new()
}

/// Reads the closing record from the termination log, or else from the container's log, whose last line repeats its
/// sentence.
fn closing_record(pod: &Pod, runner: &Container) -> Option<String> {
    let (written, log) = (fs::read_to_string(pod.path(TERMINATION_LOG)).unwrap_or_default(), runner.log());
    let logged = log.lines().rev().find_map(|line| Some(line.split_once("sidecars released; ")?.1));
    Some(written.as_str()).filter(|text| !text.is_empty()).or(logged).map(String::from)
}

fn rerun(github: &GitHub, pod: &Pod) -> Vec<u64> {
    let seen = github.verdict();
    let ours = |id| RUNNERS.contains(&seen.runners[id as usize - 1].name.as_str());
    let stranded = seen.jobs.iter().filter(|job| job.outcome == Outcome::Stranded && job.runner_id.is_some_and(ours));
    stranded.for_each(|job| github.end_job(&job.name));
    let spec = Spec::new("rerun", [SUPERVISOR, "rerun", "--workflow", "ci.yml", "--apply"]);
    pod.start(spec.env("GITHUB_URL", GitHub::REPO_URL).env("GITHUB_PAT", GitHub::PAT)).wait();
    github.verdict().restarted_runs()
}

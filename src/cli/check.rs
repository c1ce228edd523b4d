//! The `check` command: a dry run of the settings of managed mode or of wrap mode. It prints the verdict, then a stop's
//! timeline, then the variables that are set.

use std::ffi::OsString;
use std::path::Path;

use futures_util::future::OptionFuture;

use super::common::print;
use super::settings::{self, Environment, ManagedSettings, Reading, Supervision, WrapSettings, variables};
use crate::clients::github::Credential;
use crate::clients::notice::{NoticeSource, SourceState};
use crate::lifecycle::{
    Deadlines, EXIT_BAD_SETUP, EXIT_DONE, GracePeriod, PeriodEnd, PodReading, StopLimits, Time, Timing, timeouts,
};
use crate::os::blind_spot::Source;
use crate::os::duration::human;
use crate::os::{Process, ProcessTable, secret};
use crate::state_dir::{HoldState, Location, read_status};
use crate::supervisor::registration::{Access, RegistrationSource};
use crate::supervisor::report::describe_limits;
use crate::supervisor::report::status::Status;
use crate::supervisor::{GraceReader, stop_signal};

/// What `check` needs of either mode's settings.
struct Checked {
    supervision: Supervision,
    /// The credentials that the supervisor itself would use.
    access: Option<Access>,
    /// The lines that describe the runner.
    runner: Vec<String>,
}

pub(super) async fn run(online: bool, command: Vec<OsString>, environment: &Environment) -> u8 {
    let program = command.into_iter().next().or_else(program_being_wrapped);
    let Reading { settings, problems, warnings, understood } = match &program {
        Some(program) => settings::wrapped(environment, program.as_ref()).map(|settings| wrapped(settings, program)),
        None => settings::managed(environment).map(managed),
    };
    let answers = OptionFuture::from(settings.as_ref().filter(|_| online).map(Answers::ask)).await.unwrap_or_default();
    let problems =
        problems.iter().map(|problem| if program.is_some() { problem.with_fallback() } else { problem.to_string() });
    let problems = Vec::from_iter(problems.chain(answers.problems));
    let warnings =
        Vec::from_iter(stop_signal_warning(&settings::state_location(environment)).into_iter().chain(warnings));

    let usable = settings.is_some() && problems.is_empty();
    let credential = answers.credential.unwrap_or("--online also tries the credential");
    print(&match (usable, warnings.len()) {
        (false, _) if program.is_some() => {
            format!("The command starts, but not every setting is usable: {}.", counted(problems.len(), "problem"))
        }
        (false, _) => format!("The settings are not usable: {}.", counted(problems.len(), "problem")),
        (true, 0) => format!("The settings are usable. {credential}."),
        (true, count) => format!("The settings are usable, with {}. {credential}.", counted(count, "warning")),
    });
    problems.iter().for_each(|problem| print(&format!("Problem: {problem}")));
    warnings.iter().for_each(|warning| print(&format!("Warning: {warning}")));
    // In wrap mode jobs inherit the credentials anyway.
    exec_note(environment).filter(|_| program.is_none()).inspect(|note| print(&format!("Note: {note}")));

    if let Some(Checked { supervision, runner, .. }) = &settings {
        let limits = supervision.policy.limits;
        timeline(limits, answers.pod);
        supervision.notices.iter().for_each(|notices| notice_timelines(limits, &notices.source));
        answers.notice.inspect(|said| print(&format!("The source of stop notices answers: {said}.")));
        print("\nThe runner");
        runner.iter().for_each(|line| print(&format!("  {line}")));
        if supervision.policy.in_scale_set {
            print("  exit codes: those of an ARC scale set");
        }
    }
    print("\nWhat is set (`runner-supervisor settings` lists the rest, with their defaults)");
    for variable in variables::all() {
        if let Some((value, origin)) = understood.get(variable.name) {
            print(&format!("  {:<36} {value}  ({origin})", variable.name));
        }
    }
    if usable { EXIT_DONE } else { EXIT_BAD_SETUP }
}

/// The program that a running supervisor is wrapping. A supervisor below another is passed over, since a job
/// may use one as a plain init.
fn program_being_wrapped() -> Option<OsString> {
    let table = ProcessTable::read();
    let is_outermost = |process: &Process| !process.ancestors().any(Process::is_this_program);
    let supervisors = table.all().filter(|process| process.is_this_program());
    supervisors.filter(is_outermost).find_map(|process| match &process.arguments()[..] {
        [_, dashes, program, ..] if dashes == "--" => Some(program.clone()),
        _ => None,
    })
}

/// The results of the calls that `--online` makes.
#[derive(Default)]
struct Answers {
    credential: Option<&'static str>,
    pod: Option<PodReading>,
    notice: Option<String>,
    problems: Vec<String>,
}

impl Answers {
    async fn ask(Checked { supervision, access, .. }: &Checked) -> Self {
        let mut answers = Self::default();
        match try_credentials(access.as_ref()).await {
            Ok(verdict) => answers.credential = Some(verdict),
            Err(cause) => answers.problems.push(cause),
        }
        match OptionFuture::from(supervision.grace_reader.as_ref().map(GraceReader::read)).await.transpose() {
            Ok(pod) => answers.pod = pod,
            Err(cause) => answers.problems.push(format!("cannot read the pod's grace period: {cause}")),
        }
        if let Some(notices) = supervision.notices.clone() {
            let SourceState { notice, health, .. } = notices.read_once().await;
            match health.problem() {
                None => answers.notice = Some(notice.map_or("there is no notice".into(), |notice| notice.to_string())),
                Some(problem) => answers.problems.push(Source::StopNotice.lost(problem).to_string()),
            }
        }
        answers
    }
}

/// A warning if a stop signal would not reach the supervisor. A running supervisor has already examined its ancestors,
/// so the answer is then taken from its status.
fn stop_signal_warning(location: &Location) -> Option<String> {
    match location.find() {
        Some((dir, HoldState::Held)) => Status::parse(&read_status(&dir).ok()?)?.0.blind_spot(Source::StopSignal),
        Some((_, HoldState::Released)) | None => stop_signal::warning_without_a_supervisor(),
    }
}

/// A note that an exec probe would expose the credentials in the environment to a job. A container cannot see its own
/// probes, so the note is given whether or not there is such a probe.
fn exec_note(environment: &Environment) -> Option<String> {
    let names = Some(environment.credentials_by_value().join(" and ")).filter(|names| !names.is_empty())?;
    Some(format!(
        "an exec probe, such as `runner-supervisor status`, is started with {names} in its environment, where a job can \
         read it; set RUNNER_HTTP_ADDR=:9478 and use httpGet probes of /readyz and /healthz. `inject --check` finds exec probes"
    ))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn managed(ManagedSettings { supervision, startup, source, access, .. }: ManagedSettings) -> Checked {
    let registration = match source {
        RegistrationSource::Jit(config) => format!("{}, from the JIT config", config.identity()),
        RegistrationSource::Existing => "the one in the home, which stays".into(),
        RegistrationSource::Register(new) => format!(
            "{:?}, {}, at {}, with labels {}",
            new.name,
            if new.ephemeral { "ephemeral" } else { "persistent" },
            new.url,
            new.labels_with_defaults().join(",")
        ),
    };
    let runner = vec![
        describe_home(&supervision, startup.assets.as_deref()),
        format!("registration: {registration}"),
        format!("deregistration: {}", describe_removal(&access)),
    ];
    Checked { supervision, access: Some(access), runner }
}

fn wrapped(
    WrapSettings { supervision, startup, jit_runner, remover, .. }: WrapSettings,
    program: &OsString,
) -> Checked {
    let access = remover.map(|remover| remover.access);
    let (registration, remover) = match jit_runner {
        Some(runner) => (format!("{runner}, from the JIT config"), "left to its controller"),
        None => ("left to the command".into(), "left to the command"),
    };
    let mut runner = vec![
        format!("started by: {:?}, in wrap mode", secret::redact(&program.to_string_lossy())),
        format!("registration: {registration}"),
        format!("deregistration: {}", access.as_ref().map_or(remover.into(), describe_removal)),
    ];
    runner.extend(startup.assets.map(|assets| describe_home(&supervision, Some(&assets))));
    Checked { supervision, access, runner }
}

fn describe_home(supervision: &Supervision, assets: Option<&Path>) -> String {
    let filled = assets.map_or(String::new(), |assets| format!(", filled from {}", assets.display()));
    format!("home: {}{filled}", supervision.home.path().display())
}

fn describe_removal(access: &Access) -> String {
    match (&access.credential, &access.target, &access.token) {
        (Some(Credential::Pat(_)), Some(target), _) => format!("by PAT, at {}", target.api),
        (Some(Credential::App(app)), Some(target), _) => format!("by App {}, at {}", app.id, target.api),
        (_, _, Some(_)) => "by RUNNER_TOKEN, which fails once that is an hour old".into(),
        _ => "none".into(),
    }
}

fn timeline(limits: StopLimits, pod: Option<PodReading>) {
    let timing = pod.map_or(limits.timing(), |pod| Timing::new(limits.timeout, limits.cleanup, Some(pod.period)));
    print(&match (pod, limits.grace_period) {
        (Some(pod), _) => {
            format!("\nAfter SIGTERM, with the grace period of {} that the Kubernetes API gives", human(pod.period))
        }
        (None, GracePeriod::FromPod) => {
            "\nAfter SIGTERM, if the Kubernetes API does not answer; --online asks it".into()
        }
        (None, GracePeriod::Given(_) | GracePeriod::Unset) => "\nAfter SIGTERM".into(),
    });
    print_deadlines(timing);
    if let Some(period) = pod.map(|pod| pod.period).or(limits.grace_period.given()) {
        print("\nAfter the preStop hook `prestop --kubelet`");
        print_deadlines(Timing::of(limits.timeout, limits.cleanup, period, limits.last_call()));
    }
    if limits.assumed_period.is_none() || limits.grace_period != GracePeriod::Unset {
        print(&format!("The pod needs terminationGracePeriodSeconds: {}", timing.grace_seconds()));
    }
    print(&format!("In short, {}.", describe_limits(limits)));
}

fn notice_timelines(limits: StopLimits, source: &NoticeSource) {
    for warning in source.usual_warnings() {
        print(&format!("\nAfter a notice from {source} that the machine ends in {}", human(warning)));
        print_deadlines(Timing::of_a_notice(limits.cleanup, warning));
    }
    print("A stop request that comes with the notice has its own timeline, and the earlier deadline stands.");
}

fn print_deadlines(timing: Timing) {
    let deadlines = Deadlines::of(timing, Time::ZERO);
    let has_last_call = matches!(timing.end, PeriodEnd::LastCall { .. });
    let sigkill = timing.grace_period + if has_last_call { timeouts::KUBELET_FLOOR } else { Time::ZERO };
    for (at, what) in [
        (Time::ZERO, "no new job is taken; a running job goes on"),
        (deadlines.job, if timing.cleanup.is_zero() { "" } else { "the running step is ended, and cleanup steps run" }),
        (
            deadlines.abort,
            if deadlines.fast_report() { "" } else { "a job that is still running is aborted, and reported as failed" },
        ),
        (deadlines.worker, "a Worker that has not reported is killed, so that the Listener reports"),
        (sigkill, "the runner has been deregistered and the sidecars released before this"),
    ]
    .into_iter()
    .filter(|(_, what)| !what.is_empty())
    {
        print(&format!("  {:>10}  {what}", human(at)));
    }
}

/// Tries the credential against GitHub without registering anything. A PAT or an App is tested by creating a
/// registration token, which takes the same permission as removing a runner.
async fn try_credentials(access: Option<&Access>) -> Result<&'static str, String> {
    match (access.and_then(Access::api), access.and_then(Access::token_api)) {
        (Some(api), _) => api.registration_token().await.map(drop).map_err(|error| error.to_string()),
        (None, Some(token)) => {
            let tried = token.actions_service("register").await.map(drop);
            tried.map_err(|error| format!("RUNNER_TOKEN does not work, and it lasts only an hour: {error}"))
        }
        _ => return Ok("There is no credential to try"),
    }
    .map(|()| "GitHub accepts the credential")
}

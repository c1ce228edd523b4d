//! The `check` command: a dry run of managed mode's settings. It prints the verdict, then a stop's timeline, then the
//! variables that are set.

use futures_util::future::OptionFuture;

use super::common::print;
use super::settings::{self, Environment, ManagedSettings, Reading, variables};
use crate::clients::github::Credential;
use crate::clients::notice::{NoticeSource, SourceState};
use crate::lifecycle::{Deadlines, EXIT_BAD_SETUP, EXIT_DONE, GracePeriod, PodReading, StopLimits, Time, Timing};
use crate::os::blind_spot::Source;
use crate::os::duration::human;
use crate::state_dir::{HoldState, Location, read_status};
use crate::supervisor::registration::{Access, RegistrationSource};
use crate::supervisor::report::describe_limits;
use crate::supervisor::report::status::Status;
use crate::supervisor::{GraceReader, stop_signal};

pub(super) async fn run(online: bool, environment: &Environment) -> u8 {
    let Reading { settings, problems, warnings, understood } = settings::managed(environment);
    let answers = OptionFuture::from(settings.as_ref().filter(|_| online).map(Answers::ask)).await.unwrap_or_default();
    let problems = Vec::from_iter(problems.iter().map(ToString::to_string).chain(answers.problems));
    let warnings =
        Vec::from_iter(stop_signal_warning(&settings::state_location(environment)).into_iter().chain(warnings));

    let usable = settings.is_some() && problems.is_empty();
    let credential = answers.credential.unwrap_or("--online also tries the credential");
    print(&match (usable, warnings.len()) {
        (false, _) => format!("The settings are not usable: {}.", counted(problems.len(), "problem")),
        (true, 0) => format!("The settings are usable. {credential}."),
        (true, count) => format!("The settings are usable, with {}. {credential}.", counted(count, "warning")),
    });
    problems.iter().for_each(|problem| print(&format!("Problem: {problem}")));
    warnings.iter().for_each(|warning| print(&format!("Warning: {warning}")));
    exec_note(environment).inspect(|note| print(&format!("Note: {note}")));

    if let Some(settings) = &settings {
        let limits = settings.supervision.policy.limits;
        timeline(limits, answers.pod);
        settings.supervision.notices.iter().for_each(|notices| notice_timelines(limits, &notices.source));
        answers.notice.inspect(|said| print(&format!("The source of stop notices answers: {said}.")));
        describe(settings);
    }
    print("\nWhat is set (`runner-supervisor settings` lists the rest, with their defaults)");
    for variable in variables::all() {
        if let Some((value, origin)) = understood.get(variable.name) {
            print(&format!("  {:<36} {value}  ({origin})", variable.name));
        }
    }
    if usable { EXIT_DONE } else { EXIT_BAD_SETUP }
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
    async fn ask(ManagedSettings { supervision, access, .. }: &ManagedSettings) -> Self {
        let mut answers = Self::default();
        match try_credentials(access).await {
            Ok(verdict) => answers.credential = Some(verdict),
            Err(cause) => answers.problems.push(cause),
        }
        match OptionFuture::from(supervision.grace_reader.as_ref().map(GraceReader::read)).await.transpose() {
            Ok(pod) => answers.pod = pod,
            Err(cause) => answers.problems.push(format!("cannot read the pod's grace period: {cause}")),
        }
        if let Some(notices) = supervision.notices.clone() {
            let SourceState { notice, health } = notices.read_once().await;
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

fn describe(ManagedSettings { supervision, startup, source, access, .. }: &ManagedSettings) {
    let filled = startup.assets.as_ref().map_or(String::new(), |assets| format!(", filled from {}", assets.display()));
    print(&format!("\nThe runner\n  home: {}{filled}", supervision.home.path().display()));
    print(&match source {
        RegistrationSource::Jit(config) => format!("  registration: {}, from the JIT config", config.identity()),
        RegistrationSource::Existing => "  registration: the one in the home, which stays".into(),
        RegistrationSource::Register(new) => format!(
            "  registration: {:?}, {}, at {}, with labels {}",
            new.name,
            if new.ephemeral { "ephemeral" } else { "persistent" },
            new.url,
            new.labels_with_defaults().join(",")
        ),
    });
    print(&match (&access.credential, &access.target, &access.token) {
        (Some(Credential::Pat(_)), Some(target), _) => format!("  deregistration: by PAT, at {}", target.api),
        (Some(Credential::App(app)), Some(target), _) => {
            format!("  deregistration: by App {}, at {}", app.id, target.api)
        }
        (_, _, Some(_)) => "  deregistration: by RUNNER_TOKEN, which fails once that is an hour old".into(),
        _ => "  deregistration: none".into(),
    });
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
    for (at, what) in [
        (Time::ZERO, "no new job is taken; a running job goes on"),
        (deadlines.job, if timing.cleanup.is_zero() { "" } else { "the running step is ended, and cleanup steps run" }),
        (
            deadlines.abort,
            if deadlines.fast_report() { "" } else { "a job that is still running is aborted, and reported as failed" },
        ),
        (deadlines.worker, "a Worker that has not reported is killed, so that the Listener reports"),
        (timing.grace_period, "the runner has been deregistered and the sidecars released before this"),
    ]
    .into_iter()
    .filter(|(_, what)| !what.is_empty())
    {
        print(&format!("  {:>10}  {what}", human(at)));
    }
}

/// Tries the credential against GitHub without registering anything. A PAT or an App is tested by creating a
/// registration token, which takes the same permission as removing a runner.
async fn try_credentials(access: &Access) -> Result<&'static str, String> {
    match (access.api(), access.token_api()) {
        (Some(api), _) => api.registration_token().await.map(drop).map_err(|error| error.to_string()),
        (None, Some(token)) => {
            let tried = token.actions_service("register").await.map(drop);
            tried.map_err(|error| format!("RUNNER_TOKEN does not work, and it lasts only an hour: {error}"))
        }
        _ => return Ok("There is no credential to try"),
    }
    .map(|()| "GitHub accepts the credential")
}

//! `check`: a dry run of managed mode's settings.

use futures_util::future::OptionFuture;

use super::print;
use crate::blind_spot::Source;
use crate::duration::human;
use crate::github::{Api, Credential};
use crate::kube::GraceReader;
use crate::lifecycle::{Deadlines, EXIT_BAD_SETUP, EXIT_DONE, GracePeriod, PodReading, StopLimits, Time, Timing};
use crate::notice::{NoticeSource, SourceState};
use crate::registration::{Access, RegistrationSource};
use crate::report::outlook;
use crate::settings::{self, Environment, ManagedSettings, Reading, variables};

pub(super) async fn run(online: bool, environment: &Environment) -> u8 {
    let Reading { settings, problems, warnings, understood } = settings::managed(environment);
    print("Settings");
    for variable in variables::all() {
        match understood.get(variable.name) {
            Some((value, origin)) => print(&format!("  {:<36} {value}  ({origin})", variable.name)),
            None if variable.default.is_empty() || variable.default.len() > 40 => {}
            None => print(&format!("  {:<36} {}  (default)", variable.name, variable.default.replace('`', ""))),
        }
    }
    let (mut from_pod, mut from_source) = (None, None);
    if let Some(settings) = &settings {
        describe(settings);
        let reader = settings.supervision.grace_reader.as_ref().filter(|_| online);
        from_pod = OptionFuture::from(reader.map(GraceReader::read)).await;
        timeline(settings.supervision.policy.limits, from_pod.clone().and_then(Result::ok));
        if let Some(notices) = &settings.supervision.notices {
            notice_timelines(settings.supervision.policy.limits, &notices.source);
            from_source = OptionFuture::from(online.then(|| notices.clone().read_once())).await;
        }
    }
    print("");
    warnings.iter().for_each(|warning| print(&format!("Warning: {warning}")));
    problems.iter().for_each(|problem| print(&format!("Problem: {problem}")));
    let Some(settings) = settings else { return EXIT_BAD_SETUP };
    let credential = match online {
        true => try_credentials(&settings.access).await,
        false => Ok("The settings are usable. --online also tries the credential.".into()),
    };
    let unread = from_pod.and_then(Result::err).map(|cause| format!("cannot read the pod's grace period: {cause}"));
    let no_notices = from_source.as_ref().and_then(|state| state.health.problem());
    if let Some(SourceState { notice, .. }) = from_source.filter(|_| no_notices.is_none()) {
        let said = notice.map_or("there is no notice".into(), |notice| notice.to_string());
        print(&format!("The source of stop notices answers: {said}."));
    }
    let no_notices = no_notices.map(|problem| Source::StopNotice.lost(problem).to_string());
    let problems = Vec::from_iter(credential.clone().err().into_iter().chain(unread).chain(no_notices));
    match credential {
        Ok(verdict) if problems.is_empty() => {
            print(&verdict);
            EXIT_DONE
        }
        _ => {
            problems.iter().for_each(|cause| print(&format!("Problem: {cause}")));
            EXIT_BAD_SETUP
        }
    }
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
    print(&format!("The pod needs terminationGracePeriodSeconds: {}", timing.grace_seconds()));
    print(&format!("In short, {}.", outlook(limits)));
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

/// Minting a registration token takes the same permission as removing a runner.
async fn try_credentials(access: &Access) -> Result<String, String> {
    match (access.api(), &access.target, &access.token) {
        (Some(api), ..) => api.registration_token().await.map(drop).map_err(|error| error.to_string()),
        (None, Some(target), Some(token)) => {
            let tried = Api::try_registration_token(target.clone(), access.route.clone(), token).await;
            tried.map_err(|error| format!("RUNNER_TOKEN does not work, and it lasts only an hour: {error}"))
        }
        _ => return Ok("The settings are usable. There is no credential to try.".into()),
    }
    .map(|()| "The settings are usable, and GitHub accepts the credential.".into())
}

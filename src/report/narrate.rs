//! The lifecycle in words, for the log.

use std::fmt;
use std::path::Path;

use tracing::{debug, error, info, warn};

use super::human;
use super::story::{Named, Story};
use crate::lifecycle::{ExitCause, Fate, JobEnd, Reason, Report, Request, Signal, Time, Timing};
use crate::runner::Identity;

pub fn narrate_start(timing: Timing, grace_period_known: bool, state_dir: Option<&Path>) {
    let state_dir = state_dir.map_or("none".into(), Path::to_string_lossy);
    info!("version {}, state dir {state_dir}", env!("CARGO_PKG_VERSION"));
    if !crate::process::proc_is_ours() {
        warn!(
            "/proc does not show this PID namespace, so the runner cannot be watched or stopped cleanly; mount a proc of its own"
        );
    }
    let timeout = human(timing.timeout);
    match grace_period_known {
        true => info!("after a stop request a job gets {timeout}, of a grace period of {}", human(timing.grace_period)),
        false => info!(
            "after a stop request a job gets {timeout}; the pod needs terminationGracePeriodSeconds of at least {}",
            timing.grace_seconds()
        ),
    }
}

pub fn narrate(report: &Report, story: &Story, now: Time) {
    let (runner, job) = (&story.runner.clone().unwrap_or_default(), story.current_job().unwrap_or_default());
    let job = Named { job: &job, in_full: false };
    match report {
        Report::Registered => info!("{runner} is registered{}", if runner.ephemeral { " for one job" } else { "" }),
        Report::RegistrationRetry { cause, delay } => {
            warn!("registration failed: {cause}; trying again in {}", human(*delay))
        }
        Report::Listening => info!("{runner} is waiting for a job"),
        Report::JobStarted => info!("{job} started"),
        Report::JobEnded(end) => narrate_job_end(*end, story),
        Report::MessageAbandoned { waited } => {
            warn!("a job message has not become a running job in {}; no longer waiting for it", human(*waited))
        }
        Report::StopRequested { request, brought_forward: false, .. } => {
            info!("stop requested again by {request}; the earlier deadlines stand")
        }
        Report::StopRequested { request, busy: false, .. } => info!("stop requested by {request}; no job is running"),
        Report::StopRequested { request, deadlines, .. } => {
            info!(
                "stop requested by {request}; draining: {job} has {} to finish",
                human(deadlines.job.saturating_sub(now))
            );
        }
        Report::StillDraining { left } => info!("still draining: {job} has {} left", human(*left)),
        Report::CleaningUp { left } => warn!("{job} is out of time; its cleanup steps have {}", human(*left)),
        Report::Aborting => warn!(
            "{job} is out of time; aborting it so that GitHub gets its result. For longer jobs raise RUNNER_GRACEFUL_STOP_TIMEOUT and the grace period"
        ),
        Report::ListenerExited { cause, job_goes_on: true } => warn!("the Listener {cause}; {job} goes on without it"),
        Report::ListenerExited { cause: ExitCause::Finished, .. } => debug!("the Listener has finished"),
        Report::ListenerExited { cause: cause @ ExitCause::Updating, .. } => info!("the Listener {cause}"),
        Report::ListenerExited { cause, .. } => warn!("the Listener {cause}"),
        Report::Relaunching { attempt, of } => info!("relaunching the Listener ({attempt} of at most {of} in a row)"),
        Report::DeregistrationRetry { cause, delay } => {
            warn!("cannot deregister {runner} yet: {cause}; trying again in {}", human(*delay))
        }
        Report::RegistrationEnded(fate) => narrate_fate(fate, runner),
        Report::Retiring(reason) => info!("taking no more jobs: {reason}"),
        Report::OutOfTime => error!("the grace period is about to end; killing what is left"),
    }
}

pub fn narrate_signal(signal: Signal) {
    match signal {
        Signal::InterruptListener => debug!("interrupting the Listener"),
        Signal::ThawListener | Signal::ThawScript(_) => {}
        Signal::Forward(request) => debug!("passing {request} on to the command"),
        Signal::KillListener => warn!("the Listener has not exited; killing it"),
        Signal::EndStep => info!("ending the running step, so that the job fails and cleans up"),
        Signal::KillEndedStep => debug!("killing what is left of that step"),
        Signal::CancelWorker => debug!("asking the Worker to cancel the job"),
        Signal::InterruptSteps => info!("interrupting the running step"),
        Signal::KillSteps => info!("killing what is left of the step"),
        Signal::KillWorker => warn!("the Worker has not reported the job; killing it"),
    }
}

fn narrate_job_end(end: JobEnd, story: &Story) {
    let Some(record) = &story.job else { return };
    let (job, duration) = (Named { job: &record.identity, in_full: true }, human(end.duration));
    match record.result().unwrap_or("unknown") {
        "unreported" => error!(
            "{job} ended after {duration} with no sign that GitHub got its result; it may show as running until GitHub gives up on it"
        ),
        "aborted" => warn!("{job} was aborted after {duration}, and reported to GitHub"),
        "unknown" => warn!("{job} ended after {duration}, and its Worker logged no result; it may have crashed"),
        result => info!("{job} ended after {duration}: {result}"),
    }
    if let Some(memory) = story.memory.as_ref().filter(|_| record.memory_kills > 0) {
        warn!("{} during that job; raise the container's memory limit", memory.describe(record.memory_kills));
    }
}

fn narrate_fate(fate: &Fate, runner: &Identity) {
    match fate {
        Fate::NeverRegistered => debug!("nothing was registered"),
        Fate::Removed => info!("deregistered {runner}"),
        Fate::Spent => info!("{runner} has had its one job, so GitHub removes it"),
        Fate::AlreadyGone => info!("GitHub has already removed {runner}"),
        Fate::LeftToController => info!("{runner} came with no credential, so its controller must remove it"),
        Fate::LeftToScript => debug!("deregistering {runner} is up to the command"),
        Fate::Kept => info!("{runner} was registered before the start, and stays registered"),
        Fate::LeftBehind { cause } => {
            error!("{runner} is left behind on GitHub: {cause}. Remove it under Settings, Actions, Runners")
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Terminate => write!(out, "SIGTERM"),
            Self::Interrupt => write!(out, "SIGINT"),
            Self::PreStop => write!(out, "prestop"),
            Self::Notice => write!(out, "a notice"),
            Self::MachineEnds { within } => write!(out, "a notice that the machine ends in {}", human(*within)),
            Self::Abort => write!(out, "SIGQUIT or a second SIGINT"),
        }
    }
}

impl fmt::Display for ExitCause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Finished => write!(out, "finished"),
            Self::Fatal => write!(out, "hit a fatal error (exit 1); its own output says which"),
            Self::Retryable => write!(out, "hit an error that may pass (exit 2)"),
            Self::Updating => write!(out, "exited to update itself"),
            Self::SessionConflict => write!(
                out,
                "met a session conflict (exit 5): another runner is using this registration; give each its own name"
            ),
            Self::Outdated => write!(out, "is too old for GitHub (exit 7); update the runner in the image"),
            Self::UnknownCode(code) => write!(out, "exited with unknown code {code}"),
            Self::Signal(libc::SIGKILL) => write!(out, "was killed by SIGKILL, which often means that memory ran out"),
            Self::Signal(number) => match nix::sys::signal::Signal::try_from(number) {
                Ok(signal) => write!(out, "was killed by {signal}"),
                Err(_) => write!(out, "was killed by signal {number}"),
            },
            Self::NotStarted => write!(out, "could not be started"),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Requested(request) => write!(out, "stopped by {request}"),
            Self::JobDone => write!(out, "the ephemeral runner's job is over"),
            Self::RegistrationGone => write!(out, "the registration was deleted on GitHub"),
            Self::ListenerExited(cause @ (ExitCause::Retryable | ExitCause::Updating)) => {
                write!(out, "the Listener {cause} too many times in a row")
            }
            Self::ListenerExited(cause) => write!(out, "the Listener {cause}"),
            Self::Idle => write!(out, "no job came within RUNNER_IDLE_TIMEOUT"),
            Self::MaxAge => write!(out, "the runner has reached RUNNER_MAX_AGE"),
            Self::JobNeverStarted => {
                write!(out, "the ephemeral runner's job message did not become a job within RUNNER_PICKUP_TIMEOUT")
            }
            Self::Lingering => write!(out, "the ephemeral runner went on listening after its job"),
            Self::DockerLost => write!(out, "docker no longer answers; check the dind container's log"),
            Self::CommandExited(status) => write!(out, "the command exited with {status}"),
            Self::PreparationFailed(cause) => write!(out, "{cause}"),
            Self::RegistrationFailed(cause) => write!(out, "registration failed: {cause}"),
        }
    }
}

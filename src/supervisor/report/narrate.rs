//! The log's sentences for the lifecycle's reports and signals, and the `Display` texts of its requests and reasons.

use std::fmt;
use std::path::Path;

use tracing::{debug, error, info, warn};

use super::deadline::{self, describe_limits};
use super::job_texts;
use super::run_record::{JobLabel, RunRecord};
use super::storage_texts::eviction_reason;
use crate::lifecycle::{
    DeadlineSource, ExitCause, JobEnd, PodReading, Reason, RegistrationOutcome, Report, Request, Schedule, Signal,
    StopLimits, Time,
};
use crate::os::blind_spot::BlindSpot;
use crate::os::duration::human;
use crate::runner::home::Identity;

const REST_OF_GRACE_PERIOD: &str = "the rest of the pod's grace period";

pub fn narrate_start(limits: StopLimits, state_dir: Option<&Path>) {
    let state_dir = state_dir.map_or("none".into(), Path::to_string_lossy);
    info!("version {}, state dir {state_dir}", env!("CARGO_PKG_VERSION"));
    info!("{}", describe_limits(limits));
}

pub fn narrate_blind_spots(before: &[BlindSpot], now: &[BlindSpot]) {
    let lacks = |spots: &[BlindSpot], spot: &BlindSpot| spots.iter().all(|other| other.source != spot.source);
    now.iter().filter(|spot| lacks(before, spot)).for_each(|spot| warn!("{spot}"));
    before
        .iter()
        .filter(|spot| lacks(now, spot))
        .for_each(|spot| info!("the blind spot {} is over", spot.source.name()));
}

pub fn narrate(report: &Report, record: &RunRecord, now: Time) {
    let (runner, job) = (&record.runner.clone().unwrap_or_default(), record.current_job().unwrap_or_default());
    let job = JobLabel { job: &job, in_full: false };
    let advice = || record.schedule.map(deadline::advice).unwrap_or_default();
    match report {
        Report::Registered => info!("{runner} is registered{}", if runner.ephemeral { " for one job" } else { "" }),
        Report::RegistrationRetry { cause, delay } => {
            warn!("registration failed: {cause}; trying again in {}", human(*delay))
        }
        Report::Listening => info!("{runner} is waiting for a job"),
        Report::Disconnected => {
            warn!("{runner} cannot reach GitHub, and takes no job until it can; its own output and _diag say why")
        }
        Report::Reconnected => info!("{runner} has reached GitHub again"),
        Report::WorkerHangs { waited } => {
            warn!("GitHub ended {job} {} ago, and its Worker is still there; killing it", human(*waited))
        }
        Report::JobStarted => info!("{job} started"),
        Report::LossFound(loss) => debug!("{job} seems lost: {loss:?}"),
        Report::FailedByItself => debug!("{job} has failed, with no sign that the infrastructure is to blame"),
        Report::JobEnded(end) => narrate_job_end(*end, record),
        Report::MessageAbandoned { waited } => {
            warn!("a job message has not become a running job in {}; no longer waiting for it", human(*waited))
        }
        Report::StopRequested { request: Request::LastCall, .. } => {
            warn!("the kubelet's last call: the grace period is over, and SIGKILL follows in 2s")
        }
        Report::StopRequested { request, moved: false, .. } => {
            info!("stop requested again by {request}; the earlier deadlines stand")
        }
        Report::StopRequested { request, busy: false, .. } => info!("stop requested by {request}; no job is running"),
        Report::StopRequested { request, schedule, .. } => {
            info!(
                "stop requested by {request}; draining: {job} has {} to finish{}",
                time_left(schedule, now),
                why_so_short(schedule)
            )
        }
        Report::NoticeWithdrawn { busy: false, .. } => info!("the notice is withdrawn; the runner stops all the same"),
        Report::NoticeWithdrawn { schedule, .. } => info!(
            "the notice is withdrawn; {job} now has {} to finish, and the runner takes no other",
            schedule.as_ref().map_or("all the time that it needs".into(), |schedule| time_left(schedule, now))
        ),
        Report::PodRead(Ok(PodReading { deletion: Some(deletion), .. })) => {
            let (period, cause) = (human(deletion.period), deletion.cause.name());
            info!("the pod is being deleted with a grace period of {period} (cause: {cause})")
        }
        Report::PodRead(Ok(PodReading { period, .. })) => info!("the pod's grace period is {}", human(*period)),
        &Report::PodEvicted(eviction) => {
            warn!("the kubelet is evicting the pod: {} (cause: {})", eviction_reason(eviction), eviction.cause().name())
        }
        Report::PodRead(Err(cause)) => warn!(
            "cannot read the pod's grace period: {cause}. Until it can be read, a stop goes by {}",
            record.grace.period.map_or("the preStop hook's last call, or else by the defaults".into(), human)
        ),
        Report::Rescheduled { schedule, busy: true, moved: true } => {
            info!("{job} now has {} to finish{}", time_left(schedule, now), why_so_short(schedule))
        }
        Report::Rescheduled { .. } => {}
        Report::StillDraining { left: Some(left) } => info!("still draining: {job} has {} left", human(*left)),
        Report::StillDraining { left: None } => {
            info!("still draining: {job} has {}", record.schedule.as_ref().map_or(REST_OF_GRACE_PERIOD, open_end))
        }
        Report::CleaningUp { left } => {
            warn!("{job} is out of time; its cleanup steps have {}. {}", human(*left), advice())
        }
        Report::Aborting => warn!("{job} is out of time; aborting it so that GitHub gets its result. {}", advice()),
        Report::ListenerExited { cause, job_goes_on: true } => warn!("the Listener {cause}; {job} goes on without it"),
        Report::ListenerExited { cause: ExitCause::Finished, .. } => debug!("the Listener has finished"),
        Report::ListenerExited { cause: cause @ ExitCause::Updating, .. } => info!("the Listener {cause}"),
        Report::ListenerExited { cause, .. } => warn!("the Listener {cause}"),
        Report::Relaunching { attempt, of } => info!("relaunching the Listener ({attempt} of at most {of} in a row)"),
        Report::DeregistrationRetry { cause, delay } => {
            warn!("cannot deregister {runner} yet: {cause}; trying again in {}", human(*delay))
        }
        Report::RegistrationEnded(outcome) => narrate_outcome(outcome, runner),
        Report::Retiring(reason) => info!("taking no more jobs: {reason}"),
        Report::AwaitingRegistration => info!("the command is registering a runner; it gets the request after that"),
        Report::OutOfTime => error!("the grace period is about to end; killing what is left"),
    }
}

fn time_left(schedule: &Schedule, now: Time) -> String {
    schedule.deadlines.map_or(open_end(schedule).into(), |deadlines| human(deadlines.job.saturating_sub(now)))
}

fn why_so_short(schedule: &Schedule) -> &'static str {
    match schedule.source {
        DeadlineSource::SpotWarning => {
            ", since the source of stop notices does not answer and this may be a spot machine"
        }
        _ => "",
    }
}

/// Describes how long a job with no deadline may run.
fn open_end(schedule: &Schedule) -> &'static str {
    if schedule.request == Request::MachineLeaves { "the rest of the machine's time" } else { REST_OF_GRACE_PERIOD }
}

pub fn narrate_signal(signal: Signal) {
    match signal {
        Signal::InterruptListener => debug!("interrupting the Listener"),
        Signal::KillListener => warn!("the Listener has not exited; killing it"),
        Signal::FreezeStep { .. } => debug!("freezing the running step"),
        Signal::EndStep { .. } => info!("ending the running step, so that the job fails and cleans up"),
        Signal::KillEndedSteps => debug!("killing what is left of that step"),
        Signal::CancelWorker => debug!("asking the Worker to cancel the job"),
        Signal::InterruptSteps => info!("interrupting the running step"),
        Signal::KillSteps => info!("killing what is left of the step"),
        Signal::KillWorker => warn!("the Worker has not reported the job; killing it, so that the Listener does"),
    }
}

fn narrate_job_end(end: JobEnd, record: &RunRecord) {
    let Some(ended) = &record.last_job else { return };
    let (job, duration) = (JobLabel { job: &ended.identity, in_full: true }, human(end.duration));
    match ended.result().unwrap_or("unknown") {
        "unreported" => error!(
            "{job} ended after {duration} with no sign that GitHub got its result; it may show as running until GitHub gives up on it"
        ),
        "aborted" => warn!("{job} was aborted after {duration}, and reported to GitHub"),
        "abandoned" => warn!("{job} ended after {duration}; GitHub had ended it already, and takes no result for it"),
        "unknown" if ended.two_results_sent => warn!(
            "{job} ended after {duration}; its Worker was killed while it reported a success, so GitHub has either that or the Listener's failure"
        ),
        "unknown" => {
            let exit = ended.worker_exit.map_or("it may have crashed".into(), |code| format!("it exited with {code}"));
            warn!("{job} ended after {duration}, and its Worker logged no result; {exit}")
        }
        result if ended.failed_in_drain() => {
            warn!("{job} ended after {duration}: {result}, during the stop, which may have taken its docker or its pod")
        }
        result => info!("{job} ended after {duration}: {result}"),
    }
    if let Some((loss, cause)) = ended.loss().zip(ended.loss_cause()) {
        warn!("that job was lost (cause: {}). {}", cause.name(), job_texts::describe(loss));
    }
    if let Some(memory) = record.memory.as_ref().filter(|_| ended.memory_kills > 0) {
        warn!("{} during that job; raise the container's memory limit", memory.describe(ended.memory_kills));
    }
}

fn narrate_outcome(outcome: &RegistrationOutcome, runner: &Identity) {
    match outcome {
        RegistrationOutcome::NeverRegistered => debug!("nothing was registered"),
        RegistrationOutcome::Removed => info!("deregistered {runner}"),
        RegistrationOutcome::Spent => info!("{runner} has had its one job, so GitHub removes it"),
        RegistrationOutcome::AlreadyGone => info!("GitHub no longer has {runner}"),
        RegistrationOutcome::LeftToController => {
            info!("{runner} came as a JIT config, so its controller must remove it")
        }
        RegistrationOutcome::LeftToScript => debug!("deregistering {runner} is up to the command"),
        RegistrationOutcome::Kept => info!("{runner} was registered before the start, and stays registered"),
        RegistrationOutcome::LeftBehind { cause } => {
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
            Self::KubeletHook { .. } => write!(out, "prestop --kubelet"),
            Self::LastCall => write!(out, "the kubelet's last call"),
            Self::Notice => write!(out, "a notice"),
            Self::MachineLeaves => write!(out, "a notice that the machine is to go"),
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
            Self::NoResources => write!(out, "could not be started for want of a process, a descriptor or memory"),
            Self::Exception => write!(out, "ended on an error; its own output says which"),
            Self::Vanished => write!(out, "died without logging an exit, as after a crash or a SIGKILL"),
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
            Self::ListenerExited(cause @ (ExitCause::Retryable | ExitCause::Updating | ExitCause::NoResources)) => {
                write!(out, "the Listener {cause} too many times in a row")
            }
            Self::ListenerExited(cause) => write!(out, "the Listener {cause}"),
            Self::Idle => write!(out, "no job came within RUNNER_IDLE_TIMEOUT"),
            Self::MaxAge => write!(out, "the runner has reached RUNNER_MAX_AGE"),
            Self::JobNeverStarted => {
                write!(out, "the ephemeral runner's job message did not become a job within RUNNER_PICKUP_TIMEOUT")
            }
            Self::Lingering => write!(out, "the ephemeral runner went on listening after its job"),
            Self::WorkerHung => write!(out, "a Worker hung after GitHub had ended its job"),
            Self::DockerLost => write!(out, "docker no longer answers; check the dind container's log"),
            Self::NeverOnline => write!(out, "the Listener ended before it came online; its own output says why"),
            Self::CommandExited(status) => write!(out, "the command exited with {status}"),
            Self::PreparationFailed(cause) => write!(out, "{cause}"),
            Self::NoticeWithdrawn => write!(out, "retired by a notice that was later withdrawn"),
            Self::RegistrationFailed { cause, .. } => write!(out, "registration failed: {cause}"),
        }
    }
}

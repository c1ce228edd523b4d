//! The texts that tell a job and its author of a loss or a stop: the annotation, and the content of `runner-stop.json`.

use serde::Serialize;

use super::events::{reason_name, timestamp};
use super::run_record::{Job, RunRecord};
use super::storage_texts::{self, size};
use crate::lifecycle::{
    CLEANUP_WAS_GIVEN_TIME, Cause, DeadlineSource, Eviction, JobPodLoss, Loss, RETRY_MAY_NOT_HELP, Request, Schedule,
};
use crate::os::duration::human;
use crate::supervisor::job_notice::Notice;

/// The format version of `runner-stop.json`. Fields may be added, but never removed or changed.
const STOP_FILE_VERSION: u32 = 1;

#[derive(Serialize)]
struct StopFile {
    version: u32,
    reason: &'static str,
    cause: Cause,
    deadline: Option<String>,
}

/// The annotation for a job that has suffered a loss, or else that a stop ends. It is one line, with no user-supplied
/// text in it. None if there is no loss, and no stop has set the job a deadline.
pub fn annotation(record: &RunRecord, job: &Job) -> Option<Notice> {
    let eviction = record.schedule.and_then(|schedule| schedule.eviction);
    let (cause, story) = match job.found {
        Some((loss, cause)) if cause == loss.cause() => (cause, describe(loss)),
        Some((loss, cause)) if eviction.is_none() => {
            (cause, format!("{} {}", taken_away(record.schedule?), describe(loss)))
        }
        _ => (record.cause()?, stop_story(record)?),
    };
    let title = match cause {
        Cause::OutOfMemory => "Out of memory",
        Cause::OutOfDisk => "Out of disk",
        Cause::NodePressure => "Machine ran short",
        Cause::DockerLost => "Docker went away",
        Cause::RunnerFailed => "Runner failed",
        _ => "Runner taken away",
    };
    let may_be_own_limit = cause == Cause::Stopped && eviction == Some(Eviction::Suspected);
    let remedy = match cause.another_try_can_help() {
        true if job.failed_by_itself => format!(" One of its steps had failed before that. {RETRY_MAY_NOT_HELP}"),
        true if may_be_own_limit => format!(" {RETRY_MAY_NOT_HELP}"),
        true => " It may pass if it is run again.".into(),
        false => String::new(),
    };
    Some(Notice { title, text: format!("{}{story}{remedy}", cause.annotation_prefix()) })
}

/// Tells a job's author what happened, and what to do where another try does not help.
pub fn describe(loss: Loss) -> String {
    match loss {
        Loss::Memory { limit, peak } => describe_memory(limit, peak),
        Loss::Disk(disk) => storage_texts::full(disk),
        Loss::Docker => "The docker daemon of this runner went away while the job was using it.".into(),
        Loss::JobPod(loss) => describe_job_pod(loss),
        Loss::WorkerCrashed => {
            "The runner's own process for this job crashed or was killed before the job was over.".into()
        }
        Loss::ListenerQuit { registration_gone: true } => {
            "This runner was removed from GitHub while it ran the job, so the runner cancelled the job.".into()
        }
        Loss::ListenerQuit { registration_gone: false } => {
            "This runner met an error in its connection to GitHub and shut down, which cancelled the job.".into()
        }
    }
}

fn describe_job_pod(loss: JobPodLoss) -> String {
    let removed = |why| format!("The container in which this job ran was removed{why}.");
    let never_started = |why| format!("The container for this job never started, because {why}.");
    let figure = |limit: Option<u64>| limit.map_or(String::new(), |limit| format!(" Its limit is {}.", size(limit)));
    match loss {
        JobPodLoss::Removed(Cause::Drained) => removed(", as happens when its machine is taken out of service"),
        JobPodLoss::Removed(Cause::Preempted) => removed(" to make room for more important work"),
        JobPodLoss::Removed(Cause::NodePressure) => removed(", because its machine ran short of memory or disk"),
        JobPodLoss::Removed(Cause::NodeLost) => removed(", because its machine went away"),
        JobPodLoss::Removed(_) => removed(" before the job was over"),
        JobPodLoss::Unschedulable => never_started("no machine had room for it"),
        JobPodLoss::RefusedByNode => {
            never_started("the machine that was to run it refused it, as one that is full does")
        }
        JobPodLoss::OverQuota => never_started("the runners' quota of the cluster was used up"),
        JobPodLoss::OutOfMemory { limit, of_service } => format!(
            "The system killed {} because memory ran out.{} Make it use less, or use a runner that gives it more.",
            if of_service { "one of this job's service containers" } else { "this job's container" },
            figure(limit)
        ),
        JobPodLoss::OutOfDisk { limit } => format!(
            "This job's container wrote more files than it may, and was removed.{} Have the job write less or delete \
             files as it goes, or use a runner that gives it more.",
            figure(limit)
        ),
    }
}

fn describe_memory(limit: Option<u64>, peak: Option<u64>) -> String {
    const REMEDY: &str =
        "Make the job use less, for example with fewer parallel processes, or use a runner with more memory.";
    let at_peak = peak.map_or(String::new(), |peak| format!(", and the job used {} at its peak", size(peak)));
    let figures = match limit {
        // The pod's own limit is often hit just short of its container's, since it also counts the pod's sandbox.
        Some(limit) if peak.is_some_and(|peak| peak < limit / 10 * 9) => format!(
            "The runner's limit is {}{at_peak}, so it was the runner's pod or machine as a whole that ran short.",
            size(limit)
        ),
        Some(limit) => format!("The runner's limit is {}{at_peak}.", size(limit)),
        None => format!("The runner has no limit but its machine's{at_peak}."),
    };
    format!("The system killed a process of this job because memory ran out. {figures} {REMEDY}")
}

fn stop_story(record: &RunRecord) -> Option<String> {
    let (schedule, (_, since)) = (record.schedule?, record.stop.as_ref()?);
    if let Some(eviction) = schedule.eviction {
        return Some(storage_texts::evicted(eviction));
    }
    let deadlines = schedule.deadlines?;
    let had = human(deadlines.job.saturating_sub(*since));
    let cleanup = if deadlines.abort > deadlines.job { format!(" {CLEANUP_WAS_GIVEN_TIME}") } else { String::new() };
    let why_so_short = match schedule.source {
        DeadlineSource::SpotWarning => {
            " It had no longer because the runner's source of spot notices did not answer, so its machine may have been \
             about to go; whoever operates the runners can mend that."
        }
        _ => "",
    };
    Some(format!("{} The job had {had} to finish, and was then ended.{why_so_short}{cleanup}", taken_away(schedule)))
}

fn taken_away(schedule: Schedule) -> String {
    let cause = match (schedule.request, schedule.cause) {
        (Request::Abort, _) => "it was told to abort (SIGQUIT or a second SIGINT)",
        (Request::MachineEnds { .. } | Request::MachineLeaves, _) | (_, Cause::Reclaimed) => {
            "a notice said that its machine is going away"
        }
        (_, Cause::Drained) => "its pod was evicted, as when its node is drained",
        (_, Cause::Preempted) => "its pod was preempted by one of higher priority",
        (_, Cause::Deleted | Cause::NodeLost) => "its pod was deleted",
        (Request::Notice, _) => "a notice asked it to stop",
        (Request::KubeletHook { .. } | Request::LastCall, _) => {
            "Kubernetes stopped its pod (prestop), as it does for a deletion, an eviction or a failed probe"
        }
        (Request::PreStop, _) => "its container was told to stop (prestop)",
        (Request::Terminate, _) => "its container was told to stop (SIGTERM)",
        (Request::Interrupt, _) => "its container was told to stop (SIGINT)",
    };
    format!("The runner was taken away: {cause}.")
}

/// The content of `runner-stop.json`. None unless a stop was requested: a runner that only retires lets its job take
/// all the time it needs.
pub fn stop_file(record: &RunRecord) -> Option<String> {
    let (schedule, (reason, _)) = (record.schedule?, record.stop.as_ref()?);
    let deadline = schedule.deadlines.map(|deadlines| timestamp(record.started + deadlines.job));
    let content = StopFile { version: STOP_FILE_VERSION, reason: reason_name(reason), cause: schedule.cause, deadline };
    Some(format!("{}\n", serde_json::json!(content)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::{DiskPlace, FullDisk, LimitScope, tells_why_a_step_failed};

    #[track_caller]
    fn assert_read_back(cause: Cause, story: &str) {
        assert_eq!(Cause::of_annotation(&format!("{}{story}", cause.annotation_prefix())), Some(cause), "{story}");
    }

    #[test]
    fn the_cause_can_be_read_back_from_each_annotation() {
        let disk =
            |is_the_nodes| Loss::Disk(FullDisk { place: DiskPlace::Work, size: 1, of_inodes: false, is_the_nodes });
        let job_pods = [JobPodLoss::Unschedulable, JobPodLoss::RefusedByNode, JobPodLoss::OverQuota].into_iter();
        let job_pods = job_pods.chain(Cause::ALL.map(JobPodLoss::Removed)).map(Loss::JobPod);
        let failing_a_step = Vec::from_iter(job_pods.chain([Loss::Docker, disk(true)]));
        let quits = [true, false].map(|registration_gone| Loss::ListenerQuit { registration_gone });
        let others = [Loss::Memory { limit: None, peak: None }, disk(false), Loss::WorkerCrashed];
        for loss in failing_a_step.iter().chain(&quits).chain(&others) {
            assert_read_back(loss.cause(), &describe(*loss));
            if loss.cause().another_try_can_help() {
                assert_eq!(tells_why_a_step_failed(&describe(*loss)), failing_a_step.contains(loss), "{loss:?}");
            }
        }
        for cause in [Cause::Drained, Cause::Preempted, Cause::Deleted, Cause::Reclaimed, Cause::Stopped] {
            let source = DeadlineSource::Deletion;
            let stop =
                taken_away(Schedule { deadlines: None, source, request: Request::Terminate, cause, eviction: None });
            assert_read_back(cause, &stop);
            assert_read_back(cause, &format!("{stop} {}", describe(Loss::Docker)));
            assert!(!tells_why_a_step_failed(&stop));
        }
        assert_read_back(Cause::NodePressure, &storage_texts::evicted(Eviction::NodePressure(None)));
        assert_read_back(Cause::OutOfDisk, &storage_texts::evicted(Eviction::StorageLimit(LimitScope::Pod, None)));
        assert_read_back(Cause::Stopped, &storage_texts::evicted(Eviction::Suspected));
    }
}

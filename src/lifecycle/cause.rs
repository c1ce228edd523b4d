//! Why the infrastructure ended a job, or began to. The annotation, the closing record, the status, events and metrics
//! all use this one list. Names may be added, but never removed or changed.

use serde::{Deserialize, Serialize};

/// The start of the annotation on a lost job that another try can help. `rerun` and other tools recognise such a job by
/// this prefix, so the prefix must never change.
const ANNOTATION_PREFIX: &str = "runner-supervisor: ";
/// The end of such an annotation where the job may be to blame after all. `rerun` leaves that job.
pub const RETRY_MAY_NOT_HELP: &str = "Running it again may not help.";
/// The sentence in a stop's annotation which says that the job's step was made to fail, and later steps may have run.
pub const CLEANUP_WAS_GIVEN_TIME: &str = "Its cleanup steps were given more time.";

/// Whether an annotation tells of a loss that fails a step, which then looks as if it had failed by itself. If an
/// earlier step has failed by itself, the supervisor writes no such annotation, or ends it with `RETRY_MAY_NOT_HELP`.
pub fn tells_why_a_step_failed(annotation: &str) -> bool {
    ["docker daemon", "The container ", "When the job failed, the disk", CLEANUP_WAS_GIVEN_TIME]
        .iter()
        .any(|words| annotation.contains(words))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The pod was evicted through the API, or for a taint of its node.
    Drained,
    /// The scheduler made room for a pod of higher priority.
    Preempted,
    Deleted,
    /// A notice said that the machine is going away.
    Reclaimed,
    /// A hook or a signal asked for the stop, and nothing more is known.
    Stopped,
    NodePressure,
    NodeLost,
    /// The docker daemon went while the job needed it.
    DockerLost,
    /// The Worker or the Listener died, the registration went, or the job's own pod did.
    RunnerFailed,
    OutOfMemory,
    /// The job passed a storage limit of its own pod.
    OutOfDisk,
}

impl Cause {
    pub const ALL: [Self; 11] = [
        Self::Drained,
        Self::Preempted,
        Self::Deleted,
        Self::Reclaimed,
        Self::Stopped,
        Self::NodePressure,
        Self::NodeLost,
        Self::DockerLost,
        Self::RunnerFailed,
        Self::OutOfMemory,
        Self::OutOfDisk,
    ];

    /// The cause of a pod's deletion, given the reason of its `DisruptionTarget` condition, if that is true. Whoever
    /// evicts a pod sets the condition before deleting it.
    pub fn of_deletion(disruption: Option<&str>) -> Self {
        match disruption {
            Some("EvictionByEvictionAPI" | "DeletionByTaintManager" | "DeletionByDeviceTaintManager") => Self::Drained,
            Some("PreemptionByScheduler") => Self::Preempted,
            Some("DeletionByPodGC") => Self::NodeLost,
            // The kubelet had begun a stop of its own, and the deletion only clears the pod away.
            Some("TerminationByKubelet") => Self::Stopped,
            _ => Self::Deleted,
        }
    }

    /// This cause, unless it is one that only says that nothing more was known, and `later` says more.
    pub fn or_if_vague(self, later: Self) -> Self {
        match (self, later) {
            (_, Self::Stopped) => self,
            (Self::Stopped | Self::Deleted, _) => later,
            _ => self,
        }
    }

    pub fn annotation_prefix(self) -> &'static str {
        match self {
            Self::OutOfMemory => "Out of memory: ",
            Self::OutOfDisk => "Out of disk: ",
            _ => ANNOTATION_PREFIX,
        }
    }

    /// The cause that a line of an annotation gives, or None if the line is not the supervisor's. Runners of other
    /// versions write these lines too, so one whose words are not known counts as `Stopped`.
    pub fn of_annotation(line: &str) -> Option<Self> {
        const WORDS: [(&str, Cause); 10] = [
            ("its machine is going away", Cause::Reclaimed),
            ("its pod was evicted", Cause::Drained),
            ("its pod was preempted", Cause::Preempted),
            ("its pod was deleted", Cause::Deleted),
            ("shares with others", Cause::NodePressure),
            ("The runner was taken away", Cause::Stopped),
            ("docker daemon", Cause::DockerLost),
            ("The container ", Cause::RunnerFailed),
            ("The runner's own process", Cause::RunnerFailed),
            ("This runner ", Cause::RunnerFailed),
        ];
        let own_limit =
            [Self::OutOfMemory, Self::OutOfDisk].into_iter().find(|cause| line.starts_with(cause.annotation_prefix()));
        own_limit.or_else(|| {
            let story = line.strip_prefix(ANNOTATION_PREFIX)?;
            Some(WORDS.into_iter().find(|(words, _)| story.contains(words)).map_or(Self::Stopped, |(_, cause)| cause))
        })
    }

    /// A job that has outgrown its own pod would do so again.
    pub fn another_try_can_help(self) -> bool {
        !matches!(self, Self::OutOfMemory | Self::OutOfDisk)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Drained => "drained",
            Self::Preempted => "preempted",
            Self::Deleted => "deleted",
            Self::Reclaimed => "reclaimed",
            Self::Stopped => "stopped",
            Self::NodePressure => "node_pressure",
            Self::NodeLost => "node_lost",
            Self::DockerLost => "docker_lost",
            Self::RunnerFailed => "runner_failed",
            Self::OutOfMemory => "out_of_memory",
            Self::OutOfDisk => "out_of_disk",
        }
    }
}

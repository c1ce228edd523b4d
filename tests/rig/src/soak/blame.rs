//! Checks what a job's author is told against what the rig did to the job.

use super::jobs::FIRST;
use super::life::Life;
use super::plan::{Belief, Extra, Habit, Mishap, Plan, Work};
use crate::JobRecord;
use crate::Outcome::*;

/// What an annotation of the supervisor's blames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    Stop,
    Memory,
    Disk,
    Docker,
    Crash,
    Removal,
}

/// The prefix of each kind of annotation, and words that say what happened.
const KINDS: [(&str, &str, Blame); 6] = [
    ("Out of memory: ", "limit", Blame::Memory),
    ("Out of disk: ", "", Blame::Disk),
    ("runner-supervisor: ", "taken away", Blame::Stop),
    ("runner-supervisor: ", "docker", Blame::Docker),
    ("runner-supervisor: ", "crashed", Blame::Crash),
    ("runner-supervisor: ", "removed from GitHub", Blame::Removal),
];

impl Blame {
    /// Reads an annotation as the job's author would. One for which another try cannot help must not promise that.
    fn of(annotation: &str) -> Option<Self> {
        let (.., blame) = KINDS
            .into_iter()
            .find(|(prefix, words, _)| annotation.starts_with(prefix) && annotation.contains(words))?;
        (!matches!(blame, Self::Memory | Self::Disk) || !promises_another_try(annotation)).then_some(blame)
    }

    /// The causes that the closing record may give beside such an annotation.
    fn causes(self, plan: &Plan) -> &'static [&'static str] {
        match self {
            // The kubelet's hook or signal can come before the word of a cloud or of the API, and can be all there is
            // time for.
            Self::Stop if plan.stop.notice.is_some() => &["reclaimed", "stopped"],
            Self::Stop if plan.stop.belief == Belief::AsksApi => &["deleted", "stopped"],
            Self::Stop => &["stopped"],
            Self::Memory => &["out_of_memory"],
            Self::Disk => &["out_of_disk"],
            Self::Docker => &["docker_lost"],
            Self::Crash | Self::Removal => &["runner_failed"],
        }
    }
}

/// The supervisor's annotations of the job. In the Listener's report for a Worker that crashed, the supervisor's line
/// follows what that Worker printed.
pub fn annotations(job: &JobRecord) -> Vec<&str> {
    let errors = job.annotations.iter().filter(|annotation| annotation.is_error);
    let lines = errors.flat_map(|error| error.message.lines());
    lines.filter(|line| KINDS.iter().any(|(prefix, ..)| line.starts_with(prefix))).collect()
}

pub fn promises_another_try(annotation: &str) -> bool {
    annotation.contains("run again") || annotation.contains("run it again")
}

impl Plan {
    /// What the first job is to be told of its mishap. A near miss is the job's own affair, and so is a step that may
    /// fail.
    pub fn blame_for_the_mishap(&self) -> Option<Blame> {
        use Mishap::*;
        let of_the_step = match self.mishap()? {
            WorkerIsKilledForMemory => return Some(Blame::Memory),
            WorkerCrashes => return Some(Blame::Crash),
            RegistrationIsDeleted => return Some(Blame::Removal),
            OneProcessOutgrows | ManyProcessesOutgrow => Blame::Memory,
            // A stop takes a pod's docker away, so in a drain it is named instead.
            DockerDiesBeforeItsUse | DockerDiesUnderABuild if self.has(Extra::StrikesInADrain) => Blame::Stop,
            DockerDiesBeforeItsUse | DockerDiesUnderABuild => Blame::Docker,
            OwnDiskFills => Blame::Disk,
            FailsByItself
            | Exits137
            | PassesAfterAKill
            | FailsLongAfterAKill
            | PassesWithoutDocker
            | FailsWithoutDocker
            | StopsDockerAndFails
            | FailsAfterFreeingItsDisk => return None,
        };
        (!self.job_does(Habit::ContinuesOnError)).then_some(of_the_step)
    }

    /// Whether the first job passes in spite of its mishap.
    pub fn survives_the_mishap(&self) -> bool {
        let is_forgiven = self.job_does(Habit::ContinuesOnError) && self.blame_for_the_mishap().is_none();
        is_forgiven || matches!(self.mishap(), Some(Mishap::PassesAfterAKill | Mishap::PassesWithoutDocker))
    }

    /// The right annotations for a job, of which it must have one. `None` stands for no annotation.
    fn right_blames(&self, job: &JobRecord) -> Vec<Option<Blame>> {
        let stop = Some(if self.has(Extra::OverItsStorageLimit) { Blame::Disk } else { Blame::Stop });
        match self.work {
            _ if !matches!(job.outcome, Failed | Cancelled) => vec![None],
            Work::Meets(_) => vec![self.blame_for_the_mishap().filter(|_| job.name == FIRST)],
            // Nothing can tell the job's own signal from a stop's, or from a crash.
            Work::SignalsEverything => vec![None, stop, Some(Blame::Crash)],
            _ if self.may_crash_the_runner() => vec![stop, Some(Blame::Crash), Some(Blame::Disk)],
            _ => vec![stop],
        }
    }
}

pub fn is_wrongly_annotated(plan: &Plan, job: &JobRecord) -> bool {
    let right = plan.right_blames(job);
    match annotations(job)[..] {
        [] => !right.contains(&None),
        [annotation] => Blame::of(annotation).is_none_or(|blame| !right.contains(&Some(blame))),
        _ => true,
    }
}

/// Whether the closing record's line of JSON, if there is one, says of this job what its annotation says.
pub fn record_agrees(plan: &Plan, life: &Life, job: &JobRecord) -> bool {
    let line = life.closing_record.iter().flat_map(|record| record.lines()).last().unwrap_or_default();
    let Ok(record) = serde_json::from_str::<serde_json::Value>(line) else { return true };
    let (outcome, cause) = (&record["job"]["outcome"], &record["job"]["cause"]);
    match annotations(job).first().and_then(|annotation| Blame::of(annotation)) {
        // A record that is unsure of the report is judged by what it claims about that.
        _ if outcome == "unreported" || outcome == "unknown" => true,
        Some(blame) => outcome == "lost" && blame.causes(plan).iter().any(|right| cause == right),
        None => outcome != "lost" || is_wrongly_annotated(plan, job) || plan.work == Work::SignalsEverything,
    }
}

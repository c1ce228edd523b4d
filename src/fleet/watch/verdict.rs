//! Decides what became of a job, from what the cluster showed of one run of the runner's container.

use std::time::Duration;

use crate::lifecycle::{Cause, ClosedJob, ClosingRecord, Outcome};

const KILLED: i32 = 128 + libc::SIGKILL;
pub const TERMINATED: i32 = 128 + libc::SIGTERM;

/// A stock runner that gets SIGTERM cancels its job and has exited within this time.
const CANCELLATION: Duration = Duration::from_secs(10);

/// How a run ended.
#[derive(Clone, Debug)]
pub enum End {
    Exited(Exit),
    /// The pod ended or was removed, and its status never showed the container's exit.
    Unseen,
    /// The run ended while no watch was open.
    Missed,
}

#[derive(Clone, Debug)]
pub struct Exit {
    pub code: i32,
    /// The kernel killed a process of the container for lack of memory. With exit code 0 it was not the first one.
    pub out_of_memory: bool,
    /// The container runtime found the container dead when it came back, as after a reboot.
    pub found_dead: bool,
    pub record: Option<ClosingRecord>,
}

/// A deletion of the pod that came while the runner ran.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub cause: Cause,
    /// The pod's first deletion had no grace period, so the kubelet killed the runner within seconds.
    pub is_forced: bool,
    /// How long the runner went on, if its exit was seen.
    pub lasted: Option<Duration>,
    /// Whether the runner used all of the grace period.
    pub ran_out: bool,
    /// A gap hides when the deletion came, or whether it was ARC's own after the job.
    pub is_doubtful: bool,
}

/// Whether the cluster shows that the run had a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Assignment {
    Job { repository: Option<String>, run_id: Option<u64> },
    NoJob,
    Unknown,
}

pub struct Facts<'a> {
    pub end: &'a End,
    pub assignment: Assignment,
    /// Whether the pod's spec shows the supervisor.
    pub is_protected: bool,
    pub has_hook: bool,
    pub stop: Option<Stop>,
    /// ARC removed the runner from GitHub before it deleted the pod, and GitHub allows that only after the job.
    pub was_released: bool,
    /// Why the kubelet stopped the pod of its own accord, or that its node was lost.
    pub node_cause: Option<Cause>,
}

impl Facts<'_> {
    /// The record, if the supervisor can have written it. One that was killed wrote nothing, whatever a job has left in
    /// the file. An image can start the supervisor unseen, so a record that agrees with a clean exit counts anywhere.
    pub fn record(&self) -> Option<&ClosingRecord> {
        let End::Exited(exit) = self.end else { return None };
        exit.record.as_ref().filter(|_| exit.code == 0 || self.is_protected && exit.code != KILLED && !exit.found_dead)
    }

    /// Returns None if the runner had no job.
    pub fn verdict(&self) -> Option<ClosedJob> {
        let (repository, run_id) = match self.assignment.clone() {
            Assignment::Job { repository, run_id } => (repository, run_id),
            Assignment::NoJob | Assignment::Unknown => (None, None),
        };
        let (outcome, cause) = match (self.record().map(|record| &record.job), &self.assignment) {
            (Some(Some(job)), _) => {
                let (repository, run_id) = (repository.or(job.repository.clone()), run_id.or(job.run_id));
                return Some(ClosedJob { cause: self.refine(job), repository, run_id, ..job.clone() });
            }
            // GitHub gave the runner a job that it never began.
            (Some(None), Assignment::Job { .. }) => (Outcome::Unknown, self.cause()),
            (Some(None), _) | (None, Assignment::NoJob) => return None,
            (None, Assignment::Job { .. }) => self.infer(),
            (None, Assignment::Unknown) if self.was_released || self.failed_to_start() => return None,
            (None, Assignment::Unknown) => (Outcome::Unknown, self.infer().1),
        };
        Some(ClosedJob { outcome, cause, drain_seconds: None, repository, run_id, run_attempt: None })
    }

    /// The cause that the kernel, the kubelet or the API gives.
    fn cause(&self) -> Option<Cause> {
        match self.end {
            End::Exited(Exit { out_of_memory: true, code: KILLED, .. }) => Some(Cause::OutOfMemory),
            End::Exited(Exit { found_dead: true, .. }) => Some(Cause::NodeLost),
            _ => self.stop_cause().or(self.memory_kill()),
        }
    }

    fn stop_cause(&self) -> Option<Cause> {
        self.node_cause.or(self.stop.map(|stop| stop.cause))
    }

    fn memory_kill(&self) -> Option<Cause> {
        matches!(self.end, End::Exited(Exit { out_of_memory: true, .. })).then_some(Cause::OutOfMemory)
    }

    /// Completes a record's cause. A pod sees only a hook or a signal, unless its relay or a cloud has told it more. Any
    /// cause that the record does name is the one that the job's author was told, and stands.
    fn refine(&self, job: &ClosedJob) -> Option<Cause> {
        match (job.outcome, job.cause) {
            // `OOMKilled` shows after any kill in the container's life, but the supervisor knows whether one failed the job.
            (Outcome::Finished, None) => None,
            (_, None) => self.cause(),
            // Such a record says only that the Worker and the Listener have both gone.
            (Outcome::Unreported, Some(Cause::RunnerFailed)) => self.memory_kill().or(self.node_cause).or(job.cause),
            (_, Some(cause)) => Some(self.stop_cause().map_or(cause, |seen| cause.or_if_vague(seen))),
        }
    }

    /// Judges a job whose runner left no record.
    fn infer(&self) -> (Outcome, Option<Cause>) {
        let cause = self.cause();
        let End::Exited(exit) = self.end else {
            let outcome = match self.end {
                _ if self.was_released => return (Outcome::Unknown, None),
                _ if self.node_cause == Some(Cause::NodeLost) => Outcome::Unreported,
                _ if self.node_cause.is_some() => Outcome::Lost,
                End::Unseen if self.stop.is_some_and(|stop| stop.is_forced && !stop.is_doubtful) => Outcome::Lost,
                _ => Outcome::Unknown,
            };
            return (outcome, cause);
        };
        let is_stopped = self.stop.is_some() || self.node_cause.is_some();
        match exit.code {
            _ if self.was_released => (Outcome::Finished, None),
            KILLED => (Outcome::Unreported, cause.or(Some(Cause::RunnerFailed))),
            _ if exit.found_dead => (Outcome::Unreported, cause),
            // run.sh exits with 0 even if the kernel's victim was the Listener.
            0 if !is_stopped => (if exit.out_of_memory { Outcome::Unknown } else { Outcome::Finished }, cause),
            0 | TERMINATED if self.node_cause.is_some() => (Outcome::Lost, cause),
            // The supervisor exits with 143 only if the job did not finish, and with 0 in either case.
            TERMINATED if self.is_protected || !is_stopped => (Outcome::Lost, cause.or(Some(Cause::Stopped))),
            0 if self.is_protected => (Outcome::Unknown, cause),
            0 | TERMINATED => self.infer_from_timing(exit.code),
            _ => (Outcome::Unknown, cause.or(Some(Cause::RunnerFailed))),
        }
    }

    /// Judges an unprotected runner that exited during a deletion. It gets SIGTERM at once, unless a preStop hook holds
    /// that back, and the launcher may then exit with 143, exit with 0, or ignore the signal.
    fn infer_from_timing(&self, code: i32) -> (Outcome, Option<Cause>) {
        let ran_out = self.stop.is_some_and(|stop| stop.ran_out);
        let ended_at_once = self.stop.and_then(|stop| stop.lasted).is_none_or(|lasted| lasted <= CANCELLATION);
        match (self.has_hook, code) {
            _ if self.stop.is_some_and(|stop| stop.is_doubtful) => (Outcome::Unknown, self.cause()),
            (true, _) if ran_out => (Outcome::Lost, self.cause()),
            (true, 0) => (Outcome::Finished, None),
            (false, TERMINATED) => (Outcome::Lost, self.cause()),
            (false, _) if ended_at_once => (Outcome::Lost, self.cause()),
            _ => (Outcome::Unknown, self.cause()),
        }
    }

    fn failed_to_start(&self) -> bool {
        matches!(self.end, End::Exited(exit) if ![0, KILLED, TERMINATED].contains(&exit.code)) && self.cause().is_none()
    }
}

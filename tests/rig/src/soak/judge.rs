//! The promises, and whether a life kept them.

use super::container::RUNNERS;
use super::jobs::{CLEANUP_STEP, EARLIER, FIRST, SECOND};
use super::life::Life;
use super::plan::{Credential, Entry, Extra, GitHubFault, Habit, Limit, Moment, Plan, Script, Work};
use crate::Outcome::{self, *};
use crate::{Event, JobRecord, RunnerRecord};

/// A shell gives this status to a child that SIGSTOP has stopped.
const STOPPED: &str = "147";
/// With GitHub this far away, a Listener's next poll cannot overtake the supervisor.
const TIME_TO_HOLD_A_POLL: std::time::Duration = std::time::Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    JobStranded,
    JobWithTimeFailed,
    FalseGreen,
    SecondJobTaken,
    CleanupSkipped,
    WrongAnnotation,
    WrongRerun,
    RunnerLeftRegistered,
    RegistrationFilesLeft,
    EndedBeforeItsStop,
    ProbeFailed,
    Hang,
    WrongExit,
    SidecarLeftEarly,
    SidecarStayed,
    RecordDisagrees,
    LeftStopped,
    WorseThanRunSh,
}

pub struct Judge<'a> {
    pub plan: &'a Plan,
    pub life: &'a Life,
    /// The same plan, with no supervisor.
    pub under_run_sh: Option<&'a Life>,
    /// The first release wrote none.
    pub expects_annotations: bool,
}

impl Judge<'_> {
    pub fn breaches(&self) -> Vec<Breach> {
        use Breach::*;
        let (plan, life) = (self.plan, self.life);
        let any_job = |outcomes: &[Outcome]| self.jobs().any(|job| outcomes.contains(&job.outcome));
        let can_report = plan.fault != Some(GitHubFault::ReportsRefused) && !plan.may_crash_the_runner();
        let sidecars_end = life.sidecar.as_ref().map(|exit| exit.exited_at);
        let checks = [
            (JobStranded, can_report && any_job(&[Stranded])),
            (JobWithTimeFailed, can_report && plan.work == Work::Short && any_job(&[Failed, Cancelled])),
            (
                FalseGreen,
                plan.work.never_ends() && self.jobs().any(|job| job.name != EARLIER && job.outcome == Succeeded),
            ),
            (SecondJobTaken, self.took_a_second_job()),
            (CleanupSkipped, can_report && self.skipped_the_cleanup()),
            (WrongAnnotation, self.expects_annotations && self.jobs().any(|job| self.is_wrongly_annotated(job))),
            (WrongRerun, self.reran_wrongly()),
            (RunnerLeftRegistered, self.runners().any(is_left) && self.can_deregister()),
            (RegistrationFilesLeft, plan.script().is_none() && !life.registration_files.is_empty()),
            (EndedBeforeItsStop, !life.reached_its_moment && !plan.may_crash_the_runner()),
            (ProbeFailed, life.probe_failed && !plan.may_crash_the_runner()),
            (Hang, life.runner.is_none()),
            (WrongExit, self.exited_wrongly()),
            (SidecarLeftEarly, sidecars_end.is_some() && self.jobs().any(|job| job.reported_at > sidecars_end)),
            (SidecarStayed, life.runner.is_some() && life.sidecar.as_ref().is_none_or(|exit| exit.code != 0)),
            (RecordDisagrees, life.runner.as_ref().is_some_and(|exit| exit.code != 137) && !self.record_agrees()),
            (LeftStopped, !life.left_stopped.is_empty() || life.script_statuses.lines().any(|line| line == STOPPED)),
            (WorseThanRunSh, self.is_worse_than_run_sh()),
        ];
        checks.into_iter().filter_map(|(breach, found)| found.then_some(breach)).collect()
    }

    /// A nested runner and its job are not the supervisor's.
    fn jobs(&self) -> impl Iterator<Item = &JobRecord> {
        self.life.github.jobs.iter().filter(|job| [EARLIER, FIRST, SECOND].contains(&job.name.as_str()))
    }

    fn runners(&self) -> impl Iterator<Item = &RunnerRecord> {
        self.life.github.runners.iter().filter(|runner| RUNNERS.contains(&runner.name.as_str()))
    }

    fn job(&self, name: &str) -> Option<&JobRecord> {
        self.jobs().find(|job| job.name == name)
    }

    /// An old runner has it whatever the plan says, unless it has a JIT config.
    fn has_the_flow_of_ghes(&self) -> bool {
        !self.life.github.calls_to("POST", "/pools/1/sessions").is_empty()
    }

    /// Until then wrap mode is a plain init, and what the command does with a signal is its own affair.
    fn supervised_a_runner(&self) -> bool {
        let is_session = |event: &Event| matches!(event, Event::SessionCreated { .. });
        self.plan.script().is_none() || self.life.github.time_of(is_session).is_some_and(|at| at < self.life.stopped_at)
    }

    fn can_deregister(&self) -> bool {
        let by_the_supervisor = self.plan.supervisor_deregisters();
        // The runner's own `remove` is a process, which needs threads, descriptors and a log of its own.
        let remove_can_run = !self.plan.may_crash_the_runner();
        let has_the_means = match self.plan.entry {
            Entry::Managed(Credential::Jit) | Entry::Wrapped(Script::OnlyRunSh, _) => false,
            Entry::Managed(Credential::Token) => remove_can_run && !matches!(self.plan.limit, Some(Limit::NoMore(_))),
            _ if by_the_supervisor => true,
            // An ephemeral Listener deletes the files that a script's `remove` needs, whether or not its report arrived.
            _ => remove_can_run && self.supervised_a_runner() && !(self.plan.ephemeral && self.has_unreported()),
        };
        // GitHub refuses to remove a runner that it takes for busy.
        let stays_busy = self.has_unreported() && self.plan.fault != Some(GitHubFault::ReportsRefused);
        // GHES also does so for a while after it has sent a job to a Listener that was already leaving.
        let is_still_assigned = |job: &JobRecord| job.outcome == Queued && job.runner_id.is_some();
        let script_is_refused = !by_the_supervisor && self.has_the_flow_of_ghes() && self.jobs().any(is_still_assigned);
        has_the_means && !stays_busy && !script_is_refused && !self.plan.stop.is_tight()
    }

    fn has_unreported(&self) -> bool {
        self.jobs().any(|job| job.outcome == Stranded)
    }

    fn took_a_second_job(&self) -> bool {
        let plan = self.plan;
        let stop_came_first = plan.moment == Moment::MidJob && plan.distance >= TIME_TO_HOLD_A_POLL;
        let behind_the_first = plan.script() != Some(Script::TwoRunners);
        stop_came_first && behind_the_first && self.job(SECOND).is_some_and(|job| job.outcome != Queued)
    }

    fn skipped_the_cleanup(&self) -> bool {
        let plan = self.plan;
        let has_time = plan.has(Extra::Cleanup) && plan.stop.timeout.is_some() && plan.moment == Moment::MidJob;
        // A job that empties its log at once may do so before it has been read, and its step is then unknown.
        let step_can_be_ended = !plan.job_does(Habit::ContinuesOnError) && !plan.job_does(Habit::TruncatesLogs);
        // The runner writes each step's script to that disk.
        let next_can_start = !plan.job_does(Habit::FillsWorkDisk);
        has_time
            && step_can_be_ended
            && next_can_start
            && self.job(FIRST).is_some_and(|job| job.step(CLEANUP_STEP) != Some("succeeded"))
    }

    /// The stop found the job in a step, where the annotation can always reach it, and ended it there.
    fn was_ended_in_a_step(&self, job: &JobRecord) -> bool {
        let in_a_step = job.name == FIRST && self.plan.moment == Moment::MidJob && self.plan.work.never_ends();
        in_a_step && matches!(job.outcome, Failed | Cancelled) && !self.plan.may_crash_the_runner()
    }

    fn is_wrongly_annotated(&self, job: &JobRecord) -> bool {
        match job.stop_annotations().len() {
            0 => self.was_ended_in_a_step(job),
            1 => job.outcome == Succeeded,
            // GHES may or may not have had the Worker's when a fast report brings the Listener's.
            2 => job.outcome == Succeeded || !self.has_the_flow_of_ghes() || !self.plan.stop.is_tight(),
            _ => true,
        }
    }

    fn reran_wrongly(&self) -> bool {
        let Some(restarted) = &self.life.restarted_runs else { return false };
        self.jobs().any(|job| match restarted.contains(&job.run_id) {
            true => matches!(job.outcome, Succeeded | Queued),
            false => job.outcome == Stranded || self.was_ended_in_a_step(job),
        })
    }

    fn exited_wrongly(&self) -> bool {
        let Some(exit) = self.life.runner.as_ref().filter(|_| self.supervised_a_runner()) else { return false };
        let status_is_ours = self.plan.script().is_none() || matches!(self.plan.moment, Moment::Idle | Moment::MidJob);
        exit.code == 137 || (exit.code != 0 && status_is_ours && !self.plan.may_crash_the_runner())
    }

    fn record_agrees(&self) -> bool {
        let Some(record) = &self.life.closing_record else { return !self.supervised_a_runner() };
        // Where the end cuts a call short, nobody can know whether it arrived, and the record must not claim so.
        let may_understate = self.plan.stop.is_tight() || self.plan.may_crash_the_runner();
        let says = |words| record.contains(words);
        let (left, deleted) = (self.runners().any(is_left), self.runners().all(|runner| runner.deleted));
        let of_the_runner = [
            (" was deregistered", deleted),
            (" is removed by GitHub", !left),
            ("nothing was registered", !left || self.plan.script().is_some()),
            (" could not be deregistered", left || may_understate),
        ];
        let taken = || self.jobs().filter(|job| job.outcome != Queued);
        let named = taken().find(|job| record.contains(&format!("job {:?}", job.name)));
        let outcome = named.or(taken().last()).map_or(Queued, |job| job.outcome);
        let of_the_job = [
            ("it had no job", outcome == Queued),
            (" finished: succeeded", outcome == Succeeded),
            (" finished: failed", outcome == Failed),
            (" finished: canceled", outcome == Cancelled),
            (" finished: unknown", outcome.is_reported()),
            (" was aborted", matches!(outcome, Failed | Cancelled)),
            (" was cut off unreported", outcome == Stranded || may_understate),
        ];
        of_the_job.iter().any(|(words, _)| says(words))
            && of_the_runner.iter().chain(&of_the_job).all(|(words, is_so)| *is_so || !says(words))
    }

    /// A job that one of the two never took says nothing about the other.
    fn is_worse_than_run_sh(&self) -> bool {
        let loss = |life: &Life| match life.github.jobs.iter().find(|job| job.name == FIRST)?.outcome {
            Queued => None,
            // `run.sh` can turn a step that exits 0 on SIGINT green.
            Succeeded if self.plan.work.never_ends() => Some(3),
            Succeeded if self.plan.work == Work::Short => Some(0),
            // A job that ends at its deadline may go either way, and `run.sh` turns it green by killing a step that may fail.
            Succeeded | Failed | Cancelled => Some(1),
            Stranded => Some(2),
        };
        self.under_run_sh.and_then(loss).is_some_and(|theirs| loss(self.life) > Some(theirs))
    }
}

fn is_left(runner: &RunnerRecord) -> bool {
    !runner.deleted && !runner.is_spent()
}

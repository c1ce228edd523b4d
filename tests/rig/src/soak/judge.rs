//! Judges whether a life kept the supervisor's promises.

use std::time::Duration;

use super::excuse::Excuse::{self, *};
use super::jobs::{FIRST, SECOND};
use super::life::Life;
use super::plan::{Extra, GitHubFault, Habit, Mishap, Moment, Plan, Script, Work};
use super::{blame, record, removal};
use crate::JobRecord;
use crate::Outcome::*;

/// A shell gives this status to a child that SIGSTOP has stopped.
const STOPPED: &str = "147";
/// A step may still be running for this long after it has written its last file.
const STEPS_EXIT: Duration = Duration::from_millis(30);
/// On a busy machine a Worker may take this long to notice that a step has ended.
const WORKERS_LAG: Duration = Duration::from_millis(150);
/// The time that the supervisor may reserve for a fast report, not counting the calls to GitHub.
const FAST_REPORT: Duration = Duration::from_secs(1);
const CALLS_OF_A_FAST_REPORT: u32 = 3;

/// A promise that a life broke. `docs/soak.md` lists the promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    JobStranded,
    JobWithTimeFailed,
    FalseGreen,
    SecretShown,
    CredentialShown,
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
}

pub struct Judge<'a> {
    pub plan: &'a Plan,
    pub life: &'a Life,
}

impl Judge<'_> {
    /// Returns each promise that was broken, with the excuse that may apply to it.
    pub fn findings(&self) -> Vec<(Breach, Option<Excuse>)> {
        use Breach::*;
        let (plan, life) = (self.plan, self.life);
        let crash = plan.may_crash_the_runner().then_some(JobCrashedTheRunner);
        let signalled = (plan.work == Work::SignalsEverything).then_some(JobCrashedTheRunner);
        let refused = self.ends_on_a_refused_report().then_some(GitHubRefusedTheReport);
        let killed_writer = plan.job_does(Habit::PrintsSecrets).then_some(WriterWasKilled);
        // After a SIGKILL with no warning, no process is left to report the job or to clean up.
        let had_warning = !self.was_killed_unwarned();
        let has_exited = life.runner.is_some();
        let keeps_docker = !plan.loses_its_docker();
        let sidecars_end = life.sidecar.as_ref().map(|exit| exit.exited_at).filter(|_| keeps_docker);
        let sidecar_left = life.sidecar.as_ref().is_some_and(|exit| exit.code == 0 || !had_warning || !keeps_docker);
        let checks = [
            (JobStranded, life.has_unreported() && had_warning, refused.or(crash).or(signalled)),
            (JobWithTimeFailed, self.failed_in_its_time(), crash.or(self.excuse_for_a_close_end())),
            (
                FalseGreen,
                life.is_falsely_green(plan) || (plan.work.never_ends() && life.outcome(SECOND) == Succeeded),
                None,
            ),
            (SecretShown, life.letters_of_secrets_shown() > 0, killed_writer),
            (CredentialShown, life.shows_a_credential(), None),
            (SecondJobTaken, self.took_a_second_job(), None),
            (CleanupSkipped, self.skipped_the_cleanup(), refused.or(crash).or(self.excuse_for_no_cleanup())),
            (
                WrongAnnotation,
                life.jobs().any(|job| blame::is_wrongly_annotated(plan, job)),
                self.excuse_for_annotations(),
            ),
            (WrongRerun, self.reran_wrongly(), None),
            (RunnerLeftRegistered, life.left_a_runner() && had_warning, removal::excuse_for_a_left_runner(plan, life)),
            (
                RegistrationFilesLeft,
                plan.script().is_none() && !life.registration_files.is_empty() && had_warning,
                None,
            ),
            (EndedBeforeItsStop, !life.reached_its_moment, crash),
            (ProbeFailed, life.probe_failed, crash),
            (Hang, !has_exited, None),
            (WrongExit, self.exited_wrongly() && had_warning, crash.filter(|_| !life.was_killed)),
            (SidecarLeftEarly, sidecars_end.is_some() && life.jobs().any(|job| job.reported_at > sidecars_end), None),
            (SidecarStayed, has_exited && !sidecar_left, None),
            (
                RecordDisagrees,
                has_exited && !life.was_killed && !record::agrees(plan, life),
                record::excuse(plan, life),
            ),
            (
                LeftStopped,
                !life.left_stopped.is_empty() || life.script_statuses.lines().any(|line| line == STOPPED),
                None,
            ),
        ];
        checks.into_iter().filter_map(|(breach, found, excuse)| found.then_some((breach, excuse))).collect()
    }

    /// Whether SIGKILL came unannounced in mid-job: the job needed longer than the pod really had, and the supervisor
    /// had reason to believe that there was still time.
    pub fn was_killed_unwarned(&self) -> bool {
        let (plan, life) = (self.plan, self.life);
        plan.stop.kills_unwarned() && plan.work.never_ends() && life.was_killed && life.has_unreported()
    }

    /// Whether GitHub's refusal of a report is final. A single refusal is final in a tight stop, since the runner
    /// pauses for up to 15 s before its second try.
    fn ends_on_a_refused_report(&self) -> bool {
        self.plan.fault == Some(GitHubFault::ReportsRefused)
            || (self.plan.fault == Some(GitHubFault::ReportRefusedOnce) && self.plan.stop.is_tight())
    }

    fn failed_in_its_time(&self) -> bool {
        let (plan, life) = (self.plan, self.life);
        let failed = |job: &JobRecord| matches!(job.outcome, Failed | Cancelled);
        match plan.work {
            Work::Short => life.jobs().any(failed),
            Work::UsesItsTime(_) => life.job(FIRST).is_some_and(failed),
            Work::EndsJustInTime(_) | Work::EndsNearDeadline(_) => {
                life.job(FIRST).is_some_and(failed) && self.time_to_spare() >= Some(STEPS_EXIT)
            }
            Work::Meets(_) => life.jobs().any(|job| failed(job) && (job.name != FIRST || plan.survives_the_mishap())),
            Work::Endless | Work::IgnoresSignals | Work::Exits0OnSigint | Work::ManySteps | Work::SignalsEverything => {
                false
            }
        }
    }

    /// Returns the time from the end of the first job's last step to the job's deadline, if the job did all of its work
    /// by then.
    fn time_to_spare(&self) -> Option<Duration> {
        let ended = self.life.work_done_at.and(self.life.steps_done_at)?;
        self.life.jobs_deadline(self.plan).checked_duration_since(ended)
    }

    /// Returns the excuse, if any, for a job that failed after its last step had ended.
    fn excuse_for_a_close_end(&self) -> Option<Excuse> {
        let (plan, life) = (self.plan, self.life);
        let waited_until = life.job(FIRST)?.reported_at? + FAST_REPORT + CALLS_OF_A_FAST_REPORT * plan.distance;
        if self.time_to_spare()? < WORKERS_LAG {
            return Some(EndedAtItsDeadline);
        }
        (waited_until >= life.end_of_its_time(plan)).then_some(OwnReportDidNotFit)
    }

    fn took_a_second_job(&self) -> bool {
        let behind_the_first = self.plan.script() != Some(Script::TwoRunners);
        self.plan.moment == Moment::MidJob && behind_the_first && self.life.outcome(SECOND) != Queued
    }

    fn skipped_the_cleanup(&self) -> bool {
        let plan = self.plan;
        let has_time = plan.has(Extra::Cleanup) && plan.stop.timeout.is_some() && plan.moment == Moment::MidJob;
        let has_a_cleanup_step = !matches!(plan.work, Work::EndsJustInTime(_));
        has_time && has_a_cleanup_step && self.life.job(FIRST).is_some() && !self.life.ran_its_cleanup()
    }

    fn excuse_for_no_cleanup(&self) -> Option<Excuse> {
        let habits = [Habit::ContinuesOnError, Habit::TruncatesLogs, Habit::FillsWorkDisk];
        habits.into_iter().any(|habit| self.plan.job_does(habit)).then_some(StepCannotBeEnded)
    }

    fn excuse_for_annotations(&self) -> Option<Excuse> {
        let takes_none = self.plan.job_does(Habit::PrintsTenErrors)
            || self.plan.job_does(Habit::StopsCommands)
            || self.plan.has(Extra::NoCompositeAnnotations);
        let excuse_for = |job: &JobRecord| match blame::annotations(job).len() {
            0 if self.plan.mishap() == Some(Mishap::RegistrationIsDeleted) && takes_none => Some(NoReportToCarryIt),
            2 if job.outcome != Succeeded && self.life.has_the_flow_of_ghes() && self.plan.stop.is_tight() => {
                Some(TwoReportsOnGhes)
            }
            _ => None,
        };
        let wrong = self.life.jobs().filter(|job| blame::is_wrongly_annotated(self.plan, job));
        wrong.map(excuse_for).collect::<Option<Vec<_>>>()?.pop()
    }

    /// Whether `rerun` restarted a run that it should have left, or missed one that it should have restarted. A run
    /// that it missed for lack of an annotation does not count, since that is a breach of its own.
    fn reran_wrongly(&self) -> bool {
        let Some(restarted) = &self.life.restarted_runs else { return false };
        let is_marked = |job: &JobRecord| blame::annotations(job).into_iter().any(blame::promises_another_try);
        // The runner's own annotation of a shutdown signal is a mark too.
        let may_be_marked_by_the_runner = self.plan.mishap().is_none() && !self.plan.has(Extra::OverItsStorageLimit);
        self.life.jobs().any(|job| match (restarted.contains(&job.run_id), job.outcome) {
            (is_restarted, Succeeded | Queued) => is_restarted,
            (is_restarted, Stranded) => !is_restarted,
            (true, Failed | Cancelled) => !is_marked(job) && !may_be_marked_by_the_runner,
            (false, Failed | Cancelled) => is_marked(job),
        })
    }

    /// Whether the container was killed, or exited with a code other than 0 that the supervisor chose. In wrap mode the
    /// code is the script's unless the supervisor drained the runner. If a job has killed the runner, the code is the
    /// runner's. A runner that has lost its docker or its registration exits with an error of its own.
    fn exited_wrongly(&self) -> bool {
        let (plan, life) = (self.plan, self.life);
        let Some(exit) = life.runner.as_ref().filter(|_| life.supervised_a_runner(plan)) else { return false };
        let status_is_ours = plan.script().is_none() || matches!(plan.moment, Moment::Idle | Moment::MidJob);
        let may_fail = plan.work == Work::SignalsEverything
            || plan.loses_its_docker()
            || plan.mishap() == Some(Mishap::RegistrationIsDeleted);
        life.was_killed || (exit.code != 0 && status_is_ours && !may_fail)
    }
}

//! Draws a plan from a seed. The same seed always gives the same plan, but the timing of a life depends on the machine.

use std::time::Duration;

use super::dice::Dice;
use super::plan::Extra::*;
use super::plan::GitHubFault::*;
use super::plan::Habit::*;
use super::plan::Moment::*;
use super::plan::{Belief, Credential, Entry, Layer, Limit, Mishap, Plan, Script, Stop, Work};
use crate::launcher::Launcher;
use crate::recordings::Version;
use crate::{Queue, Signal};

/// The first runner version that gives up on a refused report. An older Worker repeats the report for minutes.
const FIRST_TO_TAKE_A_REFUSAL: Version = Version([2, 323, 0]);
const FIRST_TO_QUIT_WHEN_DELETED: Version = Version([2, 321, 0]);
const FIRST_WITH_BACKGROUND_STEPS: Version = Version([2, 335, 0]);

impl Plan {
    pub fn draw(seed: u64) -> Self {
        let mut plan = Self::draw_only_a_stop(seed);
        plan.draw_mishap(&Dice { seed });
        plan.drop_contradictions();
        plan
    }

    /// Draws a plan in which only the stop can end a job.
    pub fn draw_only_a_stop(seed: u64) -> Self {
        let (dice, millis) = (Dice { seed }, Duration::from_millis);
        let distance = if dice.one_in(2, "near") { Duration::ZERO } else { dice.up_to("distance", millis(300)) };
        let moments = [StartUp, Registration, SelfUpdate, Idle, JobArrival, JobArrival, JobArrival, JobEnd, JobEnd];
        let moment = if dice.one_in(3, "in mid-job") { MidJob } else { dice.pick("moment", &moments) };
        let longest_delay = dice.pick("scale", &[millis(3), millis(30), millis(300), millis(1000)]) + 2 * distance;
        let near_the_end = Work::EndsNearDeadline(dice.up_to("lead", millis(100) + 2 * distance));
        let late = dice.pick("work", &[Work::Endless, Work::IgnoresSignals, Work::Exits0OnSigint, near_the_end]);
        let work = if moment == JobEnd || dice.one_in(3, "has time") { Work::Short } else { late };
        let passing = [ServerErrors, RateLimit, StaysBusy, DeniesBusy, NewTokenRefused, ReportRefusedOnce];
        let fault = if dice.one_in(8, "lasting") { ReportsRefused } else { dice.pick("fault", &passing) };
        let limit = dice.pick("limit", &[Limit::PodPids, Limit::NoInotify, Limit::NoThreads, Limit::NoThreads]);
        let mut plan = Self {
            entry: draw_entry(&dice),
            ephemeral: dice.one_in(2, "ephemeral"),
            moment,
            delay: dice.up_to("delay", longest_delay),
            stop: Stop::draw(&dice, work),
            work,
            habits: dice.some_of(&[
                (DeletesLogs, 16),
                (DeletesLogDir, 24),
                (TruncatesLogs, 32),
                (DeletesStateDir, 12),
                (DeletesRegistration, 16),
                (FillsWorkDisk, 16),
                (FillsLogDisk, 16),
                (LeavesOrphans, 16),
                (ForksHundreds, 16),
                (ForksToTheLimit, 2),
                (BurnsCpu, 50),
                (NestsRunner, 24),
                (WaitsInNestedRunner, 24),
                (MultiLineSecret, 4),
                (PrintsSecrets, 2),
                (FlushesAtTheEnd, 2),
                (StepsSideBySide, 6),
                (ContinuesOnError, 5),
            ]),
            queue: if dice.one_in(3, "ghes") { Queue::Ghes } else { Queue::Broker },
            distance,
            fault: dice.one_in(2, "faulty").then_some(fault),
            limit: dice.one_in(4, "limited").then_some(limit),
            extras: dice.some_of(&[
                (Cleanup, 3),
                (EarlierJob, 4),
                (SecondJob, 2),
                (StalledOutput, 8),
                (UnwritableStatus, 8),
                (SharedProcesses, 8),
                (StayingSidecar, 4),
                (Rerun, 4),
                (OutageAtTheStart, 20),
            ]),
            sabotage: None,
        };
        if moment == MidJob {
            plan.draw_the_jobs_end(&dice);
        }
        plan.stop.draw_signal(&dice);
        plan.drop_contradictions();
        plan
    }

    /// Removes or changes the choices that cannot be played or judged together.
    fn drop_contradictions(&mut self) {
        let is_jit = matches!(
            self.entry,
            Entry::Managed(Credential::Jit | Credential::JitAndPat) | Entry::Wrapped(Script::OnlyRunSh, _)
        );
        // These scripts start a runner again after its job, or wait for a second runner that has had no job.
        let needs_persistence = matches!(self.script(), Some(Script::Loop | Script::Runsvc | Script::TwoRunners));
        self.ephemeral = is_jit || (self.ephemeral && !needs_persistence);
        if is_jit && self.moment == Registration {
            self.moment = StartUp;
        }
        // A limit on the whole container needs a user namespace, in which there is no other user to switch to.
        let switches_user = self.layer().is_some_and(Launcher::starts_as_root);
        self.limit.take_if(|limit| if *limit == Limit::NoThreads { self.moment < Idle } else { switches_user });
        let Self { entry, moment, limit, ephemeral, stop, work, .. } = *self;
        let supervisor_deregisters = self.supervisor_deregisters();
        let fills_logs = self.job_does(FillsLogDisk) && moment >= MidJob;
        let prints_secrets = self.job_does(PrintsSecrets) && moment == MidJob;
        self.habits.retain(|habit| match habit {
            // The job's log can be compared with its log under `run.sh` only if both stops find the job in the step
            // that prints.
            PrintsSecrets | FlushesAtTheEnd => prints_secrets,
            // A runner's crash can be compared with its crash under `run.sh` only if both start from the same state.
            ForksToTheLimit => moment >= MidJob && limit == Some(Limit::PodPids),
            FillsLogDisk => fills_logs,
            ForksHundreds | LeavesOrphans | NestsRunner | WaitsInNestedRunner => limit != Some(Limit::PodPids),
            // No script could deregister without the registration files.
            DeletesRegistration => supervisor_deregisters,
            // A mount point cannot be deleted.
            DeletesLogDir => !fills_logs,
            _ => true,
        });
        let may_crash = self.may_crash_the_runner();
        let is_wrapped = self.script().is_some();
        let loses_its_files = self.job_does(DeletesRegistration);
        let reports_pass = self.fault != Some(ReportsRefused);
        self.extras.retain(|extra| match extra {
            // No Worker starts without the registration files.
            EarlierJob | SecondJob if loses_its_files => false,
            EarlierJob => !ephemeral && moment >= Idle && reports_pass,
            SecondJob => moment != Idle && !may_crash,
            // A script would block at its first line of output, with or without the supervisor.
            StalledOutput if is_wrapped => false,
            // The rig reads the log to learn when the supervisor has received a false alarm.
            StalledOutput => stop.false_alarm.is_none(),
            OutageAtTheStart => matches!(entry, Entry::Managed(_)) && !is_jit && moment >= Idle,
            // Once a cleanup time is set, the supervisor no longer assumes the default grace period.
            Cleanup => stop.hook.is_some() || !matches!(stop.belief, Belief::NoCopy | Belief::DockerStop),
            // The rig's kubelet would be in the supervisor's PID namespace, where a real one never is. Only the sender
            // tells a SIGHUP that is the image's stop signal from any other.
            SharedProcesses if stop.signal == Some(Signal::SIGHUP) => false,
            // Without a PID namespace, every process of the machine would get the job's signal.
            SharedProcesses => work != Work::SignalsEverything,
            _ => true,
        });
    }

    /// Removes the choices that this version of the runner is too old for.
    pub fn fit_to_runner(&mut self, version: Version) {
        self.fault.take_if(|fault| *fault == ReportsRefused && version < FIRST_TO_TAKE_A_REFUSAL);
        if self.mishap() == Some(Mishap::RegistrationIsDeleted) && version < FIRST_TO_QUIT_WHEN_DELETED {
            self.work = Work::Meets(Mishap::WorkerCrashes);
        }
        self.habits.retain(|habit| *habit != StepsSideBySide || version >= FIRST_WITH_BACKGROUND_STEPS);
    }
}

fn draw_entry(dice: &Dice) -> Entry {
    use {Credential::*, Launcher::*, Script::*};
    if dice.one_in(2, "managed") {
        return Entry::Managed(dice.pick("credential", &[Jit, JitAndPat, Token, Pat, App]));
    }
    let scripts = [OnlyRunSh, TermTrap, ExitTrap, NextLine, SetE, JobControl, Loop, Runsvc, Forgetful, TwoRunners];
    let launcher = dice.pick("layer", &[Sudo, Sudo, Su, Su, Gosu, Gosu, Tini, DumbInit, Supervisord]);
    let above_script = launcher == Supervisord || dice.one_in(2, "above the script");
    let layer = if above_script { Layer::AboveScript(launcher) } else { Layer::AboveRunner(launcher) };
    Entry::Wrapped(dice.pick("script", &scripts), dice.one_in(2, "layered").then_some(layer))
}

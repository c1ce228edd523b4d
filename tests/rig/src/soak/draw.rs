//! From a seed to a plan. The same seed gives the same plan; the timing within it is the machine's.

use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;

use super::plan::Belief::*;
use super::plan::Extra::*;
use super::plan::GitHubFault::*;
use super::plan::Habit::*;
use super::plan::Moment::*;
use super::plan::{Credential, Entry, Hook, Layer, Limit, Notice, Plan, Script, Stop, Work};
use crate::Queue;
use crate::entrypoints::Kind;
use crate::hazards::Shortage;
use crate::recordings::Version;

/// Longer than a stop may take, so that one that sits it out counts as a hang.
const AMPLE_GRACE: Duration = Duration::from_secs(600);
const AMPLE_NOTICE: Duration = Duration::from_secs(120);
/// Before it a Worker repeats a refused report for minutes.
const FIRST_TO_TAKE_A_REFUSAL: Version = Version([2, 323, 0]);
const FIRST_WITH_BACKGROUND_STEPS: Version = Version([2, 335, 0]);

/// Each question has a stream of its own, so that a new one changes no answer to the others, and kept seeds stay valid.
struct Dice {
    seed: u64,
}

impl Dice {
    fn stream(&self, question: &str) -> Rng {
        let mix = |state: u64, byte: u8| Rng::with_seed(state ^ u64::from(byte)).u64(..);
        Rng::with_seed(question.bytes().fold(Rng::with_seed(self.seed).u64(..), mix))
    }

    fn one_in(&self, chances: u32, question: &str) -> bool {
        self.stream(question).u32(..chances) == 0
    }

    fn pick<T: Copy>(&self, question: &str, choices: &[T]) -> T {
        choices[self.stream(question).u32(..choices.len() as u32) as usize]
    }

    fn seconds(&self, question: &str, range: RangeInclusive<u64>) -> Duration {
        Duration::from_secs(self.stream(question).u64(range))
    }

    fn up_to(&self, question: &str, longest: Duration) -> Duration {
        Duration::from_micros(self.stream(question).u64(..=longest.as_micros() as u64))
    }

    fn some_of<T: Copy + std::fmt::Debug>(&self, chances: &[(T, u32)]) -> Vec<T> {
        let drawn = chances.iter().filter(|(choice, chances)| self.one_in(*chances, &format!("{choice:?}")));
        drawn.map(|&(choice, _)| choice).collect()
    }
}

impl Plan {
    pub fn draw(seed: u64) -> Self {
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
        let [threads, descriptors] = [Shortage::Threads, Shortage::Descriptors].map(Limit::NoMore);
        let limit = dice.pick("limit", &[Limit::PodPids, Limit::NoInotify, threads, descriptors]);
        let mut plan = Self {
            entry: draw_entry(&dice),
            ephemeral: dice.one_in(2, "ephemeral"),
            moment,
            delay: dice.up_to("delay", longest_delay),
            stop: draw_stop(&dice, work),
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
                (BesideRunSh, 10),
            ]),
        };
        plan.drop_contradictions();
        plan
    }

    fn drop_contradictions(&mut self) {
        let is_jit = matches!(
            self.entry,
            Entry::Managed(Credential::Jit | Credential::JitAndPat) | Entry::Wrapped(Script::OnlyRunSh, _)
        );
        // These start a runner again after its job, or wait for another that has had none.
        let needs_persistence = matches!(self.script(), Some(Script::Loop | Script::Runsvc | Script::TwoRunners));
        self.ephemeral = is_jit || (self.ephemeral && !needs_persistence);
        if is_jit && self.moment == Registration {
            self.moment = StartUp;
        }
        // A limit on the whole container is that of a user namespace, where no user can be switched to.
        let switches_user = self.layer().is_some_and(Kind::starts_as_root);
        self.limit.take_if(|limit| if let Limit::NoMore(_) = limit { self.moment < Idle } else { switches_user });
        if self.fault == Some(ReportRefusedOnce) && self.stop.is_tight() {
            // The runner's own pause before its second try is 10 s.
            self.fault = None;
        }
        let Self { moment, limit, ephemeral, .. } = *self;
        let has_two_runners = self.script() == Some(Script::TwoRunners);
        let supervisor_deregisters = self.supervisor_deregisters();
        let fills_logs = self.job_does(FillsLogDisk) && moment >= MidJob;
        self.habits.retain(|habit| match habit {
            // Only from the same state can a runner's crash be compared with its crash under `run.sh`.
            ForksToTheLimit => moment >= MidJob && limit == Some(Limit::PodPids),
            FillsLogDisk => fills_logs,
            ForksHundreds | LeavesOrphans | NestsRunner | WaitsInNestedRunner => limit != Some(Limit::PodPids),
            // No script could deregister after it.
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
            // No Worker starts without those files.
            EarlierJob | SecondJob if loses_its_files => false,
            EarlierJob => !ephemeral && moment >= Idle && reports_pass,
            SecondJob => moment != Idle && !may_crash,
            // A script blocks at its first line of output, whoever started it.
            StalledOutput => !is_wrapped,
            BesideRunSh => !may_crash && !has_two_runners,
            _ => true,
        });
        self.extras.extend(may_crash.then_some(BesideRunSh));
    }

    pub fn fit_to_runner(&mut self, version: Version) {
        self.fault.take_if(|fault| *fault == ReportsRefused && version < FIRST_TO_TAKE_A_REFUSAL);
        self.habits.retain(|habit| *habit != StepsSideBySide || version >= FIRST_WITH_BACKGROUND_STEPS);
    }

    /// Each setting that the first release lacks becomes the one that its manual gave for the same end.
    pub fn fit_to_first_release(&mut self) {
        let stop = &mut self.stop;
        stop.hook = stop.hook.map(|_| Hook::PlainHook);
        if matches!(stop.belief, NoCopy | AsksApi) {
            stop.belief = WrongCopy;
        }
        if stop.notice == Some(Notice::Relayed) || (stop.notice == Some(Notice::Gcp) && !stop.is_tight()) {
            stop.notice = Some(Notice::Aws);
        }
        if let Entry::Wrapped(script @ Script::Forgetful, _) = &mut self.entry {
            *script = Script::TermTrap;
        }
        self.extras.retain(|extra| *extra != Rerun);
    }
}

fn draw_entry(dice: &Dice) -> Entry {
    use {Credential::*, Kind::*, Script::*};
    if dice.one_in(2, "managed") {
        return Entry::Managed(dice.pick("credential", &[Jit, JitAndPat, Token, Pat, App]));
    }
    let scripts = [
        OnlyRunSh,
        TermTrap,
        ExitTrap,
        NextLine,
        SetE,
        Script::JobControl,
        Loop,
        Script::Runsvc,
        Forgetful,
        TwoRunners,
    ];
    let kind = dice.pick("layer", &[Sudo, Sudo, Su, Su, Gosu, Gosu, Tini, DumbInit, Supervisord]);
    let above_script = kind == Supervisord || dice.one_in(2, "above the script");
    let layer = if above_script { Layer::AboveScript(kind) } else { Layer::AboveRunner(kind) };
    Entry::Wrapped(dice.pick("script", &scripts), dice.one_in(2, "layered").then_some(layer))
}

/// A grace period that differs from the believed one always comes with the kubelet's hook, the API or a notice.
fn draw_stop(dice: &Dice, work: Work) -> Stop {
    let belief = dice.pick("belief", &[TrueCopy, WrongCopy, NoCopy, AsksApi]);
    let needs_the_hook = matches!(belief, WrongCopy | NoCopy);
    let hook = dice.pick("hook", &[None, None, Some(Hook::PlainHook), Some(Hook::KubeletHook)]);
    let hook = if needs_the_hook { Some(Hook::KubeletHook) } else { hook };
    let ample = Stop { notice: None, time: AMPLE_GRACE, belief, hook, timeout: None };
    // From about 17 s there is time for the ordinary abort.
    let short = |range| dice.seconds("time", if dice.one_in(6, "roomy") { 17..=20 } else { range });
    if dice.one_in(6, "notice") {
        let notice = dice.pick("source", &[Notice::File, Notice::Aws, Notice::Azure, Notice::Relayed, Notice::Gcp]);
        let time = match notice {
            _ if work == Work::Short => AMPLE_NOTICE,
            Notice::Gcp => Duration::from_secs(15),
            Notice::File | Notice::Aws | Notice::Azure | Notice::Relayed => short(7..=10),
        };
        return Stop { notice: Some(notice), time, belief: WrongCopy, hook: None, timeout: None };
    }
    match work {
        Work::Short => ample,
        _ if dice.one_in(2, "timeout") => Stop { timeout: Some(dice.seconds("timeout's length", 0..=1)), ..ample },
        _ if needs_the_hook => Stop { time: dice.seconds("time", 1..=4), ..ample },
        _ => Stop { time: short(5..=8), ..ample },
    }
}

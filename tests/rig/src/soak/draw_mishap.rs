//! Adds to a plan what can end a job without a stop, and what makes a job hard to annotate.

use std::time::Duration;

use super::dice::Dice;
use super::plan::Extra::*;
use super::plan::Habit::*;
use super::plan::Mishap::{self, *};
use super::plan::{Belief, GitHubFault, Hook, Limit, Moment, Plan, Stop, Work};

const MISHAPS: [Mishap; 16] = [
    OneProcessOutgrows,
    ManyProcessesOutgrow,
    WorkerIsKilledForMemory,
    WorkerCrashes,
    RegistrationIsDeleted,
    DockerDiesBeforeItsUse,
    DockerDiesUnderABuild,
    OwnDiskFills,
    FailsByItself,
    Exits137,
    PassesAfterAKill,
    FailsLongAfterAKill,
    PassesWithoutDocker,
    FailsWithoutDocker,
    StopsDockerAndFails,
    FailsAfterFreeingItsDisk,
];

impl Plan {
    pub(super) fn draw_mishap(&mut self, dice: &Dice) {
        if dice.one_in(4, "meets a mishap") {
            self.meet(dice.pick("mishap", &MISHAPS), dice);
        } else if self.moment == Moment::MidJob && self.work.never_ends() && self.work != Work::SignalsEverything {
            if dice.one_in(6, "is over its storage limit") {
                self.pass_the_storage_limit();
            }
            if self.work == Work::Endless && dice.one_in(2, "has many steps") {
                self.take_many_steps(dice);
            }
        } else if self.moment == Moment::JobArrival && self.work.never_ends() && dice.one_in(3, "is in its set-up") {
            (self.stop, self.delay) = (Stop { timeout: Some(Duration::ZERO), ..Stop::ample(dice) }, self.delay / 10);
            self.extras.retain(|extra| *extra != Cleanup);
            self.extras.push(AbortInTheSetUp);
        }
        self.habits.extend(dice.some_of(&[(RedirectsItsOutput, 6), (PrintsTenErrors, 6), (StopsCommands, 6)]));
        if self.job_does(PrintsSecrets) {
            self.habits.retain(|habit| *habit != RedirectsItsOutput);
        }
    }

    /// The stop is ample, so that only the mishap can end the job.
    fn meet(&mut self, mishap: Mishap, dice: &Dice) {
        (self.moment, self.work, self.stop) = (Moment::MidJob, Work::Meets(mishap), Stop::ample(dice));
        let harmless = [
            DeletesLogs,
            DeletesLogDir,
            TruncatesLogs,
            DeletesStateDir,
            MultiLineSecret,
            StepsSideBySide,
            ContinuesOnError,
        ];
        self.habits.retain(|habit| harmless.contains(habit));
        // A step that may fail would leave the disk full for the next.
        self.habits.retain(|habit| *habit != ContinuesOnError || mishap != OwnDiskFills);
        self.habits.extend(dice.some_of(&[(HasNoLaterStep, 3), (UsesACompositeAction, 4)]));
        if self.job_does(UsesACompositeAction) {
            self.extras.extend(dice.some_of(&[(NoCompositeAnnotations, 2)]));
        }
        self.extras.retain(|extra| *extra != SecondJob);
        self.extras.extend(dice.some_of(&[(StrikesInADrain, 4)]));
        // The rig reads the log to learn when the drain has begun. A Listener that has been deleted says so on its
        // stderr, and cancels its job only once that is read.
        if self.has(StrikesInADrain) || mishap == RegistrationIsDeleted {
            self.extras.retain(|extra| *extra != StalledOutput);
        }
        // Only a job that shares its processes with the daemon can stop it, and nothing shows whether such a job did.
        self.extras.retain(|extra| *extra != SharedProcesses || !mishap.kills_docker());
        if mishap == StopsDockerAndFails && !self.has(SharedProcesses) {
            self.extras.push(SharedProcesses);
        }
        self.fault.take_if(|fault| *fault == GitHubFault::ReportsRefused);
        self.limit.take_if(|limit| *limit == Limit::PodPids);
    }

    /// The kubelet gives such a pod one second, whatever its grace period is.
    fn pass_the_storage_limit(&mut self) {
        let stop = Stop::with_no_hook(Belief::WrongCopy, Duration::from_secs(1));
        self.stop = Stop { hook: Some(Hook::KubeletHook), ..stop };
        self.extras.retain(|extra| *extra != Cleanup);
        self.extras.push(OverItsStorageLimit);
    }

    fn take_many_steps(&mut self, dice: &Dice) {
        self.work = Work::ManySteps;
        if !self.has(OverItsStorageLimit) {
            self.stop = Stop { timeout: Some(dice.seconds("timeout's length", 0..=1)), ..Stop::ample(dice) };
        }
        // These choices are judged by what becomes of the one step that the stop finds.
        self.habits.retain(|habit| ![PrintsSecrets, FlushesAtTheEnd, FillsLogDisk, ForksToTheLimit].contains(habit));
        self.extras.retain(|extra| *extra != Cleanup);
    }
}

//! What one pod's life is made of.

use std::fmt::{self, Debug, Display};
use std::time::Duration;

use crate::launcher::Launcher;
use crate::{Queue, Signal};

#[derive(Clone, Debug)]
pub struct Plan {
    pub entry: Entry,
    pub ephemeral: bool,
    pub moment: Moment,
    /// From the moment to the stop.
    pub delay: Duration,
    pub stop: Stop,
    pub work: Work,
    pub habits: Vec<Habit>,
    pub queue: Queue,
    /// Of one round trip to GitHub.
    pub distance: Duration,
    pub fault: Option<GitHubFault>,
    pub limit: Option<Limit>,
    pub extras: Vec<Extra>,
    /// A setting that the pod has and the judge does not know of, for a test of the judge.
    pub sabotage: Option<(&'static str, &'static str)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Managed(Credential),
    Wrapped(Script, Option<Layer>),
    /// No supervisor: the official image's `run.sh` is PID 1.
    PlainRunSh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Credential {
    Jit,
    JitAndPat,
    Token,
    Pat,
    App,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Script {
    /// `run.sh` alone, with a JIT config.
    OnlyRunSh,
    TermTrap,
    ExitTrap,
    /// It deregisters on the line after `run.sh`.
    NextLine,
    /// The same under `set -e`, with `RUNNER_MANUALLY_TRAP_SIG`.
    SetE,
    JobControl,
    Loop,
    Runsvc,
    /// It never deregisters, and the pod has `RUNNER_DEREGISTER`.
    Forgetful,
    TwoRunners,
}

/// A user switch, an init or a process manager.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    AboveScript(Launcher),
    /// The script, and so `config.sh`, runs as root if this is a user switch.
    AboveRunner(Launcher),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    StartUp,
    Registration,
    SelfUpdate,
    Idle,
    JobArrival,
    MidJob,
    JobEnd,
}

#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// With None the stop is an eviction.
    pub notice: Option<Notice>,
    /// The real grace period, or the notice's warning.
    pub time: Duration,
    pub belief: Belief,
    pub hook: Option<Hook>,
    /// `RUNNER_GRACEFUL_STOP_TIMEOUT`.
    pub timeout: Option<Duration>,
    /// The image's `STOPSIGNAL`.
    pub signal: Option<Signal>,
    pub false_alarm: Option<FalseAlarm>,
}

/// It looks like the end of the job's time, and is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FalseAlarm {
    /// The second dies, and so the kubelet signals while the first still waits.
    HookRunsTwice,
    NoticeWithdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    File,
    Aws,
    Azure,
    /// AWS's, through a relay.
    Relayed,
    /// As on GKE, where the pod is stopped at the same time.
    Gcp,
}

/// What the pod is told of its grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Belief {
    TrueCopy,
    /// It says an hour.
    WrongCopy,
    /// It says this, and the real period is ample.
    ShortCopy(Duration),
    NoCopy,
    /// Nothing either, and it is no pod: `docker stop` ends it.
    DockerStop,
    /// The pod's own is an hour, and the deletion has another.
    AsksApi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    PlainHook,
    KubeletHook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// It has time, and must succeed.
    Short,
    /// It ends this long after the stop, a safe margin before it is out of time, and must succeed.
    UsesItsTime(Duration),
    /// Its last step ends this long before it is out of time. Only its report is left, so it must succeed.
    EndsJustInTime(Duration),
    /// With a step still to come, it ends this long before it is out of time, so that any result is right.
    EndsNearDeadline(Duration),
    /// These never end, and must be reported, and never as a success.
    Endless,
    IgnoresSignals,
    Exits0OnSigint,
    /// Before the stop it runs `kill -TERM -1`.
    SignalsEverything,
}

/// What a careless job does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    DeletesLogs,
    DeletesLogDir,
    TruncatesLogs,
    DeletesStateDir,
    DeletesRegistration,
    FillsWorkDisk,
    FillsLogDisk,
    LeavesOrphans,
    ForksHundreds,
    /// Until the pod's limit refuses it.
    ForksToTheLimit,
    BurnsCpu,
    NestsRunner,
    /// The job's wait is a job of the runner that it nests.
    WaitsInNestedRunner,
    MultiLineSecret,
    /// Through a writer that has sent half of a secret, and buffers the rest.
    PrintsSecrets,
    /// That writer outlives SIGINT, and sends the rest when its input ends.
    FlushesAtTheEnd,
    StepsSideBySide,
    ContinuesOnError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitHubFault {
    ServerErrors,
    RateLimit,
    StaysBusy,
    DeniesBusy,
    NewTokenRefused,
    ReportRefusedOnce,
    /// The only one that does not pass.
    ReportsRefused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// On the whole container, from its start.
    PodPids,
    NoInotify,
    /// On the supervisor and its sidecar, from just before the job or the stop.
    NoThreads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    Cleanup,
    /// A job with the same deletions has come and gone.
    EarlierJob,
    SecondJob,
    StalledOutput,
    UnwritableStatus,
    SharedProcesses,
    StayingSidecar,
    Rerun,
    /// GitHub's API answers 502 for the pod's first seconds.
    OutageAtTheStart,
}

impl Plan {
    pub fn has(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }

    pub fn job_does(&self, habit: Habit) -> bool {
        self.habits.contains(&habit)
    }

    pub fn script(&self) -> Option<Script> {
        if let Entry::Wrapped(script, _) = self.entry { Some(script) } else { None }
    }

    pub fn layer(&self) -> Option<Launcher> {
        let Entry::Wrapped(_, layer) = self.entry else { return None };
        layer.map(|(Layer::AboveScript(launcher) | Layer::AboveRunner(launcher))| launcher)
    }

    /// As opposed to a script, or nobody.
    pub fn supervisor_deregisters(&self) -> bool {
        matches!(self.entry, Entry::Managed(_) | Entry::Wrapped(Script::Forgetful, _))
    }

    /// The job takes from the runner what it cannot live without, whoever its PID 1 is.
    pub fn may_crash_the_runner(&self) -> bool {
        self.job_does(Habit::FillsLogDisk) || self.job_does(Habit::ForksToTheLimit)
    }

    /// The names of all that it draws, without the durations.
    pub fn traits(&self) -> Vec<String> {
        let text = self.to_string();
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
        words
            .filter(|word| word.starts_with(char::is_uppercase) && !["Some", "None"].contains(word))
            .map(String::from)
            .collect()
    }
}

impl Work {
    pub fn never_ends(self) -> bool {
        matches!(self, Self::Endless | Self::IgnoresSignals | Self::Exits0OnSigint | Self::SignalsEverything)
    }
}

impl Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fn each(items: impl IntoIterator<Item: Debug>) -> String {
            items.into_iter().map(|item| format!(", {item:?}")).collect()
        }
        let Self { entry, moment, delay, stop, work, queue, distance, .. } = self;
        let runner = if self.ephemeral { "Ephemeral" } else { "Persistent" };
        let cause = stop.notice.map_or("Eviction".into(), |notice| format!("Notice({notice:?})"));
        let timeout = stop.timeout.map_or(String::new(), |timeout| format!(", Timeout({timeout:?})"));
        let marks = [(stop.ends_in_the_last_call(), ", LastCall"), (stop.kills_unwarned(), ", Unwarned")];
        let marks = String::from_iter(marks.into_iter().filter_map(|(is_so, mark)| is_so.then_some(mark)));
        write!(out, "{entry:?}, {runner}{}{}; ", each(self.limit), each(&self.extras))?;
        write!(out, "{cause} of {:?}, {delay:?} after {moment:?}, {:?}", stop.time, stop.belief)?;
        write!(out, "{}{}{}{timeout}{marks}; ", each(stop.hook), each(stop.signal), each(stop.false_alarm))?;
        write!(out, "job {work:?}{}; ", each(&self.habits))?;
        write!(out, "{queue:?} {distance:?} away{}", each(self.fault))
    }
}

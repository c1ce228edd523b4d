//! The choices that make up one pod's life. The `Debug` names of the variants are matched as text, by `--with` and by
//! the tests that keep seeds.

use std::fmt::{self, Debug, Display};
use std::time::Duration;

use crate::launcher::Launcher;
use crate::{Queue, Signal};

/// Everything that is drawn from one seed.
#[derive(Clone, Debug)]
pub struct Plan {
    pub entry: Entry,
    pub ephemeral: bool,
    pub moment: Moment,
    /// The time from reaching `moment` to the stop.
    pub delay: Duration,
    pub stop: Stop,
    pub work: Work,
    pub habits: Vec<Habit>,
    pub queue: Queue,
    /// The latency of one round trip to GitHub.
    pub distance: Duration,
    pub fault: Option<GitHubFault>,
    pub limit: Option<Limit>,
    pub extras: Vec<Extra>,
    /// A variable that is set in the pod without the judge's knowledge, to test that the judge notices the harm.
    pub sabotage: Option<(&'static str, &'static str)>,
}

/// The container's entrypoint.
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

/// The kind of script that wrap mode runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Script {
    /// `run.sh` alone, with a JIT config.
    OnlyRunSh,
    TermTrap,
    ExitTrap,
    /// The script deregisters on the line after `run.sh`.
    NextLine,
    /// Like `NextLine`, but under `set -e` and with `RUNNER_MANUALLY_TRAP_SIG`.
    SetE,
    JobControl,
    Loop,
    Runsvc,
    /// The script never deregisters, and the pod has `RUNNER_DEREGISTER`.
    Forgetful,
    TwoRunners,
}

/// Where a launcher (a user switch, an init or a process manager) stands in the process tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    AboveScript(Launcher),
    /// The launcher is between the script and its runner. If it is a user switch, the script and `config.sh` run as
    /// root.
    AboveRunner(Launcher),
}

/// The point in the runner's life at which the stop comes.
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

/// How the pod is stopped, and what the supervisor can know of its deadline.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// The source of the notice that stops the pod, or `None` for an eviction.
    pub notice: Option<Notice>,
    /// The real grace period, or the time from the notice to the machine's end.
    pub time: Duration,
    pub belief: Belief,
    pub hook: Option<Hook>,
    /// `RUNNER_GRACEFUL_STOP_TIMEOUT`.
    pub timeout: Option<Duration>,
    /// The image's `STOPSIGNAL`.
    pub signal: Option<Signal>,
    pub false_alarm: Option<FalseAlarm>,
}

/// An event that seems to end the job's time, but does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FalseAlarm {
    /// The preStop hook runs twice and the second one dies, so the kubelet sends its signal while the first still
    /// waits.
    HookRunsTwice,
    NoticeWithdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    File,
    Aws,
    Azure,
    /// AWS's notice, passed on by a relay.
    Relayed,
    /// Google's notice. As on GKE, the pod is evicted at the same time.
    Gcp,
}

/// What the pod is told of its grace period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Belief {
    TrueCopy,
    /// The setting says an hour, whatever the real grace period is.
    WrongCopy,
    /// The setting says this duration, and the real grace period is ample.
    ShortCopy(Duration),
    NoCopy,
    /// There is no setting, and the container is not in Kubernetes: `docker stop` ends it.
    DockerStop,
    /// The supervisor asks the API. The pod's spec says an hour, and the deletion has a different grace period.
    AsksApi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    PlainHook,
    KubeletHook,
}

/// When and how the first job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// The job has ample time, and must succeed.
    Short,
    /// The job ends this long after the stop, a safe margin before its deadline, and must succeed.
    UsesItsTime(Duration),
    /// The job's last step ends this long before the deadline. Only the report is left, so the job must succeed.
    EndsJustInTime(Duration),
    /// The job's work ends this long before the deadline with a step still to come, so any result is right.
    EndsNearDeadline(Duration),
    /// The job ends before the stop, or in an ample drain, as this mishap decides.
    Meets(Mishap),
    /// The job never ends, like those of the variants below. Such a job must be reported, and never as a success.
    Endless,
    IgnoresSignals,
    Exits0OnSigint,
    /// The job runs hundreds of short steps before its endless one, so that an abort may fall between two.
    ManySteps,
    /// The job runs `kill -TERM -1` before the stop.
    SignalsEverything,
}

/// What ends a job without a stop, or only seems to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The step outgrows the container's memory limit, and the kernel kills.
    OneProcessOutgrows,
    ManyProcessesOutgrow,
    WorkerIsKilledForMemory,
    WorkerCrashes,
    RegistrationIsDeleted,
    DockerDiesBeforeItsUse,
    DockerDiesUnderABuild,
    /// The step fills a file system that holds only the runner's work directory.
    OwnDiskFills,
    /// This variant and those below are the near misses, for which the infrastructure must not be blamed.
    FailsByItself,
    Exits137,
    PassesAfterAKill,
    /// A process of an earlier step was killed for memory, and that step passed.
    FailsLongAfterAKill,
    /// Docker dies under a job that never uses it.
    PassesWithoutDocker,
    FailsWithoutDocker,
    StopsDockerAndFails,
    FailsAfterFreeingItsDisk,
}

impl Mishap {
    pub fn needs_a_memory_limit(self) -> bool {
        use Mishap::*;
        matches!(
            self,
            OneProcessOutgrows
                | ManyProcessesOutgrow
                | WorkerIsKilledForMemory
                | Exits137
                | PassesAfterAKill
                | FailsLongAfterAKill
        )
    }

    /// Whether the rig kills the docker daemon.
    pub fn kills_docker(self) -> bool {
        use Mishap::*;
        matches!(self, DockerDiesBeforeItsUse | DockerDiesUnderABuild | PassesWithoutDocker | FailsWithoutDocker)
    }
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
    /// The job forks until the pod's limit on pids refuses a fork.
    ForksToTheLimit,
    BurnsCpu,
    NestsRunner,
    /// The job starts a nested runner, and waits in a job of that runner.
    WaitsInNestedRunner,
    MultiLineSecret,
    /// The job prints secrets through a writer that has sent half of a secret, and buffers the rest.
    PrintsSecrets,
    /// The writer of `PrintsSecrets` survives SIGINT, and sends the rest when its input ends.
    FlushesAtTheEnd,
    StepsSideBySide,
    ContinuesOnError,
    /// The step begins with `exec >log 2>&1`.
    RedirectsItsOutput,
    PrintsTenErrors,
    StopsCommands,
    /// No step runs after the one that meets the mishap.
    HasNoLaterStep,
    /// The step that meets the mishap is within a composite action.
    UsesACompositeAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitHubFault {
    ServerErrors,
    RateLimit,
    StaysBusy,
    DeniesBusy,
    NewTokenRefused,
    ReportRefusedOnce,
    /// GitHub refuses every report. This is the only fault that is permanent.
    ReportsRefused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// A limit on the pids of the whole container, from its start.
    PodPids,
    NoInotify,
    /// The supervisor and its sidecar can start no threads, from just before the job or the stop.
    NoThreads,
}

/// Optional circumstances, each drawn independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    Cleanup,
    /// An earlier job, which deletes the same files as the first job, has already run.
    EarlierJob,
    SecondJob,
    StalledOutput,
    UnwritableStatus,
    SharedProcesses,
    StayingSidecar,
    Rerun,
    /// GitHub's API answers 502 for the pod's first seconds.
    OutageAtTheStart,
    /// The mishap comes after the stop, and not before it.
    StrikesInADrain,
    /// The stop is the kubelet's eviction for the pod's storage limit, of which the node's relay tells.
    OverItsStorageLimit,
    /// The stop comes once the Worker has its job, and leaves the job no time.
    AbortInTheSetUp,
    /// The server lacks the flag without which a composite action's annotations are not its step's.
    NoCompositeAnnotations,
}

impl Plan {
    pub fn has(&self, extra: Extra) -> bool {
        self.extras.contains(&extra)
    }

    pub fn job_does(&self, habit: Habit) -> bool {
        self.habits.contains(&habit)
    }

    pub fn mishap(&self) -> Option<Mishap> {
        if let Work::Meets(mishap) = self.work { Some(mishap) } else { None }
    }

    pub fn fills_its_work_disk(&self) -> bool {
        self.job_does(Habit::FillsWorkDisk)
            || matches!(self.mishap(), Some(Mishap::OwnDiskFills | Mishap::FailsAfterFreeingItsDisk))
    }

    pub fn loses_its_docker(&self) -> bool {
        self.mishap().is_some_and(|mishap| mishap.kills_docker() || mishap == Mishap::StopsDockerAndFails)
    }

    pub fn script(&self) -> Option<Script> {
        if let Entry::Wrapped(script, _) = self.entry { Some(script) } else { None }
    }

    pub fn layer(&self) -> Option<Launcher> {
        let Entry::Wrapped(_, layer) = self.entry else { return None };
        layer.map(|(Layer::AboveScript(launcher) | Layer::AboveRunner(launcher))| launcher)
    }

    /// Whether the supervisor deregisters the runner, as opposed to a script or nobody.
    pub fn supervisor_deregisters(&self) -> bool {
        matches!(self.entry, Entry::Managed(_) | Entry::Wrapped(Script::Forgetful, _))
    }

    /// Whether the job takes disk space or pids that the runner cannot do without, whatever the entrypoint is.
    pub fn may_crash_the_runner(&self) -> bool {
        self.job_does(Habit::FillsLogDisk) || self.job_does(Habit::ForksToTheLimit)
    }

    /// Returns the names of all the plan's choices, without their durations.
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
        matches!(
            self,
            Self::Endless | Self::IgnoresSignals | Self::Exits0OnSigint | Self::ManySteps | Self::SignalsEverything
        )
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

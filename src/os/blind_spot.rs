//! Blind spots: sources that the supervisor cannot read or reach, and has not been able to repair.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlindSpot {
    pub source: Source,
    /// What went wrong, worded as the beginning of the warning's sentence.
    pub cause: String,
    /// What follows from it on this machine in particular, as sentences after the warning's own.
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    PerfFile,
    ListenerLog,
    WorkerLog,
    /// All of the runner's files at once.
    RunnerFiles,
    RunnerVersion,
    Inotify,
    Proc,
    StateDir,
    StopNotice,
    StopSignal,
}

impl Source {
    pub const ALL: [Self; 10] = [
        Self::PerfFile,
        Self::ListenerLog,
        Self::WorkerLog,
        Self::RunnerFiles,
        Self::RunnerVersion,
        Self::Inotify,
        Self::Proc,
        Self::StateDir,
        Self::StopNotice,
        Self::StopSignal,
    ];

    pub fn lost(self, cause: impl Into<String>) -> BlindSpot {
        BlindSpot { source: self, cause: cause.into(), note: None }
    }

    /// The source's name in the status and the metrics. Users depend on these names, so they must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::PerfFile => "perf_file",
            Self::ListenerLog => "listener_log",
            Self::WorkerLog => "worker_log",
            Self::RunnerFiles => "runner_files",
            Self::RunnerVersion => "runner_version",
            Self::Inotify => "inotify",
            Self::Proc => "proc",
            Self::StateDir => "state_dir",
            Self::StopNotice => "stop_notice",
            Self::StopSignal => "stop_signal",
        }
    }

    fn consequence_and_remedy(self) -> &'static str {
        match self {
            Self::PerfFile => {
                "a job that arrives at the moment of a stop can be lost; \
                 check that it is writable, and that no script or .env file changes RUNNER_PERFLOG"
            }
            Self::ListenerLog => {
                "a lost connection or a hung Worker goes unnoticed; check that its disk has room, and that this user can read it"
            }
            Self::WorkerLog => {
                "the job has no name here, and gets no cleanup if it is out of time; \
                 check that its disk has room, and that this user can read it"
            }
            Self::RunnerFiles => {
                "only its processes are watched, which cannot tell that a job was reported; \
                 check the home's volume"
            }
            Self::RunnerVersion => "its logs may be misread; update the runner in the image",
            Self::Inotify => {
                "they are read every second instead, and a job shows that much later; \
                 raise the node's fs.inotify.max_user_instances and max_user_watches"
            }
            Self::Proc => "the runner cannot be watched or stopped cleanly; mount a proc of its own",
            Self::StateDir => {
                "sidecars and hooks will not wait for this runner; name a writable volume in RUNNER_STATE_DIR"
            }
            Self::StopNotice => "the machine can go without warning; check RUNNER_STOP_NOTICE",
            Self::StopSignal => {
                "without a preStop hook a stop can kill the job unreported, and with one the kubelet's last call is missed; \
                 make the supervisor the container's command, or end each script in front of it with `exec`, \
                 as in `exec runner-supervisor` or `exec gosu USER runner-supervisor`"
            }
        }
    }
}

impl fmt::Display for BlindSpot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}, so {}", self.cause, self.source.consequence_and_remedy())?;
        self.note.iter().try_for_each(|note| write!(out, ". {note}"))
    }
}

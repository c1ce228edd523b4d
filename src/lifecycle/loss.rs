//! The ways in which the infrastructure fails a job without a stop, each with the figures that its author is told.

use super::cause::Cause;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The kernel killed a process of the runner's container for lack of memory. The figures are in bytes.
    Memory {
        limit: Option<u64>,
        peak: Option<u64>,
    },
    Disk(FullDisk),
    /// The docker daemon went while the step needed it.
    Docker,
    JobPod(JobPodLoss),
    WorkerCrashed,
    /// The Listener cancelled the job because it was exiting by itself.
    ListenerQuit {
        registration_gone: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FullDisk {
    pub place: DiskPlace,
    /// The file system's size in bytes.
    pub size: u64,
    /// It has space, but no inode for another file.
    pub of_inodes: bool,
    /// It is known to be the node's own disk, which other pods fill too.
    pub is_the_nodes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskPlace {
    Work,
    Home,
    Tmp,
    SharedMemory,
}

/// What became of the job's own pod, in ARC's kubernetes mode. The limits are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobPodLoss {
    /// It was taken away, for this cause as far as the API still showed one.
    Removed(Cause),
    Unschedulable,
    RefusedByNode,
    OverQuota,
    OutOfMemory {
        limit: Option<u64>,
        of_service: bool,
    },
    OutOfDisk {
        limit: Option<u64>,
    },
}

impl Loss {
    /// Whether this can be why a Worker died, and not only why a step failed.
    pub fn can_end_a_worker(&self) -> bool {
        !matches!(self, Self::Docker | Self::JobPod(_))
    }

    /// Whether a stop of the pod or of its node brings this about too. Under a stop, the stop's cause is then named.
    pub fn may_be_a_stops_doing(&self) -> bool {
        matches!(self, Self::Docker | Self::JobPod(JobPodLoss::Removed(_)))
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::Memory { .. } => Cause::OutOfMemory,
            Self::Disk(FullDisk { is_the_nodes: true, .. }) => Cause::NodePressure,
            Self::Disk(_) => Cause::OutOfDisk,
            Self::Docker => Cause::DockerLost,
            Self::JobPod(JobPodLoss::OutOfMemory { .. }) => Cause::OutOfMemory,
            Self::JobPod(JobPodLoss::OutOfDisk { .. }) => Cause::OutOfDisk,
            Self::JobPod(_) | Self::WorkerCrashed | Self::ListenerQuit { .. } => Cause::RunnerFailed,
        }
    }
}

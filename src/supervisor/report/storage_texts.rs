//! The sentences about a disk that was full and about the kubelet's evictions, for a job's author and for the log.

use crate::lifecycle::{DiskPlace, Eviction, FullDisk, LimitScope, NodeResource};

/// What was seen when the job failed and what to do, for its annotation.
pub fn full(FullDisk { place, size: bytes, of_inodes, is_the_nodes }: FullDisk) -> String {
    let lack = if of_inodes { "no room for more files (inodes)" } else { "no space left" };
    if is_the_nodes {
        return format!(
            "When the job failed, the disk of the machine that this runner shares with others had {lack}. Its size is {}.",
            size(bytes)
        );
    }
    let place = match place {
        DiskPlace::Work => "the job's work directory",
        DiskPlace::Home => "the runner's own files",
        DiskPlace::Tmp => "/tmp",
        DiskPlace::SharedMemory => "/dev/shm",
    };
    format!(
        "When the job failed, the disk that holds {place} had {lack}. Its size is {}. Have the job write less or delete \
         files as it goes, or use a runner with more space there.",
        size(bytes)
    )
}

/// What happened to the job and what to do, for its annotation.
pub fn evicted(eviction: Eviction) -> String {
    match eviction {
        Eviction::StorageLimit(scope, bytes) => format!(
            "The runner's files grew past {}, so Kubernetes ended the job. Have the job write less or delete files as \
             it goes, use a larger runner, or ask whoever operates the runners to raise {}.",
            limit(scope, bytes),
            setting(scope)
        ),
        Eviction::NodePressure(resource) => format!(
            "The runner was taken away: the machine that it shares with others ran short of {}, so Kubernetes ended \
             the job to make room.",
            resource_name(resource)
        ),
        Eviction::Suspected => {
            "The runner was taken away: Kubernetes stopped its pod, and the runner was not told why. The job had only a \
             second to finish. That happens when a job writes more than the runner's storage limit, when its machine \
             runs short of disk or memory, and when the pod is deleted by force. Whoever operates the runners can see \
             which in the pod's events."
                .into()
        }
    }
}

/// Why the kubelet evicts the pod, for the log.
pub fn eviction_reason(eviction: Eviction) -> String {
    match eviction {
        Eviction::StorageLimit(scope, bytes) => format!("its files have passed {}", limit(scope, bytes)),
        Eviction::NodePressure(resource) => format!("the node is short of {}", resource_name(resource)),
        Eviction::Suspected => "nothing has said why".into(),
    }
}

/// Advice for the log when an eviction ends a job. The pod's own grace period plays no part in an eviction.
pub fn eviction_advice(eviction: Eviction) -> String {
    match eviction {
        Eviction::StorageLimit(scope, _) => format!("For jobs that write more, raise {}", setting(scope)),
        Eviction::NodePressure(_) => {
            "The kubelet first evicts pods that use more than they request, so set the runner's requests to what its \
             jobs use"
                .into()
        }
        Eviction::Suspected => {
            "The kubelet gave only a second, as it does for a storage limit, node pressure or a forced deletion. The \
             pod's events say which, and the chart's relay passes that on"
                .into()
        }
    }
}

fn limit(scope: LimitScope, bytes: Option<u64>) -> String {
    let limit = match scope {
        LimitScope::Pod => "its storage limit",
        LimitScope::Container => "the storage limit of one of its containers",
        LimitScope::EmptyDir => "the size limit of one of its volumes",
    };
    bytes.map_or(limit.into(), |bytes| format!("{limit}, which is {}", size(bytes)))
}

fn setting(scope: LimitScope) -> &'static str {
    match scope {
        LimitScope::Pod | LimitScope::Container => "the ephemeral-storage limit",
        LimitScope::EmptyDir => "that emptyDir's sizeLimit",
    }
}

fn resource_name(resource: Option<NodeResource>) -> &'static str {
    match resource {
        Some(NodeResource::Disk) => "disk space",
        Some(NodeResource::Memory) => "memory",
        Some(NodeResource::Processes) => "process IDs",
        None => "a resource",
    }
}

/// Writes a size with at most one decimal place.
pub fn size(bytes: u64) -> String {
    let (shift, unit) =
        [(30, "GiB"), (20, "MiB")].into_iter().find(|(shift, _)| bytes >> shift > 0).unwrap_or((10, "KiB"));
    format!("{} {unit}", (bytes as f64 / (1u64 << shift) as f64 * 10.0).round() / 10.0)
}

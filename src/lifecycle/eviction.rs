//! Reads why a kubelet stopped a pod of its own accord. It says so only in words, which are the same in its `Evicted`
//! Event, in the pod's status and in the pod's `DisruptionTarget` condition.

use super::cause::Cause;

/// An eviction by the kubelet. Nothing but a number is kept of its message, which also has names from the pod's spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// The pod passed a storage limit of its own, of this many bytes.
    StorageLimit(LimitScope, Option<u64>),
    NodePressure(Option<NodeResource>),
    /// The pod was stopped as abruptly as in an eviction, and nothing has said why.
    Suspected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitScope {
    /// The sum of the containers' `ephemeral-storage` limits, which also covers the pod's emptyDirs.
    Pod,
    Container,
    EmptyDir,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeResource {
    Disk,
    Memory,
    Processes,
}

impl Eviction {
    pub fn of_message(message: &str) -> Option<Self> {
        let after = |text| message.split_once(text).map(|(_, rest)| rest);
        // The second text is for a pod that the kubelet refuses to start.
        if let Some(rest) = after("The node was low on resource: ").or(after("The node had condition: ")) {
            return Some(Self::NodePressure(match rest.split('.').next() {
                Some("ephemeral-storage" | "inodes" | "[DiskPressure]") => Some(NodeResource::Disk),
                Some("memory" | "[MemoryPressure]") => Some(NodeResource::Memory),
                Some("pids" | "[PIDPressure]") => Some(NodeResource::Processes),
                _ => None,
            }));
        }
        let limits = [
            ("Pod ephemeral local storage usage exceeds", LimitScope::Pod),
            ("exceeded its local ephemeral storage", LimitScope::Container),
            ("Usage of EmptyDir volume", LimitScope::EmptyDir),
        ];
        // Each of these messages ends with the limit.
        let (rest, scope) = limits.into_iter().find_map(|(text, scope)| Some((after(text)?, scope)))?;
        let limit = rest.split_whitespace().next_back().and_then(|word| bytes_of(word.trim_matches(['"', '.'])));
        Some(Self::StorageLimit(scope, limit))
    }

    pub fn cause(self) -> Cause {
        match self {
            Self::StorageLimit(..) => Cause::OutOfDisk,
            Self::NodePressure(_) => Cause::NodePressure,
            Self::Suspected => Cause::Stopped,
        }
    }
}

/// The cause of any stop that the kubelet began, from the reason and the message that it gives.
pub fn kubelets_cause(reason: &str, message: &str) -> Option<Cause> {
    let is_shutdown = ["node shutdown", "node is shutting down"].iter().any(|text| message.contains(text));
    Eviction::of_message(message).map(Eviction::cause).or(match reason {
        _ if is_shutdown => Some(Cause::NodeLost),
        "NodeLost" | "DeletionByPodGC" => Some(Cause::NodeLost),
        "Preempting" => Some(Cause::Preempted),
        "DeadlineExceeded" => Some(Cause::Stopped),
        _ => None,
    })
}

/// Reads a quantity in the form in which Kubernetes writes one: a whole number, and then a suffix or an exponent.
pub fn bytes_of(quantity: &str) -> Option<u64> {
    let (number, suffix) = quantity.split_at(quantity.bytes().take_while(u8::is_ascii_digit).count());
    let number: u64 = number.parse().ok()?;
    let power = |letters: &str, letter| Some(letters.find(letter)? as u32 + 1);
    let factor = match *suffix.as_bytes() {
        [] => 1,
        // A limit such as 0.1Gi is no whole number of bytes.
        [b'm'] => return Some(number / 1000),
        [letter] => 1000u64.pow(power("kMGTPE", char::from(letter))?),
        [letter, b'i'] => 1024u64.pow(power("KMGTPE", char::from(letter))?),
        _ => 10u64.checked_pow(suffix.strip_prefix('e')?.parse().ok()?)?,
    };
    number.checked_mul(factor)
}

#[cfg(test)]
mod tests {
    use super::Eviction::{NodePressure, StorageLimit};
    use super::*;

    #[test]
    fn each_of_the_kubelets_messages_gives_its_limit_or_its_resource() {
        let limit = |scope, bytes| Some(StorageLimit(scope, Some(bytes)));
        for (message, eviction) in [
            (
                "Pod ephemeral local storage usage exceeds the total limit of containers 100Mi. ",
                limit(LimitScope::Pod, 100 << 20),
            ),
            (
                "Container memory exceeded its local ephemeral storage limit \"2G\". ",
                limit(LimitScope::Container, 2_000_000_000),
            ),
            ("Usage of EmptyDir volume \"7\" exceeds the limit \"1Gi\". ", limit(LimitScope::EmptyDir, 1 << 30)),
            ("Usage of EmptyDir volume \"work\" exceeds the limit", Some(StorageLimit(LimitScope::EmptyDir, None))),
            (
                "The node was low on resource: ephemeral-storage. Threshold quantity: 1Gi, available: 900Mi. Container \
                 runner was using 3Gi, request is 0, has larger consumption of ephemeral-storage. ",
                Some(NodePressure(Some(NodeResource::Disk))),
            ),
            ("The node was low on resource: memory. ", Some(NodePressure(Some(NodeResource::Memory)))),
            ("The node had condition: [PIDPressure]. ", Some(NodePressure(Some(NodeResource::Processes)))),
            ("The node was low on resource: swap. ", Some(NodePressure(None))),
            ("Evicted pod: Underutilized", None),
        ] {
            assert_eq!(Eviction::of_message(message), eviction, "{message}");
        }
    }

    #[test]
    fn a_quantity_is_read_in_each_form_and_anything_else_is_unknown() {
        for (quantity, bytes) in [("512", 512), ("5k", 5000), ("129e6", 129_000_000), ("107374182400m", 107_374_182)] {
            assert_eq!(bytes_of(quantity), Some(bytes));
        }
        for quantity in ["", "Gi", "-1", "1Xi", "1é", "99Ei", "1e99", "1e", "1 Gi"] {
            assert_eq!(bytes_of(quantity), None, "{quantity}");
        }
    }
}

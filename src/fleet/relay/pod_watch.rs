//! Follows the node's pods in the Kubernetes API, and keeps what they may be told up to date.

use std::rc::Rc;
use std::time::SystemTime;

use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::deletions::{Deletions, Now, Seen};
use super::oom_group::OomGroups;
use super::pod::Pod;
use crate::clients::kube::{Change, Follower, OwnPod, Selection};
use crate::os::wait;

/// The settings of `--pods`.
pub struct PodWatch {
    pub account: OwnPod,
    pub node: String,
    pub oom_groups: Option<Rc<OomGroups>>,
}

#[derive(Default)]
pub(super) struct NodePods {
    pub deletions: Deletions,
    /// Whether the first watch has yet to start.
    pub is_starting: bool,
    pub is_failing: bool,
}

impl PodWatch {
    pub(super) async fn run(self, pods: Sender<NodePods>) {
        let selection = Selection { fields: Some(format!("spec.nodeName={}", self.node)), ..Selection::default() };
        let mut follower = Follower::<Pod>::new(&self.account, selection);
        loop {
            let expiry = pods.borrow().deletions.next_expiry();
            tokio::select! {
                change = follower.next() => {
                    let on_server = follower.server_time().unwrap_or_else(SystemTime::now);
                    pods.send_modify(|pods| self.handle(change, pods, Now { instant: Instant::now(), on_server }));
                }
                () = wait::or_never(expiry.map(sleep_until)) => {
                    pods.send_modify(|pods| pods.deletions.forget(Instant::now()));
                }
            }
        }
    }

    fn handle(&self, change: Change<Pod>, pods: &mut NodePods, now: Now) {
        let node = &self.node;
        self.oom_groups.iter().for_each(|groups| groups.handle(&change));
        match change {
            Change::Listing => pods.deletions.begin_list(),
            Change::Listed(pod) => pods.deletions.update(&pod, Seen::InList, now),
            Change::ListComplete => {
                // The relay's own pod is on the node, so the right name always finds one.
                if pods.deletions.complete_list(now.instant) == 0 {
                    warn!("no pod runs on a node named {node}; give --pods the relay's own spec.nodeName");
                }
            }
            Change::Applied(pod) => pods.deletions.update(&pod, Seen::InWatch, now),
            Change::Deleted(pod) => pods.deletions.remove(&pod, now),
            Change::Unreadable(problem) => warn!("{problem}"),
            Change::Connected => {
                (pods.is_starting, pods.is_failing) = (false, false);
                info!("watching the pods of {node}");
            }
            Change::Failing(failure) => {
                pods.is_failing = true;
                warn!("{failure}. Until that works, no pod is told of a new deletion's deadline or cause");
            }
        }
    }
}

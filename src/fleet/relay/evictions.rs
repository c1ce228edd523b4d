//! Finds out whether the kubelet is evicting a pod that says that it is being stopped.
//!
//! The pod's status shows that only once its containers have gone, but the kubelet records an Event first. Events cannot
//! be selected by node, and the API server has no cache of them, so each watch makes it decode every Event of the
//! namespace. The relay therefore watches only while a pod is stopping for no known reason.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch::Sender;
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

use super::pod_watch::NodePods;
use crate::clients::kube::{Change, EvictionEvent, Follower, OwnPod};

/// A search ends this long after its pod last asked. A pod that is stopping asks every 4 s.
const ABANDONED: Duration = Duration::from_secs(10);

pub(super) struct Evictions {
    account: OwnPod,
    pods: Sender<NodePods>,
    /// When each search ends, by its pod's UID.
    searches: RefCell<HashMap<String, Instant>>,
}

impl Evictions {
    pub fn new(account: OwnPod, pods: Sender<NodePods>) -> Rc<Self> {
        Rc::new(Self { account, pods, searches: RefCell::default() })
    }

    /// Starts the search for this pod's Event, or keeps it going.
    pub fn look_for(self: &Rc<Self>, uid: &str, namespace: String) {
        if self.searches.borrow_mut().insert(uid.into(), Instant::now() + ABANDONED).is_none() {
            spawn_local(self.clone().search(uid.into(), namespace));
        }
    }

    async fn search(self: Rc<Self>, uid: String, namespace: String) {
        let selection = EvictionEvent::selection(Some(namespace), Some(&uid));
        let mut events = Follower::<EvictionEvent>::new(&self.account, selection);
        let end = || self.searches.borrow().get(&uid).copied().filter(|&end| end > Instant::now());
        while let Some(end) = end() {
            match timeout_at(end, events.next()).await {
                Ok(Change::Listed(event) | Change::Applied(event)) => {
                    info!("the kubelet is evicting the pod {uid}: {:?}", event.message.trim_end());
                    self.pods.send_modify(|pods| pods.deletions.set_evicted(&uid, event.message));
                    break;
                }
                Ok(Change::Failing(failure)) => {
                    warn!("{failure}. Until that works, no pod is told why the kubelet evicts it");
                }
                _ => {}
            }
        }
        self.searches.borrow_mut().remove(&uid);
    }
}

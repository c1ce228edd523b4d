//! Answers pods, probes and Prometheus. A pod gets the machine's notice and its own deletion or eviction, and no
//! other metadata.

use std::rc::Rc;
use std::time::Duration;

use prometheus::IntGauge;
use tokio::net::TcpListener;
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::spawn_local;
use tokio::time::timeout;
use tracing::{info, warn};

use super::evictions::Evictions;
use super::oom_group::OomGroups;
use super::pod_watch::{NodePods, PodWatch};
use crate::clients::http::server::{Limits, Page, Request, serve};
use crate::clients::metrics::Registry;
use crate::clients::notice::relayed::{self, RELAY_HOLD};
use crate::clients::notice::{Health, NoticeConfig, SourceState, oom_group};
use crate::os::blind_spot::Source;

/// The most connections at once: twice the most pods that a node is usually allowed, and half the usual limit on open
/// files.
const MAX_CLIENTS: usize = 512;

/// After SIGTERM a relay exits once no pod has had a request open for this long. A pod that lost its connection
/// reconnects sooner.
const RELAY_IDLE: Duration = Duration::from_secs(2);
/// The longest time that a relay keeps serving its pods after SIGTERM, if no SIGKILL ends it sooner.
const RELAY_LINGER: Duration = Duration::from_secs(3600);

pub struct Relay {
    /// What the machine's source of notices says. It never has a deletion.
    machine: Receiver<SourceState>,
    pods: Sender<NodePods>,
    evictions: Option<Rc<Evictions>>,
    /// How many requests are being held.
    waiting: Sender<usize>,
    oom_groups: Option<Rc<OomGroups>>,
    registry: Registry,
    /// The gauges for whether the source cannot be read, whether the pod watch fails, whether a runner's
    /// `memory.oom.group` cannot be cleared, whether a notice is in force, and how many pods are waiting.
    gauges: [IntGauge; 5],
}

/// A guard that lowers the count of held requests when it is dropped, which also happens if the client disconnects.
struct Waiter<'a>(&'a Sender<usize>);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|waiting| *waiting -= 1);
    }
}

impl Relay {
    pub fn start(
        notices: Option<NoticeConfig>,
        pod_watch: Option<PodWatch>,
        listener: TcpListener,
    ) -> prometheus::Result<Rc<Self>> {
        let oom_groups = pod_watch.as_ref().and_then(|watch| watch.oom_groups.clone());
        let registry = Registry::new()?;
        let blind = registry.blind_spots()?;
        let gauges = [
            blind.with_label_values(&[Source::StopNotice.name()]),
            blind.with_label_values(&["pod_watch"]),
            blind.with_label_values(&["oom_group"]),
            registry.gauge("relay_notice", "1 while a notice stands.")?,
            registry.gauge("relay_pods", "Requests that are being held.")?,
        ];
        // On a machine with no source, it is known that no notice stands.
        let no_source = || Sender::new(SourceState { health: Health::Working, ..SourceState::default() }).subscribe();
        let machine = notices.map_or_else(no_source, NoticeConfig::watch);
        spawn_local(log_changes(machine.clone()));
        let pods = Sender::new(NodePods { is_starting: pod_watch.is_some(), ..NodePods::default() });
        let evictions = pod_watch.as_ref().map(|watch| Evictions::new(watch.account.clone(), pods.clone()));
        if let Some(watch) = pod_watch {
            spawn_local(watch.run(pods.clone()));
        }
        let relay = Rc::new(Self { machine, pods, evictions, waiting: Sender::new(0), oom_groups, registry, gauges });
        let (serving, limits) = (relay.clone(), Limits { max_clients: MAX_CLIENTS, hold: RELAY_HOLD });
        spawn_local(serve(listener, limits, move |request| serving.clone().answer(request)));
        Ok(relay)
    }

    /// Waits until no pod is listening any more. The count of held requests must stay at zero for a while, because each
    /// pod has no request open for a moment after every answer.
    pub async fn wait_until_idle(&self) {
        let mut waiting = self.waiting.subscribe();
        let idle = async {
            while timeout(RELAY_IDLE, waiting.wait_for(|&pods| pods > 0)).await.is_ok() {
                let _ = waiting.wait_for(|&pods| pods == 0).await;
            }
        };
        let _ = timeout(RELAY_LINGER, idle).await;
    }

    async fn answer(self: Rc<Self>, request: Request) -> Page {
        match request.path.as_str() {
            relayed::PATH => Page::json(relayed::encode(&self.await_news(&request).await)),
            oom_group::PATH => Page::json(oom_group::encode(self.will_clear_oom_group(&request))),
            "/healthz" => Page::probe(true, "ok"),
            "/readyz" => self.readiness(),
            "/metrics" => self.metrics(),
            _ => Page::not_found("/notice, /oom-group, /healthz, /readyz or /metrics"),
        }
    }

    /// Holds a pod's request until what it may know differs from what it knows, and returns that.
    async fn await_news(&self, request: &Request) -> SourceState {
        self.waiting.send_modify(|waiting| *waiting += 1);
        let _waiter = Waiter(&self.waiting);
        let known = request.query.strip_prefix("known=").unwrap_or_default();
        let uid = pod_uid(request);
        // A notice stops all of a node's pods at once, and they need no other reason.
        if request.headers.contains_key(relayed::STOPPING_HEADER)
            && self.machine.borrow().notice.is_none()
            && let Some(evictions) = &self.evictions
            && let Some(namespace) = self.pods.borrow().deletions.namespace_if_undisturbed(uid, request.peer)
        {
            evictions.look_for(uid, namespace);
        }
        let state = || SourceState {
            deletion: self.pods.borrow().deletions.of(uid, request.peer),
            eviction: self.pods.borrow().deletions.eviction_of(uid, request.peer),
            ..self.machine.borrow().clone()
        };
        let (mut machine, mut pods) = (self.machine.clone(), self.pods.subscribe());
        let news = async {
            while relayed::tag(&state()) == known {
                tokio::select! { Ok(()) = machine.changed() => {}, _ = pods.changed() => {} }
            }
        };
        let _ = timeout(RELAY_HOLD, news).await;
        state()
    }

    /// Until its first list is complete the relay cannot know the pod, and has it wait.
    fn will_clear_oom_group(&self, request: &Request) -> bool {
        let pods = self.pods.borrow();
        let will_clear = |groups: &Rc<OomGroups>| pods.is_starting || groups.will_clear(pod_uid(request));
        !pods.is_failing && self.oom_groups.as_ref().is_some_and(will_clear)
    }

    /// The pod watch counts only until it has first started. So a rollout stops at missing permissions, and an outage
    /// of the API server does not make every node's relay unready.
    fn readiness(&self) -> Page {
        match &self.machine.borrow().health {
            Health::Working if self.pods.borrow().is_starting => {
                Page::probe(false, "the watch of this node's pods has not started; see the relay's log")
            }
            Health::Working => Page::probe(true, "ok"),
            health => Page::probe(false, &health.problem().unwrap_or("the source has not answered yet".into())),
        }
    }

    fn metrics(&self) -> Page {
        let machine = self.machine.borrow();
        let cannot_clear = self.oom_groups.as_ref().is_some_and(|groups| groups.is_failing());
        let flags =
            [machine.health.problem().is_some(), self.pods.borrow().is_failing, cannot_clear, machine.notice.is_some()];
        let values = flags.map(usize::from).into_iter().chain([*self.waiting.borrow()]);
        self.gauges.iter().zip(values).for_each(|(gauge, value)| gauge.set(value as i64));
        Page::metrics(self.registry.text())
    }
}

fn pod_uid(request: &Request) -> &str {
    request.headers.get(relayed::POD_HEADER).and_then(|uid| uid.to_str().ok()).unwrap_or_default()
}

async fn log_changes(mut states: Receiver<SourceState>) {
    let mut before = SourceState::default();
    while states.changed().await.is_ok() {
        let now = states.borrow_and_update().clone();
        match (before.health.problem(), now.health.problem()) {
            (None, Some(problem)) => warn!("{}", Source::StopNotice.lost(problem)),
            (_, None) if before.health != now.health => info!("the source of stop notices answers"),
            _ => {}
        }
        match now.notice {
            _ if now.notice == before.notice => {}
            Some(notice) => warn!("passing on a notice: {notice}"),
            None => info!("the notice has been withdrawn"),
        }
        before = now;
    }
}

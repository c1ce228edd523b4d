//! Feeds the tracker from the API server, passes on what it settles, and serves probes and metrics.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::ready;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::TcpListener;
use tokio::sync::watch::Sender;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::checkpoint::Checkpoint;
use super::lease::{Lease, RENEWAL, WriteError};
use super::metrics::Metrics;
use super::outputs::Outputs;
use super::tracker::Tracker;
use crate::clients::http::server::{Limits, Page, serve};
use crate::clients::kube::{CallError, Change, EvictionEvent, Followed, Follower, OwnPod, Selection, Session};

/// How often the tracker is asked for settled jobs.
const TICK: Duration = Duration::from_secs(1);
/// How often old series are dropped if nobody scrapes.
const METRICS_UPKEEP: Duration = Duration::from_secs(60);
/// How long settled jobs wait for a Lease that cannot be written, while the pods can be watched.
const LEASE_OUTAGE: Duration = Duration::from_secs(30);
/// The longest wait at the exit, for the queues and for a last scrape. A pod has 30 s by default.
const LAST_OUTPUT: Duration = Duration::from_secs(20);

const LEASES: &str = "leases";

pub struct WatchConfig {
    pub account: OwnPod,
    /// The name of our own pod.
    pub instance: String,
    /// Empty for the whole cluster.
    pub namespaces: Vec<String>,
    pub lease: String,
}

pub struct Watch {
    config: WatchConfig,
    started: Instant,
    role: RefCell<Role>,
    metrics: RefCell<Metrics>,
    /// Whether each resource is served, by its plural and the scope.
    health: RefCell<BTreeMap<(&'static str, usize), bool>>,
    /// Whether the last scrape saw every count. None until the first scrape.
    scrapes: Sender<Option<bool>>,
}

enum Role {
    Starting,
    Counting(Box<Tracker>),
    Standby,
}

impl Watch {
    pub fn start(config: WatchConfig, listener: TcpListener) -> prometheus::Result<Rc<Self>> {
        let watch = Rc::new(Self {
            config,
            started: Instant::now(),
            role: Role::Starting.into(),
            metrics: Metrics::new()?.into(),
            health: RefCell::default(),
            scrapes: Sender::new(None),
        });
        let (serving, limits) = (watch.clone(), Limits { max_clients: 64, hold: Duration::ZERO });
        spawn_local(serve(listener, limits, move |request| ready(serving.answer(&request.path))));
        Ok(watch)
    }

    /// Counts, or stands by for another instance, until `stop`.
    pub async fn run(&self, stop: impl Future) -> Outputs {
        let WatchConfig { account, instance, lease, .. } = &self.config;
        let session = || Session::new(account.clone());
        let outputs = Outputs::start(session(), instance.clone(), &self.metrics.borrow().dropped);
        let (mut lease, mut stop) = (Lease::new(session(), lease.clone(), instance), pin!(stop));
        loop {
            let taken = tokio::select! { taken = self.take(&mut lease) => taken, _ = &mut stop => break };
            let held = taken.is_some().then_some(&mut lease);
            self.role.replace(Role::Counting(Tracker::new(self.scopes(), taken.flatten()).into()));
            let replaced = tokio::select! {
                replaced = self.count(held, &outputs, stop.as_mut()) => replaced,
                () = self.follow_all() => None,
            };
            self.role.replace(Role::Standby);
            self.health.borrow_mut().clear();
            let Some(replaced) = replaced else { break };
            info!("{replaced}, so this instance stands by");
            tokio::select! { () = lease.wait_until_free() => {}, _ = &mut stop => break }
        }
        outputs
    }

    /// Waits for the queues, and for a scrape: Prometheus would never see a count that was made after its last one.
    pub async fn finish(&self, outputs: Outputs) {
        let mut scrapes = self.scrapes.subscribe();
        let scraped = async { _ = scrapes.wait_for(|scrapes| *scrapes != Some(false)).await };
        let _ = timeout(LAST_OUTPUT, async { tokio::join!(outputs.flush(), scraped) }).await;
    }

    /// Returns the checkpoint in the Lease, or None if the account may not use the Lease.
    async fn take(&self, lease: &mut Lease) -> Option<Option<Checkpoint>> {
        loop {
            match lease.take().await {
                Ok(checkpoint) => {
                    info!("counting jobs, {} a checkpoint", if checkpoint.is_some() { "from" } else { "without" });
                    self.set_health(LEASES, 0, true);
                    return Some(checkpoint);
                }
                Err(CallError::Conflict(_)) => {}
                Err(error @ CallError::Forbidden) => {
                    warn!(
                        "cannot use the Lease {}: {error}. Jobs are counted, but a restart will miss some, and a second \
                         instance would count them too; give the pod's service account the permissions to get, create \
                         and update leases, and restart",
                        lease.name
                    );
                    self.set_health(LEASES, 0, false);
                    return None;
                }
                Err(error) if self.set_health(LEASES, 0, false) => {
                    warn!("cannot take the Lease {}, so no job is counted yet: {error}", lease.name);
                }
                Err(_) => {}
            }
            sleep(TICK).await;
        }
    }

    /// Shows each settled job once the checkpoint says that it is counted. Returns None after `stop`.
    async fn count(
        &self,
        mut lease: Option<&mut Lease>,
        outputs: &Outputs,
        mut stop: Pin<&mut impl Future>,
    ) -> Option<WriteError> {
        let (mut settled, mut saved_at, mut updated_at) = (Vec::new(), Instant::now(), Instant::now());
        loop {
            let is_last = timeout(TICK, &mut stop).await.is_ok();
            settled.extend(self.with_tracker(|tracker, now| tracker.settle(now, is_last))?);
            let (is_current, is_blind) = self.with_tracker(|tracker, _| (tracker.is_current(), tracker.is_blind()))?;
            let may_show = match &mut lease {
                None => true,
                // An instance that can see no pods lets the Lease expire, so that a standby may try.
                Some(_) if !is_last && settled.is_empty() && (is_blind || saved_at.elapsed() < RENEWAL) => false,
                Some(lease) if !is_last && saved_at.elapsed() < lease.pause => false,
                Some(lease) => match lease.save(self.with_tracker(|it, _| it.checkpoint())?, !is_last).await {
                    Ok(()) => {
                        self.set_health(LEASES, 0, true);
                        saved_at = Instant::now();
                        true
                    }
                    Err(replaced @ WriteError::Replaced(_)) => return Some(replaced).filter(|_| !is_last),
                    Err(WriteError::Call(error)) => {
                        if self.set_health(LEASES, 0, false) {
                            warn!("cannot write the Lease {}, so counts may come late: {error}", lease.name);
                        }
                        is_current && saved_at.elapsed() > LEASE_OUTAGE
                    }
                },
            };
            if may_show && !settled.is_empty() {
                for settled in std::mem::take(&mut settled) {
                    self.metrics.borrow_mut().count(&settled, self.started.elapsed());
                    outputs.report(settled);
                }
                self.scrapes.send_modify(|scrapes| *scrapes = scrapes.map(|_| false));
            }
            if updated_at.elapsed() > METRICS_UPKEEP {
                self.update_metrics();
                updated_at = Instant::now();
            }
            if is_last {
                return None;
            }
        }
    }

    /// Never ends.
    async fn follow_all(&self) {
        let scopes = self.scopes().into_iter().enumerate().map(|(scope, namespace)| async move {
            let evictions = EvictionEvent::selection(namespace.clone(), None);
            let selection = Selection { namespace, ..Selection::default() };
            tokio::join!(
                self.follow(scope, selection.clone(), Tracker::handle_pod),
                self.follow(scope, selection, Tracker::handle_runner),
                self.follow(scope, evictions, |tracker, _, change, now| tracker.handle_event(change, now)),
            )
        });
        join_all(scopes).await;
    }

    async fn follow<T: Followed>(
        &self,
        scope: usize,
        selection: Selection,
        handle: fn(&mut Tracker, usize, Change<T>, Duration),
    ) {
        let place = selection.namespace.clone().unwrap_or("every namespace".into());
        let (mut follower, resource) = (Follower::new(&self.config.account, selection), T::RESOURCE);
        self.set_health(resource.plural, scope, false);
        loop {
            let change = follower.next().await;
            match &change {
                Change::Connected => {
                    self.set_health(resource.plural, scope, true);
                    info!("following {resource} in {place}");
                }
                Change::Failing(failure) if failure.missing && !resource.group.is_empty() => {
                    self.health.borrow_mut().remove(&(resource.plural, scope));
                    info!("the cluster has no {resource}, which only ARC's scale sets need");
                }
                Change::Failing(failure) => {
                    self.set_health(resource.plural, scope, false);
                    warn!("in {place}, {failure}");
                }
                Change::Unreadable(problem) => warn!("{problem}"),
                Change::Listing
                | Change::Listed(_)
                | Change::ListComplete
                | Change::Applied(_)
                | Change::Deleted(_) => {}
            }
            self.with_tracker(|tracker, now| handle(tracker, scope, change, now));
        }
    }

    fn scopes(&self) -> Vec<Option<String>> {
        let namespaces = &self.config.namespaces;
        if namespaces.is_empty() { vec![None] } else { namespaces.iter().cloned().map(Some).collect() }
    }

    fn with_tracker<T>(&self, work: impl FnOnce(&mut Tracker, Duration) -> T) -> Option<T> {
        let Role::Counting(tracker) = &mut *self.role.borrow_mut() else { return None };
        Some(work(tracker, self.started.elapsed()))
    }

    /// Returns whether that is a change.
    fn set_health(&self, resource: &'static str, scope: usize, is_served: bool) -> bool {
        self.health.borrow_mut().insert((resource, scope), is_served) != Some(is_served)
    }

    fn update_metrics(&self) {
        let (mut metrics, now) = (self.metrics.borrow_mut(), self.started.elapsed());
        metrics.gaps.inc_by(self.with_tracker(|tracker, _| tracker.take_gaps()).unwrap_or_default());
        metrics.update(self.with_tracker(|tracker, _| tracker.census(now)), now);
        metrics.connected.reset();
        let health = self.health.borrow();
        for (resource, _) in health.keys() {
            let is_served = health.iter().all(|((other, _), is_served)| other != resource || *is_served);
            metrics.connected.with_label_values(&[resource]).set(is_served.into());
        }
    }

    fn answer(&self, path: &str) -> Page {
        match path {
            "/healthz" => Page::probe(true, "ok"),
            "/readyz" => match &*self.role.borrow() {
                Role::Counting(tracker) if tracker.is_current() => Page::probe(true, "ok"),
                Role::Standby => Page::probe(true, "standing by"),
                Role::Starting | Role::Counting(_) => Page::probe(false, "pods are not being followed; see the log"),
            },
            "/metrics" => {
                self.update_metrics();
                self.scrapes.send_replace(Some(true));
                Page::metrics(self.metrics.borrow().text())
            }
            _ => Page::not_found("/healthz, /readyz or /metrics"),
        }
    }
}

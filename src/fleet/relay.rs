//! `relay`: reads the machine's stop notices, and passes them, and no other metadata, on to pods. One relay runs on
//! each node, on the host's network.

use std::rc::Rc;
use std::time::Duration;

use prometheus::IntGauge;
use tokio::net::TcpListener;
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::spawn_local;
use tokio::time::timeout;
use tracing::{info, warn};

use crate::clients::http::server::{Limits, Page, Request, serve};
use crate::clients::metrics::Registry;
use crate::clients::notice::relayed::{self, RELAY_HOLD};
use crate::clients::notice::{Health, NoticeConfig, SourceState};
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
    state: Receiver<SourceState>,
    /// How many requests are being held.
    waiting: Sender<usize>,
    registry: Registry,
    /// The gauges for whether the source cannot be read, whether a notice is in force, and how many pods are waiting.
    gauges: [IntGauge; 3],
}

/// A guard that lowers the count of held requests when it is dropped, which also happens if the client disconnects.
struct Waiter<'a>(&'a Sender<usize>);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|waiting| *waiting -= 1);
    }
}

impl Relay {
    pub fn start(notices: NoticeConfig, listener: TcpListener) -> prometheus::Result<Rc<Self>> {
        let registry = Registry::new()?;
        let gauges = [
            registry.blind_spots()?.with_label_values(&[Source::StopNotice.name()]),
            registry.gauge("relay_notice", "1 while a notice stands.")?,
            registry.gauge("relay_pods", "Requests that are being held.")?,
        ];
        let relay = Rc::new(Self { state: notices.watch(), waiting: Sender::new(0), registry, gauges });
        spawn_local(log_changes(relay.state.clone()));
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

    async fn answer(self: Rc<Self>, Request { path, query }: Request) -> Page {
        if path == relayed::PATH {
            self.await_change(query.strip_prefix("known=").unwrap_or_default()).await;
        }
        let state = self.state.borrow();
        match path.as_str() {
            relayed::PATH => Page::json(relayed::encode(&state)),
            "/healthz" => Page::probe(true, "ok"),
            "/readyz" => match &state.health {
                Health::Working => Page::probe(true, "ok"),
                health => Page::probe(false, &health.problem().unwrap_or("the source has not answered yet".into())),
            },
            "/metrics" => {
                let values =
                    [state.health.problem().is_some().into(), state.notice.is_some().into(), *self.waiting.borrow()];
                self.gauges.iter().zip(values).for_each(|(gauge, value)| gauge.set(value as i64));
                Page::metrics(self.registry.text())
            }
            _ => Page::not_found("/notice, /healthz, /readyz or /metrics"),
        }
    }

    async fn await_change(&self, known: &str) {
        self.waiting.send_modify(|waiting| *waiting += 1);
        let (_waiter, mut state) = (Waiter(&self.waiting), self.state.clone());
        let _ = timeout(RELAY_HOLD, state.wait_for(|state| relayed::tag(state) != known)).await;
    }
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

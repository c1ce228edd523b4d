//! Follows the objects of one resource, for ever: it lists them, watches them, and starts again when it must.

use std::collections::VecDeque;
use std::error::Error;
use std::fmt;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::sync::watch::{self, Receiver};
use tokio::time::{Instant, sleep_until};

use super::api::{CallError, OwnPod};
use super::object::{Followed, Object, Resource};
use super::transport::{self, Contact};
use crate::clients::http;

/// A whole page is in memory twice while it is read, and a pod takes 5 to 30 kB.
const PAGE_SIZE: u32 = 50;
/// The server ends each watch after this many seconds. The watcher gives up on one that is silent for 5 s longer.
const WATCH_SECONDS: u32 = 60;

/// The pause after a failure doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// After this long with no failure, the next pause is the first again.
const RECOVERED_AFTER: Duration = Duration::from_secs(30);

/// Which objects to follow. The selectors are written as for `kubectl`.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

#[derive(Debug)]
pub enum Change<T> {
    /// A list has begun to arrive. If it is not the first, changes may have been missed. A list that fails part way
    /// begins again.
    Listing,
    Listed(T),
    /// Every object that was not listed since `Listing` is gone.
    ListComplete,
    Applied(T),
    /// The object is gone, or no longer fits the selection. This is its last state.
    Deleted(T),
    /// An object did not fit the caller's type. The text names it.
    Unreadable(String),
    /// Changes arrive as they happen, for the first time or after `Failing`.
    Connected,
    /// Attempts go on. The same failure is not given twice in a row.
    Failing(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Whether the server has no such resource, as when a CRD is not installed.
    pub missing: bool,
    /// The cause and the remedy.
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

pub struct Follower<T> {
    api: kube::Api<Object<T>>,
    config: watcher::Config,
    events: BoxStream<'static, watcher::Result<Event<Object<T>>>>,
    contact: Receiver<Contact>,
    changes: VecDeque<Change<T>>,
    /// Whether the watcher has asked for a list of which nothing has arrived yet.
    awaits_list: bool,
    /// What the caller was last told about the connection.
    health: Option<Result<(), Failure>>,
    /// The latest pause, and its end.
    pause: (Duration, Instant),
}

impl<T: Followed> Follower<T> {
    pub fn new(account: &OwnPod, Selection { namespace, labels, fields }: Selection) -> Self {
        let (sender, contact) = watch::channel(Contact::default());
        let client = transport::client(account.clone(), sender);
        let api = match namespace {
            Some(namespace) => kube::Api::namespaced_with(client, &namespace, &()),
            None => kube::Api::all(client),
        };
        let config = watcher::Config { label_selector: labels, field_selector: fields, ..Default::default() };
        let config = config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
        let events = watcher(api.clone(), config.clone()).boxed();
        let pause = (Duration::ZERO, Instant::now());
        Self { api, config, events, contact, changes: VecDeque::new(), awaits_list: false, health: None, pause }
    }

    /// The time by the API server's clock, once the server has answered. It is behind by up to a second, because a
    /// `Date` header has no fractions. This machine's own time of day plays no part.
    pub fn server_time(&self) -> Option<SystemTime> {
        self.contact.borrow().clock.map(|(date, arrived)| date + arrived.elapsed())
    }

    /// Waits for the next change. None is lost if the future is dropped.
    pub async fn next(&mut self) -> Change<T> {
        loop {
            if let Some(change) = self.changes.pop_front() {
                return change;
            }
            if self.pause.1 > Instant::now() {
                sleep_until(self.pause.1).await;
            }
            tokio::select! {
                biased;
                Ok(()) = self.contact.changed() => self.set_health(Ok(())),
                Some(event) = self.events.next() => match event {
                    Ok(event) => self.handle_event(event),
                    Err(error) => self.handle_error(error),
                },
            }
        }
    }

    fn handle_event(&mut self, event: Event<Object<T>>) {
        let readable = |object: Object<T>, change: fn(T) -> _| object.content.map_or_else(Change::Unreadable, change);
        let change = match event {
            Event::Init => return self.awaits_list = true,
            Event::InitApply(object) => readable(object, Change::Listed),
            Event::InitDone => Change::ListComplete,
            Event::Apply(object) => readable(object, Change::Applied),
            Event::Delete(object) => readable(object, Change::Deleted),
        };
        self.changes.extend(std::mem::take(&mut self.awaits_list).then_some(Change::Listing));
        self.changes.push_back(change);
    }

    fn handle_error(&mut self, error: watcher::Error) {
        let now = Instant::now();
        // The watch whose start may still be unread has ended, so it must not count as a recovery.
        self.contact.mark_unchanged();
        let before = if now < self.pause.1 + RECOVERED_AFTER { self.pause.0 } else { Duration::ZERO };
        let pause = (before * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        // Every node's relay loses the server at the same moment, so their attempts are spread out.
        self.pause = (pause, now + pause.mul_f64(0.5 + fastrand::f64() / 2.0));

        let error = match error {
            // A change has been lost, and only a list can make up for it.
            watcher::Error::WatchFailed(error @ kube::Error::SerdeError(_)) => {
                self.list_again();
                error
            }
            // A connection broke. The watcher resumes from where it was, and fails only if it cannot.
            watcher::Error::WatchFailed(_) => return,
            watcher::Error::WatchError(status) => kube::Error::Api(status),
            watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error) => error,
            error @ watcher::Error::NoResourceVersion => kube::Error::Service(error.into()),
        };
        match &error {
            // The server no longer has our resource version, or does not have it yet after a restore of etcd. The
            // watcher itself lists again only for a 410 that comes inside a watch.
            kube::Error::Api(status) if status.code == 410 || status.message.contains("Too large resource version") => {
                self.list_again();
            }
            _ => self.set_health(Err(explain(&error, T::RESOURCE))),
        }
    }

    fn list_again(&mut self) {
        self.events = watcher(self.api.clone(), self.config.clone()).boxed();
    }

    fn set_health(&mut self, health: Result<(), Failure>) {
        if self.health.replace(health.clone()).as_ref() != Some(&health) {
            self.changes.push_back(health.map_or_else(Change::Failing, |()| Change::Connected));
        }
    }
}

fn explain(error: &kube::Error, resource: Resource) -> Failure {
    let kube::Error::Api(status) = error else {
        let remedy = match error.source().and_then(|cause| cause.downcast_ref()) {
            // The account's files are missing or wrong, and the text has its own remedy.
            Some(CallError::Other(_)) => "",
            _ => "; check the API server, and the network between it and this pod",
        };
        let message = format!("cannot watch {resource}: {}{remedy}", http::root_cause(error));
        return Failure { missing: false, message };
    };
    let remedy = match status.code {
        401 => "check that the pod's service account still exists".into(),
        403 => format!("give the pod's service account the permissions to list and watch {resource}"),
        404 => "check that its CustomResourceDefinition is installed".into(),
        _ => "check the API server's health".to_owned(),
    };
    // A proxy in front of the server may answer with a whole page.
    let reason = String::from_iter(status.message.lines().next().unwrap_or_default().chars().take(300));
    let message = format!("cannot watch {resource}: the API server answered {} ({reason}); {remedy}", status.code);
    Failure { missing: status.code == 404, message }
}

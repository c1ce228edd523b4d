//! Carries the requests of the `kube` crate over our own HTTP client. So the binary has one set of TLS rules and no code
//! for kubeconfigs, no proxy is used, and each request has the account's current token and CA.

use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch::Sender;
use tokio::time::{sleep_until, timeout};

use super::api::{CallError, OwnPod, date_of, unanswered};

/// The timeout for one page of a list, and for the start of a watch. A busy server may queue a request for 15 s.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// The least time between two watches. The watcher resumes at once, even if a proxy ends every watch as it starts.
const WATCH_SPACING: Duration = Duration::from_secs(1);

/// What the responses' headers have shown, which the watcher does not pass on.
#[derive(Default)]
pub(super) struct Contact {
    /// The latest `Date` header, and when it arrived.
    pub clock: Option<(SystemTime, Instant)>,
    /// When the latest watch was accepted. Only a change of this field notifies the receiver.
    watch_started: Option<Instant>,
}

pub(super) fn client(account: OwnPod, contact: Sender<Contact>) -> kube::Client {
    let service = tower::service_fn(move |request: hyper::Request<_>| {
        get(account.clone(), request.uri().to_string(), contact.clone())
    });
    kube::Client::new(service, "")
}

async fn get(
    account: OwnPod,
    path: String,
    contact: Sender<Contact>,
) -> Result<hyper::Response<reqwest::Body>, CallError> {
    let is_watch = path.split(['?', '&']).any(|parameter| parameter == "watch=true");
    let previous = contact.borrow().watch_started.filter(|_| is_watch);
    if let Some(previous) = previous {
        sleep_until((previous + WATCH_SPACING).into()).await;
    }
    let request = account.api(None).await?.authorized(reqwest::Method::GET, &path);
    let request = if is_watch { request } else { request.timeout(ANSWER_TIMEOUT) };
    let response = timeout(ANSWER_TIMEOUT, request.send()).await.map_err(|_| CallError::timed_out(ANSWER_TIMEOUT))?;
    let response = response.map_err(unanswered)?;
    contact.send_if_modified(|contact| {
        let (now, accepted) = (Instant::now(), is_watch && response.status().is_success());
        contact.clock = date_of(&response).map(|date| (date, now)).or(contact.clock);
        contact.watch_started = accepted.then_some(now).or(contact.watch_started);
        accepted
    });
    Ok(response.into())
}

//! The background task that polls a source, or long-polls a relay, and publishes the source's state.

use std::time::Duration;

use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout_at};

use super::aws::Aws;
use super::azure::Azure;
use super::file::NoticeFile;
use super::gcp::Gcp;
use super::metadata::{NOTICE_POLL, PollError, PollResult, Service};
use super::pace::Pace;
use super::relayed::RelayClient;
use super::source::{Health, Notice, NoticeConfig, NoticeSource, SourceState};
use crate::os::duration::human;

const THROTTLED: &str = "the service answers 429, as it does when too many pods ask: \
                         run `runner-supervisor relay` on the node";

/// A source counts as lost after this long without an answer, even if it has not failed outright.
const NOTICE_SILENCE: Duration = Duration::from_secs(10);

impl NoticeConfig {
    /// Starts watching the source in a background task. The receiver is woken only when the state changes.
    pub fn watch(self) -> Receiver<SourceState> {
        let (sender, receiver) = channel(SourceState::default());
        let (watcher, service) = (Watcher { sender, pace: Pace::new(fastrand::Rng::new()) }, Service(self.endpoint));
        spawn_local(async move {
            let source = match self.source {
                NoticeSource::Relay(url) => return watcher.follow(RelayClient::new(Service(url))).await,
                NoticeSource::Aws => Polled::Aws(Aws::new(service)),
                NoticeSource::Gcp { window } => Polled::Gcp(Gcp::new(service, window)),
                NoticeSource::Azure => Polled::Azure(Azure::new(service)),
                NoticeSource::File(path) => Polled::File(NoticeFile::new(path)),
            };
            watcher.poll(source).await;
        });
        receiver
    }

    /// Returns the source's first answer, or a failing state that says why there is no answer.
    pub async fn read_once(self) -> SourceState {
        let mut states = self.watch();
        let end = Instant::now() + NOTICE_SILENCE * 2;
        match timeout_at(end, states.wait_for(|state| state.health != Health::Unknown)).await {
            Ok(Ok(state)) => state.clone(),
            _ => SourceState { notice: None, health: Health::Failing("the source has not said anything".into()) },
        }
    }
}

enum Polled {
    Aws(Aws),
    Gcp(Gcp),
    Azure(Azure),
    File(NoticeFile),
}

impl Polled {
    async fn poll(&mut self) -> PollResult {
        match self {
            Self::Aws(aws) => aws.poll().await,
            Self::Gcp(gcp) => gcp.poll().await,
            Self::Azure(azure) => azure.poll().await,
            Self::File(file) => file.poll().await,
        }
    }
}

struct Watcher {
    sender: Sender<SourceState>,
    pace: Pace,
}

impl Watcher {
    /// Polls a source for ever. A failed call is published at once. Throttling, and a call that hangs, are published as
    /// failures only once they have lasted for `NOTICE_SILENCE`.
    async fn poll(mut self, mut source: Polled) {
        let mut answered = Instant::now();
        loop {
            let mut poll = std::pin::pin!(source.poll());
            let result = match timeout_at(Instant::now() + NOTICE_SILENCE, &mut poll).await {
                Ok(result) => result,
                Err(_) => {
                    self.failed(format!("the source has not answered in {}", human(NOTICE_SILENCE)));
                    poll.await
                }
            };
            let pause = match result {
                Ok(notice) => {
                    answered = Instant::now();
                    self.publish(notice, Health::Working);
                    self.pace.after_poll()
                }
                Err(PollError::Throttled(named)) => {
                    if answered.elapsed() > NOTICE_SILENCE {
                        self.failed(THROTTLED.into());
                    }
                    self.pace.after_refusal(named)
                }
                Err(PollError::Failed(cause)) => {
                    self.failed(cause);
                    self.pace.after_poll()
                }
            };
            sleep(pause).await;
        }
    }

    /// Long-polls a relay for ever.
    async fn follow(mut self, mut relay: RelayClient) {
        let mut was_working = false;
        loop {
            let soonest_repeat = Instant::now() + NOTICE_POLL;
            let answer = relay.next().await;
            let is_working = answer.as_ref().is_ok_and(|(state, _)| state.health == Health::Working);
            let stayed_working = std::mem::replace(&mut was_working, is_working) && is_working;
            match answer {
                Ok((SourceState { notice, health }, has_changed)) => {
                    // A relay that has restarted knows no notice at first, and then dates a GCP preemption too late. So
                    // only a working relay can withdraw the known notice, and a less urgent notice replaces it only if
                    // the relay changed its state between two working answers in a row.
                    let overrules = if notice.is_some() { stayed_working && has_changed } else { is_working };
                    let known = self.sender.borrow().notice.filter(|_| !overrules);
                    self.publish(notice.into_iter().chain(known).min(), health);
                    // Another server at the relay's address may answer at once instead of holding the request, so pause
                    // to avoid a busy loop.
                    if !has_changed {
                        tokio::time::sleep_until(soonest_repeat).await;
                    }
                }
                Err(PollError::Throttled(named)) => {
                    self.failed("something answers 429 in the relay's place".into());
                    sleep(self.pace.after_refusal(named)).await;
                }
                Err(PollError::Failed(cause)) => {
                    self.failed(cause);
                    sleep(self.pace.after_poll()).await;
                }
            }
        }
    }

    /// Publishes the state if it has changed. A withdrawn notice is cleared, so that it ends no job, and so that a
    /// relay does not stop pods that start later.
    fn publish(&self, notice: Option<Notice>, health: Health) {
        let known = self.sender.borrow().notice;
        let is_same = notice.zip(known).is_some_and(|(notice, known)| notice.is_same_as(known));
        let new = SourceState { notice: if is_same { known } else { notice }, health };
        self.sender.send_if_modified(|state| std::mem::replace(state, new.clone()) != new);
    }

    fn failed(&self, cause: String) {
        let known = self.sender.borrow().notice;
        self.publish(known, Health::Failing(cause));
    }
}

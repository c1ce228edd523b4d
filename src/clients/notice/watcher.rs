//! The background task that polls a source, or long-polls a relay, and publishes the source's state.

use std::time::Duration;

use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::aws::Aws;
use super::azure::Azure;
use super::file::NoticeFile;
use super::gcp::Gcp;
use super::metadata::{NOTICE_POLL, PollError, PollResult, Service};
use super::pace::Pace;
use super::relayed::{RELAY_HOLD, RelayClient};
use super::source::{Health, NoticeConfig, NoticeSource, SourceState};
use crate::os::duration::human;
use crate::os::wait;

const THROTTLED: &str = "the service answers 429, as it does when too many pods ask: \
                         run `runner-supervisor relay` on the node";

/// A source counts as lost after this long without an answer, even if it has not failed outright.
const NOTICE_SILENCE: Duration = Duration::from_secs(10);
/// A pod that is stopping has its relay prove this often that it still answers. A held request would show a hung relay
/// only after `RELAY_HOLD`, which is all of Azure's warning.
const RELAY_CHECK_IN_A_STOP: Duration = Duration::from_secs(4);

impl NoticeConfig {
    /// Starts watching the source in a background task. The receiver is woken only when the state changes.
    pub fn watch(self) -> Receiver<SourceState> {
        self.watch_for_a_pod(channel(false).1)
    }

    /// The same as `watch`, for a pod. `is_stopping` says whether the pod has been asked to stop.
    pub fn watch_for_a_pod(self, is_stopping: Receiver<bool>) -> Receiver<SourceState> {
        let (sender, receiver) = channel(SourceState::default());
        let (watcher, service) = (Watcher { sender, pace: Pace::new(fastrand::Rng::new()) }, Service(self.endpoint));
        spawn_local(async move {
            let source = match self.source {
                NoticeSource::Relay(url) => {
                    return watcher.follow(RelayClient::new(Service(url), self.pod_uid), is_stopping).await;
                }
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
            _ => {
                SourceState { health: Health::Failing("the source has not said anything".into()), ..Default::default() }
            }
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
                    self.publish(SourceState { notice, health: Health::Working, ..SourceState::default() });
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
    async fn follow(mut self, mut relay: RelayClient, mut is_stopping: Receiver<bool>) {
        let (mut was_working, mut answered) = (false, Instant::now());
        loop {
            let (asked, is_held) = (Instant::now(), relay.is_up_to_date);
            let says_stopping = *is_stopping.borrow_and_update();
            let answer = tokio::select! {
                biased;
                answer = relay.next(says_stopping) => answer,
                () = time_to_check(&mut is_stopping, says_stopping), if is_held => continue,
            };
            let is_working = answer.as_ref().is_ok_and(|(state, _)| state.health == Health::Working);
            let stayed_working = std::mem::replace(&mut was_working, is_working) && is_working;
            if is_held || answer.is_ok() {
                answered = Instant::now();
            }
            let pause = match answer {
                Ok((state, has_changed)) => {
                    // A relay that has restarted knows no notice at first, and may then date one differently. So only a
                    // working relay can withdraw the known notice, and a less urgent notice replaces it only if the
                    // relay changed its state between two working answers in a row.
                    let overrules = if state.notice.is_some() { stayed_working && has_changed } else { is_working };
                    let known = self.sender.borrow().notice.filter(|_| !overrules);
                    self.publish(SourceState { notice: state.notice.into_iter().chain(known).min(), ..state });
                    // Another server at the relay's address may answer at once instead of holding the request, so pause
                    // to avoid a busy loop.
                    if has_changed || !is_held {
                        continue;
                    }
                    NOTICE_POLL.saturating_sub(asked.elapsed())
                }
                Err(PollError::Throttled(named)) => {
                    self.failed("something answers 429 in the relay's place".into());
                    self.pace.after_refusal(named)
                }
                Err(PollError::Failed(cause)) => {
                    self.failed(cause);
                    // A relay that restarts is found again at once, and a node that has none wakes an idle pod no more
                    // often than a relay would.
                    let patience = if *is_stopping.borrow() { Duration::ZERO } else { answered.elapsed() / 10 };
                    self.pace.after_poll().max(patience.min(RELAY_HOLD))
                }
            };
            let _ = timeout(pause, wait::changed(&mut is_stopping)).await;
        }
    }

    /// Publishes the state if it has changed. A withdrawn notice is cleared, so that it ends no job, and so that a
    /// relay does not stop pods that start later.
    fn publish(&self, mut new: SourceState) {
        let known = self.sender.borrow().clone();
        if new.notice.zip(known.notice).is_some_and(|(notice, known)| notice.is_same_as(known)) {
            new.notice = known.notice;
        }
        // A relay that has restarted is not working again until its own source has answered.
        if new.health == Health::Unknown && known.health != Health::Working {
            new.health = known.health;
        }
        // Neither a deletion nor an eviction can be withdrawn.
        (new.deletion, new.eviction) = (new.deletion.or(known.deletion), new.eviction.or(known.eviction));
        self.sender.send_if_modified(|state| std::mem::replace(state, new.clone()) != new);
    }

    fn failed(&self, cause: String) {
        let known = self.sender.borrow().clone();
        self.publish(SourceState { health: Health::Failing(cause), ..known });
    }
}

/// Waits until a held request should give way to one that the relay answers at once: as a stop begins, and at intervals
/// during it.
async fn time_to_check(is_stopping: &mut Receiver<bool>, was_stopping: bool) {
    if was_stopping { sleep(RELAY_CHECK_IN_A_STOP).await } else { wait::changed(is_stopping).await }
}

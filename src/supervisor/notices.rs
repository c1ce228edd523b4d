//! Turns each new state of the source of stop notices into the lifecycle's events: a notice or its withdrawal, the pod's
//! deletion or eviction, and the source's silence.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::watch;

use crate::clients::notice::{Cloud, Notice, NoticeConfig, PodDeletion, SourceState, time_left};
use crate::lifecycle::{Cause, Deletion, Eviction, PodReading, Request};
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::duration::human;
use crate::os::wait;

pub(super) struct Notices {
    states: watch::Receiver<SourceState>,
    known: SourceState,
    news: VecDeque<News>,
    is_stopping: watch::Sender<bool>,
    /// The machine's cloud and its spot warning, if an eviction there may grant more time than the machine has.
    spot: Option<(Cloud, Duration)>,
}

pub(super) enum News {
    Notice(Request),
    NoticeWithdrawn,
    PodDeleted(PodReading),
    PodEvicted(Eviction),
    /// The source has become unreadable or is readable again. `warning` is the most that a stop may now take.
    Health {
        warning: Option<Duration>,
    },
}

impl Notices {
    pub fn start(config: NoticeConfig) -> Self {
        let (is_stopping, receiver) = watch::channel(false);
        Self {
            states: config.watch_for_a_pod(receiver),
            known: SourceState::default(),
            news: VecDeque::new(),
            is_stopping,
            spot: Cloud::of_this_machine().and_then(|cloud| Some((cloud, cloud.spot_warning()?))),
        }
    }

    pub fn stop_requested(&self) {
        self.is_stopping.send_if_modified(|is_stopping| !std::mem::replace(is_stopping, true));
    }

    pub fn blind_spot(&self) -> Option<BlindSpot> {
        let note = self.spot.map(|(cloud, warning)| {
            format!(
                "This machine is on {cloud}, where a spot machine may go {0} after an eviction, so a stop gets only {0} \
                 until the source answers. Install the chart's relay, or use `inject --no-relay` for machines that are \
                 never reclaimed",
                human(warning)
            )
        });
        Some(BlindSpot { note, ..Source::StopNotice.lost(self.known.health.problem()?) })
    }

    /// Waits for the next piece of news. Safe to cancel.
    pub async fn next(&mut self) -> News {
        loop {
            if let Some(news) = self.news.pop_front() {
                return news;
            }
            wait::changed(&mut self.states).await;
            let state = self.states.borrow_and_update().clone();
            self.compare(state);
        }
    }

    fn compare(&mut self, new: SourceState) {
        let old = &self.known;
        if new.health != old.health {
            let warning = self.spot.filter(|_| new.health.problem().is_some()).map(|(_, warning)| warning);
            self.news.push_back(News::Health { warning });
        }
        // Each answer dates the same deletion a little differently.
        let undated = |state: &SourceState| state.deletion.clone().map(|it| (it.period, it.disruption));
        if undated(&new) != undated(old) {
            self.news.extend(new.deletion.as_ref().map(reading_of).map(News::PodDeleted));
        }
        if new.eviction != old.eviction {
            self.news.extend(new.eviction.as_deref().and_then(Eviction::of_message).map(News::PodEvicted));
        }
        if new.notice != old.notice {
            self.news.push_back(new.notice.map(request_of).map_or(News::NoticeWithdrawn, News::Notice));
        }
        self.known = new;
    }
}

fn reading_of(PodDeletion { period, pod_period, end, disruption }: &PodDeletion) -> PodReading {
    let cause = Cause::of_deletion(disruption.as_deref());
    PodReading { period: *pod_period, deletion: Some(Deletion { period: *period, left: time_left(*end), cause }) }
}

fn request_of(notice: Notice) -> Request {
    match notice {
        Notice::MachineEnds(end) => Request::MachineEnds { within: time_left(end) },
        Notice::MachineIsEnding => Request::MachineEnds { within: Duration::ZERO },
        Notice::Stop => Request::Notice,
        Notice::MachineLeaves => Request::MachineLeaves,
    }
}

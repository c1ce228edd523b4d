//! Keeps what the Kubernetes API and the node's relay have said about the pod's grace period, and decides when to ask
//! the API again.

use crate::lifecycle::action::Action;
use crate::lifecycle::report::Report;
use crate::lifecycle::stop::{CachedReading, GracePeriod, PodReading};
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::Turn;

#[derive(Debug)]
pub(super) struct PodGrace {
    /// The pod, with its first deletion. The kubelet keeps to that one whatever follows.
    pub known: Option<CachedReading>,
    /// The latest deletion that has cut the first one short.
    pub shortened: Option<CachedReading>,
    failure: Option<String>,
    read: ReadState,
}

#[derive(Debug, PartialEq, Eq)]
enum ReadState {
    /// The settings do not ask for the API to be read.
    Never,
    Due,
    InFlight,
    Answered {
        at: Time,
    },
}

impl PodGrace {
    pub fn new(setting: GracePeriod) -> Self {
        let read = if setting == GracePeriod::FromPod { ReadState::Due } else { ReadState::Never };
        Self { known: None, shortened: None, failure: None, read }
    }

    /// Makes a new read due at once. A read that is in flight is not waited for, since its answer may predate the
    /// deletion.
    pub fn stop_requested(&mut self) {
        if self.read != ReadState::Never {
            self.read = ReadState::Due;
        }
    }

    /// Retries the read if no read has succeeded yet. The start of a job is a moment when the supervisor is awake
    /// anyway.
    pub fn job_started(&mut self) {
        if self.known.is_none() && matches!(self.read, ReadState::Answered { .. }) {
            self.read = ReadState::Due;
        }
    }

    /// Records the API's answer, and reports the answer if it has changed. After a failure, the previous reading stays
    /// in force.
    pub fn answered<Own>(&mut self, answer: &Result<PodReading, String>, turn: &mut Turn<Own>) {
        self.read = ReadState::Answered { at: turn.now };
        let is_news = answer.as_ref().is_ok_and(|&reading| self.learn(reading, turn.now));
        let failure = answer.clone().err();
        if is_news || failure != self.failure {
            turn.report(Report::PodRead(answer.clone()));
        }
        self.failure = failure;
    }

    pub fn told_by_the_relay<Own>(&mut self, reading: PodReading, turn: &mut Turn<Own>) {
        if self.learn(reading, turn.now) {
            turn.report(Report::PodRead(Ok(reading)));
        }
    }

    /// Stores a reading, and returns whether it has a new period. Only such a reading moves a deadline: the API gives the
    /// time left in whole seconds, so recalculating from every answer would make the deadline drift.
    fn learn(&mut self, reading: PodReading, now: Time) -> bool {
        let new = Some(CachedReading { reading, since: now });
        let Some(first) = self.known.as_mut().and_then(|known| known.reading.deletion.as_mut()) else {
            let is_news = self.known.is_none_or(|known| known.reading != reading);
            self.known = if is_news { new } else { self.known };
            return is_news;
        };
        // A deletion is never undone or lengthened, so a reading that says so is stale.
        let Some(deletion) = reading.deletion else { return false };
        first.cause = first.cause.or_if_vague(deletion.cause);
        let latest = self.shortened.and_then(|second| second.reading.deletion).unwrap_or(*first);
        let is_news = deletion.period < latest.period;
        self.shortened = if is_news { new } else { self.shortened };
        is_news
    }

    pub fn advance<Own>(&mut self, draining: bool, turn: &mut Turn<Own>) {
        let due = match self.read {
            ReadState::Due => true,
            ReadState::Never | ReadState::InFlight => false,
            ReadState::Answered { at } => draining && turn.due(at + timeouts::POD_POLL),
        };
        if due {
            self.read = ReadState::InFlight;
            turn.act(Action::ReadPod);
        }
    }
}

//! Caches what the Kubernetes API has said about the pod's grace period, and decides when to ask again.

use crate::lifecycle::action::Action;
use crate::lifecycle::report::Report;
use crate::lifecycle::stop::{CachedReading, PodReading};
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::Turn;

#[derive(Debug)]
pub(super) struct PodGrace {
    pub known: Option<CachedReading>,
    failure: Option<String>,
    read: ReadState,
}

#[derive(Debug)]
enum ReadState {
    Due,
    InFlight,
    Answered { at: Time },
}

impl PodGrace {
    pub fn new() -> Self {
        Self { known: None, failure: None, read: ReadState::Due }
    }

    /// Makes a new read due at once. A read that is in flight is not waited for, since its answer may predate the
    /// deletion.
    pub fn stop_requested(&mut self) {
        self.read = ReadState::Due;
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
        // Only a change of period counts as a new reading. The API gives the time left in whole seconds, so
        // recalculating from every answer would make the deadline drift.
        let periods = |reading: PodReading| (reading.period, reading.deletion.map(|deletion| deletion.period));
        let news = answer.clone().ok().filter(|&new| self.known.is_none_or(|old| periods(old.reading) != periods(new)));
        self.known = news.map(|reading| CachedReading { reading, since: turn.now }).or(self.known);
        let failure = answer.clone().err();
        if news.is_some() || failure != self.failure {
            turn.report(Report::PodRead(answer.clone()));
        }
        self.failure = failure;
    }

    pub fn advance<Own>(&mut self, draining: bool, turn: &mut Turn<Own>) {
        let due = match self.read {
            ReadState::Due => true,
            ReadState::InFlight => false,
            ReadState::Answered { at } => draining && turn.due(at + timeouts::POD_POLL),
        };
        if due {
            self.read = ReadState::InFlight;
            turn.act(Action::ReadPod);
        }
    }
}

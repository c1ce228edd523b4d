//! What the Listener's log says of its polls for a job.
//!
//! It retries at three levels, each of which says when: single attempts, requests of up to four attempts, and rounds of
//! up to five requests.

use std::time::Duration;

use super::entry::Entry;
use super::texts::{poll, source};
use crate::lifecycle::{PollFailure, timeouts};

/// A registration is gone once GitHub has said so to a whole round of requests, with no other answer between.
const ANSWERS_OF_A_ROUND: u32 = 5;

#[derive(Debug, Default)]
pub struct PollTrace {
    failures: u32,
    /// None once anything has shown a connection.
    retry_in: Option<Duration>,
    cause: Cause,
    answers_not_found: u32,
}

/// Of the failure that the Listener is logging.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Cause {
    #[default]
    NoFailure,
    /// The next entry is the exception.
    Follows,
    Real,
}

impl PollTrace {
    pub fn failure(&self) -> Option<PollFailure> {
        let registration_unknown = self.answers_not_found >= ANSWERS_OF_A_ROUND;
        self.retry_in.map(|retry_in| PollFailure { number: self.failures, retry_in, registration_unknown })
    }

    pub fn connected(&mut self) {
        *self = Self { failures: self.failures, ..Self::default() };
    }

    pub fn entry(&mut self, entry: Entry) {
        let pause = match (entry.source, self.cause) {
            (source::HTTP_CLIENT, _) if entry.has(poll::ATTEMPT) && entry.has(poll::ROUTE) => {
                entry.number_after(poll::ATTEMPT_AGAIN)
            }
            (source::BROKER_CLIENT | source::BROKER_POLLING | source::GHES_POLLING, cause) => match cause {
                _ if entry.begins(poll::REQUEST_FAILED) || entry.begins(poll::ROUND_FAILED) => {
                    return self.cause = Cause::Follows;
                }
                // The Listener cancels its own poll at each job's start and end, and logs that as a failure too.
                Cause::Follows if entry.has(poll::CANCELLED) => return self.cause = Cause::NoFailure,
                Cause::Follows => {
                    let not_found = entry.has(poll::TOKEN_REFUSED) && entry.has(poll::NOT_FOUND);
                    self.answers_not_found = if not_found { self.answers_not_found + 1 } else { 0 };
                    return self.cause = Cause::Real;
                }
                Cause::Real => entry.number_after(poll::REQUEST_AGAIN).or(entry.number_after(poll::ROUND_AGAIN)),
                Cause::NoFailure => None,
            },
            _ => None,
        };
        if let Some(seconds) = pause {
            // The fraction is left out, since the locale decides how it is written.
            self.retry_in = Some(Duration::from_secs(seconds.into()).min(timeouts::SLOWEST_POLL_FAILURE));
            (self.failures, self.cause) = (self.failures + 1, Cause::NoFailure);
        }
    }
}

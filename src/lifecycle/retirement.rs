//! Reasons for a runner to stop that come from itself. None of them cuts a job short.

use std::time::Duration;

use super::turn::Turn;
use super::work::Work;
use super::{Reason, Time};

/// For a daemon that is only restarting.
const DOCKER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Retirement {
    docker_gone: Option<Time>,
}

impl Retirement {
    pub fn docker(&mut self, answers: bool, now: Time) {
        self.docker_gone = (!answers).then(|| self.docker_gone.unwrap_or(now));
    }

    pub fn due(&self, work: &Work, turn: &mut Turn) -> Option<Reason> {
        // A job may stop and start the daemon itself.
        (!work.busy() && self.docker_gone.is_some_and(|at| turn.due(at + DOCKER_PATIENCE)))
            .then_some(Reason::DockerLost)
    }
}

//! PID 1 of a sidecar container. It withholds SIGTERM from its command until the runner's supervisor releases the hold,
//! which is a lock on a file in the state dir.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::lifecycle::EXIT_DONE;
use crate::os::duration::human;
use crate::os::{Child, Signals, exit_code, keep_threads, off_loop};
use crate::state_dir::{HOLD_POLL, HoldState, Location, await_release};

/// A sidecar's command is killed this long after SIGTERM. dockerd gives its containers 10 s, and needs some itself.
const COMMAND_EXIT_TIMEOUT: Duration = Duration::from_secs(30);
/// A sidecar warns once it has seen no supervisor for this long. A slow pull of an image can take longer.
const OVERDUE_SUPERVISOR: Duration = Duration::from_secs(60);

/// The state dir's path and the state of its hold. None while no supervisor has used the state dir.
type Found = Option<(PathBuf, HoldState)>;

pub struct Sidecar {
    pub location: Location,
    /// `--stay`: outlive the runner, and stop only after SIGTERM.
    pub stay: bool,
    pub signals: Signals,
}

impl Sidecar {
    /// Whether the runner has already finished, so that the command need not start.
    pub fn too_late(&self) -> bool {
        !self.stay && matches!(self.location.find(), Some((_, HoldState::Released)))
    }

    /// Supervises `command` until it exits or is to be stopped, and returns the sidecar's exit code.
    ///
    /// The hold is watched from the start, and not only after SIGTERM, because waiting for it takes a thread and a job
    /// may later use up the pod's pids.
    pub async fn run(mut self, command: Child) -> u8 {
        let poll_hold = |last| poll_hold(self.location.clone(), last);
        let mut overdue = pin!(sleep(OVERDUE_SUPERVISOR));
        let mut presence = Presence::NotYet;
        let mut next_poll = pin!(poll_hold(None));
        let (mut held, mut stop_requested, mut interrupted) = (false, false, false);
        loop {
            let holding_back = held && stop_requested;
            tokio::select! {
                status = command.exited() => return exit_code(&Ok(status)),
                found = &mut next_poll => {
                    if found.is_some() {
                        if presence == Presence::WarnedOfAbsence {
                            info!("a supervisor has come after all, so the sidecar waits for it");
                        }
                        presence = Presence::Seen;
                    } else if stop_requested && presence == Presence::NotYet {
                        warn!("at the stop, {}", self.location.no_supervisor());
                    }
                    match (&found, held) {
                        (Some((_, HoldState::Held)), _) => held = true,
                        (_, false) if stop_requested => break info!("asked to stop, and no runner holds the sidecar"),
                        (Some(_), _) | (None, true) if stop_requested || !self.stay => {
                            break info!("released by the runner; stopping the sidecar");
                        }
                        _ => held = false,
                    }
                    next_poll.set(poll_hold(Some(found)));
                }
                () = &mut overdue, if presence == Presence::NotYet => {
                    warn!("after {}, {}", human(OVERDUE_SUPERVISOR), self.location.no_supervisor());
                    presence = Presence::WarnedOfAbsence;
                }
                signal = self.signals.next() => match signal {
                    libc::SIGINT if std::mem::replace(&mut interrupted, true) => break,
                    libc::SIGTERM | libc::SIGINT => {
                        stop_requested = true;
                        if !held {
                            next_poll.set(poll_hold(None));
                        }
                    }
                    other => command.signal(other),
                },
            }
            if held && stop_requested && !holding_back {
                info!("asked to stop; holding that back until the runner has finished");
            }
        }
        command.signal(libc::SIGTERM);
        if timeout(COMMAND_EXIT_TIMEOUT, command.exited()).await.is_err() {
            let waited = COMMAND_EXIT_TIMEOUT.as_secs();
            warn!("the sidecar's command is still there {waited} s after SIGTERM; killing it");
            command.signal(libc::SIGKILL);
        }
        // Any other status would fail a Job, or have the container restarted.
        EXIT_DONE
    }
}

/// Whether a supervisor has ever been in the state dir.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    NotYet,
    WarnedOfAbsence,
    Seen,
}

/// Reads the state of the hold. With no `last` result it reads at once. Otherwise it first waits until the state may
/// have changed.
async fn poll_hold(location: Location, last: Option<Found>) -> Found {
    match last {
        None => {}
        // A `flock` can only be waited for by blocking, which takes a thread.
        Some(Some((dir, HoldState::Held))) if keep_threads(1) => {
            let released = off_loop(move || await_release(&dir)).await;
            if released.is_err() {
                sleep(HOLD_POLL).await;
            }
        }
        Some(_) => sleep(HOLD_POLL).await,
    }
    off_loop(move || location.find_with_retry()).await
}

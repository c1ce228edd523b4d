//! PID 1 of a sidecar container. It withholds SIGTERM from its command until the runner's supervisor releases the hold,
//! which is a lock on a file in the state dir.

use std::ffi::c_int;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use tokio::time::sleep;
use tracing::{debug, info, warn};

use super::report::status::Status;
use crate::lifecycle::{EXIT_DONE, Phase};
use crate::os::duration::human;
use crate::os::{Child, Signals, exit_code, keep_threads, off_loop};
use crate::state_dir::{HOLD_POLL, HoldState, Location, await_release, read_status};

/// A sidecar's command is killed this long after SIGTERM. dockerd gives its containers 10 s, and needs some itself.
const COMMAND_EXIT_TIMEOUT: Duration = Duration::from_secs(30);
/// A sidecar warns once it has seen no supervisor for this long. A slow pull of an image can take longer.
const OVERDUE_SUPERVISOR: Duration = Duration::from_secs(60);
/// In a stop of the pod, even a starved runner has been told this long after a sidecar.
const RUNNER_TOLD: Duration = Duration::from_secs(10);
/// How often a sidecar that has been asked to stop reads the runner's status.
const STATUS_POLL: Duration = Duration::from_secs(2);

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
    pub async fn run(mut self, command: Child) -> u8 {
        let stop_signal = tokio::select! {
            status = command.exited() => return exit_code(&Ok(status)),
            signal = self.until_stop(|other| command.signal(other), async || {}) => signal,
        };
        command.signal(stop_signal);
        let pass_signals_on = async {
            loop {
                command.signal(self.signals.next().await);
            }
        };
        tokio::select! {
            _ = command.exited() => {}
            () = pass_signals_on => {}
            () = sleep(COMMAND_EXIT_TIMEOUT) => {
                let waited = COMMAND_EXIT_TIMEOUT.as_secs();
                warn!("the sidecar's command is still there {waited} s after its stop signal; killing it");
                command.signal(libc::SIGKILL);
            }
        }
        // Any other status would fail a Job, or have the container restarted.
        EXIT_DONE
    }

    /// Waits until the sidecar is to stop, and returns the signal that asked for that, or else SIGTERM. Meanwhile it
    /// gives any other signal to `on_signal`, and calls `on_release` each time that a runner has ended.
    ///
    /// The hold is watched from the start, and not only after SIGTERM, because waiting for it takes a thread and a job
    /// may later use up the pod's pids.
    pub async fn until_stop(&mut self, on_signal: impl Fn(c_int), on_release: impl AsyncFn()) -> c_int {
        let poll_hold = |last| poll_hold(self.location.clone(), last);
        let mut overdue = pin!(sleep(OVERDUE_SUPERVISOR));
        let mut stopped_alone = pin!(until_stopped_alone(self.location.clone()));
        let mut presence = Presence::NotYet;
        let mut next_poll = pin!(poll_hold(None));
        let (mut held, mut stop_signal, mut interrupted) = (false, None, false);
        loop {
            let stop_requested = stop_signal.is_some();
            let holding_back = held && stop_requested;
            tokio::select! {
                found = &mut next_poll => {
                    let is_first = found.is_some() && presence != Presence::Seen;
                    if found.is_some() {
                        if presence == Presence::WarnedOfAbsence {
                            info!("a supervisor has come after all, so the sidecar waits for it");
                        }
                        presence = Presence::Seen;
                    } else if stop_requested && presence == Presence::NotYet {
                        warn!("at the stop, {}", self.location.no_supervisor());
                    }
                    let was_held = std::mem::replace(&mut held, matches!(found, Some((_, HoldState::Held))));
                    let released = !held && (was_held || is_first);
                    if released {
                        on_release().await;
                    }
                    if (released && !self.stay) || (stop_requested && !held) {
                        break debug!("no runner holds the sidecar; stopping it");
                    }
                    next_poll.set(poll_hold(Some(found)));
                }
                // A sidecar that stays may be a native one, which starts long before the runner's image is pulled.
                () = &mut overdue, if presence == Presence::NotYet && !self.stay => {
                    warn!("after {}, {}", human(OVERDUE_SUPERVISOR), self.location.no_supervisor());
                    presence = Presence::WarnedOfAbsence;
                }
                () = &mut stopped_alone, if holding_back => break info!("the runner is not stopping, and has no job"),
                signal = self.signals.next() => match signal {
                    libc::SIGINT if std::mem::replace(&mut interrupted, true) => break,
                    libc::SIGTERM | libc::SIGINT => {
                        stop_signal.get_or_insert(signal);
                        if !held {
                            next_poll.set(poll_hold(None));
                        }
                    }
                    other => on_signal(other),
                },
            }
            if held && stop_signal.is_some() && !holding_back {
                info!("asked to stop; holding that back until the runner has finished");
            }
        }
        stop_signal.unwrap_or(libc::SIGTERM)
    }
}

/// Returns once it is clear that a sidecar is being stopped without its pod, as after a failed liveness probe, and no
/// job needs it. In a stop of the pod the runner is told at the same moment as the sidecar.
pub async fn until_stopped_alone(location: Location) {
    sleep(RUNNER_TOLD).await;
    loop {
        let location = location.clone();
        let status = off_loop(move || Status::parse(&read_status(&location.find()?.0).ok()?)).await;
        let carries_on = [Phase::Starting, Phase::Idle, Phase::Disconnected].map(Phase::name);
        if status.is_some_and(|(status, _)| carries_on.contains(&status.phase.as_str())) {
            return;
        }
        sleep(STATUS_POLL).await;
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

//! PID 1 of a sidecar: keeps SIGTERM from its command until the runner's supervisor lets go.

use std::time::Duration;

use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::handshake::{HoldState, Places, wait_while_held};
use crate::lifecycle::EXIT_DONE;
use crate::process::{Child, Signals, exit_code};
use crate::wait;

/// dockerd gives its containers 10 s, and needs a little more itself.
const EXIT_PATIENCE: Duration = Duration::from_secs(30);
/// The state dir itself may not exist yet, so there is nothing to watch. A `hold` stays once it
/// has appeared, so a late look misses nothing.
const LOOK_FOR_SUPERVISOR: Duration = Duration::from_millis(100);

pub struct Sidecar {
    pub places: Places,
    /// Outlive the runner, and stop only after SIGTERM.
    pub stay: bool,
    pub signals: Signals,
}

impl Sidecar {
    /// Whether the runner has come and gone, so that the command need not start.
    pub fn too_late(&self) -> bool {
        !self.stay && self.state() == Some(HoldState::Released)
    }

    pub async fn run(mut self, command: Child) -> u8 {
        let mut release = (!self.stay).then(|| self.watch_for_release());
        let mut interrupted = false;
        loop {
            tokio::select! {
                status = command.exited() => return exit_code(&Ok(status)),
                _ = wait::or_never(release.as_mut()) => {
                    info!("released by the runner; stopping the sidecar");
                    break;
                }
                signal = self.signals.next() => match signal {
                    libc::SIGINT if std::mem::replace(&mut interrupted, true) => break,
                    libc::SIGTERM | libc::SIGINT if self.state() == Some(HoldState::Held) => {
                        info!("asked to stop; holding that back until the runner has finished");
                        release.get_or_insert_with(|| self.watch_for_release());
                    }
                    libc::SIGTERM | libc::SIGINT => {
                        info!("asked to stop, and no runner holds the sidecar");
                        break;
                    }
                    other => _ = command.signal(other),
                },
            }
        }
        command.signal(libc::SIGTERM);
        if timeout(EXIT_PATIENCE, command.exited()).await.is_err() {
            warn!("the sidecar's command is still there {} s after SIGTERM; killing it", EXIT_PATIENCE.as_secs());
            command.signal(libc::SIGKILL);
        }
        // Any other status would fail a Job, or have the container restarted.
        EXIT_DONE
    }

    fn state(&self) -> Option<HoldState> {
        self.places.find().map(|(_, state)| state)
    }

    /// `flock` can only be waited for by blocking, so it gets a thread.
    fn watch_for_release(&self) -> JoinHandle<()> {
        let (places, stay) = (self.places.clone(), self.stay);
        spawn_blocking(move || {
            while !wait_while_held(&places) && !stay {
                std::thread::sleep(LOOK_FOR_SUPERVISOR);
            }
        })
    }
}

//! The supervisor's side of the state dir: claims the directory, and restores any of its files that a job deletes.

use std::collections::VecDeque;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::unistd::geteuid;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tracing::{info, warn};

use super::control::Control;
use super::hold::{self, HOLD, Hold, HoldState};
use super::location::{Location, private_dir};
use super::protocol::{SOCKET, STATUS, at_socket};
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::files::{self, REPAIR_DELAY};
use crate::os::{UNWATCHED_FILES_POLL, WatchedFiles, lock, off_loop, wait};

/// The most `hold` files that are kept locked. A sidecar may still be blocked on a `hold` that has since been deleted
/// or replaced, so earlier files stay locked too.
const MAX_HOLDS: usize = 16;

/// Without inotify, the state dir is polled this often, so that a repair comes within a client's `AWAITED_REPAIR`.
const UNWATCHED_STATE_DIR_POLL: Duration = Duration::from_millis(150);

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error("{}; give each its own RUNNER_STATE_DIR", self.cause())]
    Taken(PathBuf),
    #[error("{}; mount a volume that this user can write to, and name it in RUNNER_STATE_DIR", self.cause())]
    Unusable(PathBuf, io::Error),
}

impl ClaimError {
    pub fn cause(&self) -> String {
        match self {
            Self::Taken(dir) => format!("another supervisor is using {}", dir.display()),
            Self::Unusable(dir, error) => format!("cannot use {} as the state dir: {error}", dir.display()),
        }
    }
}

pub struct StateDir {
    claim: Arc<Claim>,
    upkeep: mpsc::Receiver<Upkeep>,
}

/// The outcome of an attempt to repair the state dir. The receiver must write the status file again.
pub struct Upkeep {
    pub socket: Option<UnixListener>,
    pub lost: Option<BlindSpot>,
}

struct Claim {
    path: PathBuf,
    /// This mutex is never held during disk access, because the event loop locks it to release the sidecars.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    holds: VecDeque<Hold>,
    released: bool,
    /// The inodes of the `hold` and the socket that we created. `socket` stays None on a file system that allows no
    /// sockets.
    hold: Option<u64>,
    socket: Option<u64>,
}

impl StateDir {
    /// Claims the first usable candidate directory. If none is usable, returns the error for the first.
    pub fn claim(location: &Location, files: WatchedFiles) -> Result<(Self, Control), ClaimError> {
        let mut first_error = None;
        for path in location.candidates() {
            let claim = Arc::new(Claim { path, state: Mutex::default() });
            match claim.take() {
                Ok(socket) => {
                    let (mut control, (sender, upkeep)) = (Control::none(), mpsc::channel(1));
                    socket.into_iter().for_each(|socket| control.listen_on(socket));
                    tokio::task::spawn_local(claim.clone().maintain(files, sender));
                    return Ok((Self { claim, upkeep }, control));
                }
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or_else(|| ClaimError::Taken(PathBuf::new())))
    }

    pub fn path(&self) -> &Path {
        &self.claim.path
    }

    /// Waits for the next attempt to repair the state dir. Safe to cancel.
    pub async fn upkeep(&mut self) -> Upkeep {
        wait::or_never(self.upkeep.recv().await.map(std::future::ready)).await
    }

    pub fn release(&self) {
        let mut state = lock(&self.claim.state);
        state.released = true;
        state.holds.iter().rev().for_each(Hold::release);
    }
}

impl Claim {
    /// Watches the state dir, repairs any damage, and sends the outcome of each repair to `upkeep`.
    async fn maintain(self: Arc<Self>, files: WatchedFiles, upkeep: mpsc::Sender<Upkeep>) {
        let (mut polling, mut lost, mut damaged_meanwhile) = (false, false, false);
        loop {
            tokio::select! {
                () = files.changed() => {}
                () = async {}, if std::mem::take(&mut damaged_meanwhile) && !lost => {}
                () = sleep(UNWATCHED_FILES_POLL), if lost => {}
                () = sleep(UNWATCHED_STATE_DIR_POLL), if polling && !lost => {}
            }
            let (claim, watched) = (self.clone(), files.clone());
            let check = off_loop(move || {
                let polling = watched.set(std::slice::from_ref(&claim.path)).is_err();
                (polling, claim.is_intact(), claim.inode(STATUS).is_some())
            });
            let (intact, has_status);
            (polling, intact, has_status) = check.await;
            if intact && has_status && !lost {
                continue;
            }
            sleep(REPAIR_DELAY).await;
            let (claim, watched) = (self.clone(), files.clone());
            let repair = off_loop(move || {
                let result = if intact { Ok(None) } else { claim.take() };
                let _ = watched.set(std::slice::from_ref(&claim.path));
                // Check again after the repair: a directory that was deleted just before `set` cannot be watched, so no
                // event would report its deletion.
                (result, !claim.is_intact(), claim.inode(STATUS).is_some())
            });
            let (result, has_status);
            (result, damaged_meanwhile, has_status) = repair.await;
            // If the status file was only waiting to be written, as at start-up, it need not be written again.
            if intact && has_status && !lost {
                continue;
            }
            lost = result.is_err();
            if !intact && !lost {
                info!("something has deleted files in {}; they are back", self.path.display());
            }
            let lost = result.as_ref().err().map(|error| Source::StateDir.lost(error.cause()));
            let _ = upkeep.send(Upkeep { socket: result.ok().flatten(), lost }).await;
        }
    }

    fn inode(&self, name: &str) -> Option<u64> {
        fs::symlink_metadata(self.path.join(name)).ok().map(|metadata| metadata.ino())
    }

    fn is_intact(&self) -> bool {
        self.has_hold() && self.has_socket()
    }

    fn has_hold(&self) -> bool {
        self.inode(HOLD).is_some_and(|inode| lock(&self.state).hold == Some(inode))
    }

    fn has_socket(&self) -> bool {
        self.inode(SOCKET) == lock(&self.state).socket
    }

    /// Creates the directory, the socket and the `hold`, where they are missing or are not the ones that we created.
    /// Returns the socket if it is new. May block.
    fn take(&self) -> Result<Option<UnixListener>, ClaimError> {
        let (path, unusable) = (&self.path, |error| ClaimError::Unusable(self.path.clone(), error));
        // The directory is readable by all, because a sidecar may run as another user.
        files::make_dir(path, 0o755).map_err(unusable)?;
        if *path == private_dir() && fs::symlink_metadata(path).map_err(unusable)?.uid() != geteuid().as_raw() {
            return Err(unusable(io::Error::other("it belongs to another user")));
        }
        // If two supervisors start together, one gets this lock and the other finds the directory taken.
        let (dir, first_time) = (File::open(path).map_err(unusable)?, lock(&self.state).hold.is_none());
        let contested = matches!(dir.try_lock(), Err(fs::TryLockError::WouldBlock));
        let state = if first_time { hold::state(path) } else { hold::state_of_file(path) };
        if contested || (state == Some(HoldState::Held) && !self.has_hold()) {
            return Err(ClaimError::Taken(path.clone()));
        }
        if first_time {
            let _ = fs::remove_file(path.join(STATUS));
        }
        // The socket is created first, so that a client which sees the `hold` can connect.
        let socket = (first_time || !self.has_socket()).then(|| bind(path));
        if !self.has_hold() {
            self.keep(Hold::take(path).map_err(unusable)?);
        }
        let inode = self.inode(SOCKET);
        lock(&self.state).socket = inode;
        // A missing socket is not fatal: `prestop` then returns at once, and the SIGTERM that follows starts the stop.
        Ok(socket.and_then(|socket| {
            let path = path.join(SOCKET);
            socket
                .inspect_err(|error| warn!("cannot listen on {}: {error}; `prestop` will not wait", path.display()))
                .ok()
        }))
    }

    fn keep(&self, hold: Hold) {
        let inode = hold.file.metadata().ok().map(|metadata| metadata.ino());
        let mut state = lock(&self.state);
        if state.released {
            hold.release();
        }
        state.hold = inode;
        state.holds.push_back(hold);
        let oldest = (state.holds.len() > MAX_HOLDS).then(|| state.holds.pop_front());
        drop(state);
        drop(oldest);
    }
}

fn bind(dir: &Path) -> io::Result<UnixListener> {
    let _ = fs::remove_file(dir.join(SOCKET));
    let socket = at_socket(dir, UnixListener::bind)?;
    fs::set_permissions(dir.join(SOCKET), Permissions::from_mode(0o600)).map(|()| socket)
}

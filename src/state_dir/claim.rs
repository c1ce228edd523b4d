//! The state dir, from the supervisor's side: claiming it, and putting back whatever a job deletes of it.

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

/// A sidecar may be blocked on any `hold` that there has been, so each stays locked, up to this many.
const MOST_HOLDS: usize = 16;

/// Without inotify, the state dir is looked at this often, so that its repair comes within `AWAITED_REPAIR`.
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

/// Comes after a repair, or an attempt at one. The status has to be written again.
pub struct Upkeep {
    pub socket: Option<UnixListener>,
    pub lost: Option<BlindSpot>,
}

struct Claim {
    path: PathBuf,
    /// Never locked across work on the disk, since the loop takes it for the release.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    holds: VecDeque<Hold>,
    released: bool,
    /// The inodes that are ours. A file system may allow no socket.
    hold: Option<u64>,
    socket: Option<u64>,
}

impl StateDir {
    /// Takes the first usable place, or returns what was wrong with the first.
    pub fn claim(location: &Location, files: WatchedFiles) -> Result<(Self, Control), ClaimError> {
        let mut first_error = None;
        for path in location.candidates() {
            let claim = Arc::new(Claim { path, state: Mutex::default() });
            match claim.take() {
                Ok(socket) => {
                    let (mut control, (sender, upkeep)) = (Control::none(), mpsc::channel(1));
                    socket.into_iter().for_each(|socket| control.listen_on(socket));
                    tokio::task::spawn_local(claim.clone().keep_up(files, sender));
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

    /// Safe to cancel.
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
    async fn keep_up(self: Arc<Self>, files: WatchedFiles, upkeep: mpsc::Sender<Upkeep>) {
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
                // A directory that was deleted just before cannot be watched, so no event will tell of it.
                (result, !claim.is_intact(), claim.inode(STATUS).is_some())
            });
            let (result, has_status);
            (result, damaged_meanwhile, has_status) = repair.await;
            // A status that was only on its way, as the first one is, needs no second write.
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

    /// Makes whatever is not there, or not ours. Returns the socket if it is a new one. May block.
    fn take(&self) -> Result<Option<UnixListener>, ClaimError> {
        let (path, unusable) = (&self.path, |error| ClaimError::Unusable(self.path.clone(), error));
        // A sidecar may run as another user.
        files::make_dir(path, 0o755).map_err(unusable)?;
        if *path == private_dir() && fs::symlink_metadata(path).map_err(unusable)?.uid() != geteuid().as_raw() {
            return Err(unusable(io::Error::other("it belongs to another user")));
        }
        // Of two supervisors that start together, one gets this lock and the other finds the place taken.
        let (dir, first_time) = (File::open(path).map_err(unusable)?, lock(&self.state).hold.is_none());
        let contested = matches!(dir.try_lock(), Err(fs::TryLockError::WouldBlock));
        let state = if first_time { hold::state(path) } else { hold::state_of_file(path) };
        if contested || (state == Some(HoldState::Held) && !self.has_hold()) {
            return Err(ClaimError::Taken(path.clone()));
        }
        if first_time {
            let _ = fs::remove_file(path.join(STATUS));
        }
        // The socket first: whoever sees the hold can connect.
        let socket = (first_time || !self.has_socket()).then(|| bind(path));
        if !self.has_hold() {
            self.keep(Hold::take(path).map_err(unusable)?);
        }
        let inode = self.inode(SOCKET);
        lock(&self.state).socket = inode;
        // Without the socket `prestop` returns at once, and the SIGTERM after it starts the stop.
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
        let oldest = (state.holds.len() > MOST_HOLDS).then(|| state.holds.pop_front());
        drop(state);
        drop(oldest);
    }
}

fn bind(dir: &Path) -> io::Result<UnixListener> {
    let _ = fs::remove_file(dir.join(SOCKET));
    let socket = at_socket(dir, UnixListener::bind)?;
    fs::set_permissions(dir.join(SOCKET), Permissions::from_mode(0o600)).map(|()| socket)
}

//! The clients' side of the state dir: `prestop` requests a stop, `status` reads the status, and `sidecar-prestop`
//! waits for the release.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use tracing::warn;

use super::hold::{HOLD_POLL, HoldState, await_release};
use super::location::{Location, is_missing, retry_until_repaired};
use super::protocol::{Request, Response, STATUS, at_socket};
use crate::os::wait::SLOW_CLIENT;
use crate::os::{container, files};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StopRequest {
    /// The time left until the machine goes away.
    pub within: Option<Duration>,
    /// The client is the kubelet's own preStop hook.
    pub kubelet: bool,
}

/// The connection on which a stop request has been sent.
pub struct RequestedStop(UnixStream);

/// Asks the supervisor to stop, without waiting for an answer.
pub fn request_stop(dir: &Path, request: StopRequest) -> io::Result<RequestedStop> {
    let mut stream = retry_until_repaired(|| at_socket(dir, UnixStream::connect), is_missing)?;
    let within_ms = request.within.map(|within| within.as_millis() as u64);
    stream.write_all(Request::Stop { within_ms, kubelet: request.kubelet }.line().as_bytes())?;
    Ok(RequestedStop(stream))
}

impl RequestedStop {
    /// Blocks until the request is accepted and, with `to_the_end`, until the stop is over. Returns false if the
    /// supervisor went away before it accepted the request.
    pub fn await_answers(self, to_the_end: bool) -> bool {
        let mut answers = BufReader::new(self.0).lines().map(|line| serde_json::from_str(&line.ok()?).ok());
        let accepted = answers.next().flatten() == Some(Response::Accepted);
        if accepted && to_the_end {
            answers.next();
        }
        // The supervisor waits for this socket to close before it exits. Leaving the close to our own exit means that
        // our exit status is already fixed by then, and that the container's own hook has ended.
        std::mem::forget(answers);
        accepted
    }
}

pub(super) fn ask_status(dir: &Path) -> io::Result<Vec<u8>> {
    let mut stream = at_socket(dir, UnixStream::connect)?;
    stream.set_read_timeout(Some(SLOW_CLIENT))?;
    stream.write_all(Request::Status.line().as_bytes())?;
    let mut answer = Vec::new();
    BufReader::new(stream.take(files::SMALL_FILE_LIMIT)).read_until(b'\n', &mut answer)?;
    Ok(answer)
}

/// Asks the supervisor for its status, which also shows that the supervisor is not stuck. Falls back to `status.json`
/// for a sidecar of another user, and for any client after the supervisor has exited.
pub fn read_status(dir: &Path) -> io::Result<Vec<u8>> {
    let read = || match ask_status(dir) {
        Ok(answer) if !answer.is_empty() => Ok(answer),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(io::Error::other("the supervisor does not answer"))
        }
        Ok(_) | Err(_) => files::read_small(&dir.join(STATUS)),
    };
    retry_until_repaired(read, is_missing)
}

/// Blocks while a supervisor holds any candidate directory. Warns if no supervisor has ever used one.
pub fn wait_while_held(location: &Location) {
    let mut found = location.find_with_retry();
    if found.is_none() {
        let warning = location.no_supervisor();
        warn!("{warning}");
        container::write_to_log(&format!("runner-supervisor sidecar-prestop: {warning}"));
    }
    while let Some((dir, HoldState::Held)) = found {
        await_release(&dir).unwrap_or_else(|_| std::thread::sleep(HOLD_POLL));
        found = location.find_with_retry();
    }
}

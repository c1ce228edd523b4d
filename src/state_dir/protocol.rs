//! What the supervisor and its clients share: the messages on `control.sock`, which are one line of JSON each, the path
//! to that socket, and the `status.json` file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::os::files;

pub const SOCKET: &str = "control.sock";
/// The longest socket path that is used directly. `sun_path` holds 108 bytes.
const LONGEST_PATH: usize = 100;

/// The format version of `status.json` and of the lines on `control.sock`.
pub const FORMAT_VERSION: u32 = 1;
pub(super) const STATUS: &str = "status.json";

/// A request with its format version. A supervisor ignores fields that it does not know, so an older supervisor treats
/// the kubelet's hook as a plain `prestop`.
#[derive(Serialize, Deserialize)]
pub struct RequestLine {
    version: u32,
    #[serde(flatten)]
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "lowercase")]
pub enum Request {
    Stop {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        within_ms: Option<u64>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        kubelet: bool,
    },
    /// Asks for the status. The reply is the status JSON, and not a `Response`.
    Status,
}

/// The supervisor's reply. A stop request gets one response when it is accepted, and another when the stop is over.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Response {
    Accepted,
    Stopped,
    Refused,
}

impl Request {
    pub fn line(self) -> String {
        line(&RequestLine { version: FORMAT_VERSION, request: self })
    }
}

impl Response {
    pub fn line(self) -> String {
        line(&self)
    }
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default() + "\n"
}

/// Calls `open` with a path to the socket in `dir`. A path that is too long for a socket address is replaced by a path
/// through `/proc/self/fd`.
pub fn at_socket<T>(dir: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join(SOCKET);
    if path.as_os_str().len() <= LONGEST_PATH {
        return open(path);
    }
    let dir = File::open(dir)?;
    open(format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()).into())
}

/// Replaces `status.json` atomically. May block.
pub fn write_status(dir: &Path, json: &str) -> io::Result<()> {
    files::replace(&dir.join(STATUS), 0o644, json.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Older clients compare a response with this text, byte for byte.
    #[test]
    fn the_lines_are_those_of_format_1() {
        assert_eq!(Response::Accepted.line(), "{\"state\":\"accepted\"}\n");
        assert_eq!(Request::Status.line(), "{\"version\":1,\"request\":\"status\"}\n");
        let later = r#"{"version": 2, "request": "stop", "within_ms": 5, "new": []}"#;
        let request = serde_json::from_str::<RequestLine>(later).unwrap().request;
        assert_eq!(request.line(), "{\"version\":1,\"request\":\"stop\",\"within_ms\":5}\n");
    }
}

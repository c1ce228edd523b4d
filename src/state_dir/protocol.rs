//! The lines on `control.sock`, one JSON object each, and the way to that socket.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::os::files;

pub const SOCKET: &str = "control.sock";
/// `sun_path` holds 108 bytes.
const LONGEST_PATH: usize = 100;

/// Of `status.json` and of the lines on `control.sock`.
pub const FORMAT_VERSION: u32 = 1;
pub(super) const STATUS: &str = "status.json";

/// A field that a supervisor does not know is passed over, so to an older one the kubelet's hook is an ordinary one.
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
    /// Answered by the status itself.
    Status,
}

/// A request for a stop gets one answer when it is accepted, and another when the stop is over.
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

pub fn at_socket<T>(dir: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = dir.join(SOCKET);
    if path.as_os_str().len() <= LONGEST_PATH {
        return open(path);
    }
    let dir = File::open(dir)?;
    open(format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()).into())
}

/// May block.
pub fn write_status(dir: &Path, json: &str) -> io::Result<()> {
    files::replace(&dir.join(STATUS), 0o644, json.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Older clients compare an answer with this text, byte for byte.
    #[test]
    fn the_lines_are_those_of_format_1() {
        assert_eq!(Response::Accepted.line(), "{\"state\":\"accepted\"}\n");
        assert_eq!(Request::Status.line(), "{\"version\":1,\"request\":\"status\"}\n");
        let later = r#"{"version": 2, "request": "stop", "within_ms": 5, "new": []}"#;
        let request = serde_json::from_str::<RequestLine>(later).unwrap().request;
        assert_eq!(request.line(), "{\"version\":1,\"request\":\"stop\",\"within_ms\":5}\n");
    }
}

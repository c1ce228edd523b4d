//! A blocking HTTP/1.1 client and server on top of hyper.

pub mod client;
pub mod server;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use hyper::{HeaderMap, StatusCode};
use serde_json::Value;
use tokio::net::UnixStream;

/// HTTP headers, with their names in lower case.
pub type Headers = BTreeMap<String, String>;

pub struct Request {
    pub method: String,
    /// The host that was asked for, if the request was addressed to a proxy.
    pub proxied_host: Option<String>,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Request {
    /// The body as JSON, or `Null` if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// The `Authorization` header's scheme, in lower case, and its credential.
    pub fn authorization(&self) -> (String, &str) {
        let header = self.headers.get("authorization");
        let (scheme, credential) = header.and_then(|h| h.split_once(' ')).unwrap_or_default();
        (scheme.to_lowercase(), credential)
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Response {
    pub fn empty(status: u16) -> Self {
        Self { status, headers: Headers::new(), body: Vec::new() }
    }

    pub fn with_json(status: u16, body: Value) -> Self {
        let mut response = Self::empty(status);
        response.body = body.to_string().into();
        response.header("Content-Type", "application/json; charset=utf-8")
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_string());
        self
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body as JSON, or `Null` if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// The status's reason phrase, such as `Not Found`, which the runner quotes in its errors.
    pub fn reason(&self) -> &'static str {
        StatusCode::from_u16(self.status).ok().and_then(|status| status.canonical_reason()).unwrap_or("Unknown")
    }
}

/// The host and the rest of an `http://` URL.
pub fn split_url(url: &str) -> Option<(&str, &str)> {
    let rest = url.strip_prefix("http://")?;
    Some(rest.find('/').map_or((rest, "/"), |at| rest.split_at(at)))
}

pub fn parse_form(form: &[u8]) -> BTreeMap<String, String> {
    form_urlencoded::parse(form).into_owned().collect()
}

pub fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// A JSON string's text; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array's items; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn collect_headers(headers: &HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())).collect()
}

/// Runs the async function `talk` with the socket, blocking this thread. The socket may be a TCP socket too, since
/// `UnixStream` makes only system calls that work on both kinds.
fn with_socket<T>(socket: OwnedFd, talk: impl AsyncFnOnce(UnixStream) -> io::Result<T>) -> io::Result<T> {
    let socket = std::os::unix::net::UnixStream::from(socket);
    socket.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { talk(UnixStream::from_std(socket)?).await })
}

/// Polls `holds` until it is true. The first check comes after one sleep.
async fn until(holds: impl Fn() -> bool) {
    loop {
        tokio::time::sleep(client::CANCEL_CHECK).await;
        if holds() {
            return;
        }
    }
}

//! Checks a docker daemon through its HTTP API, so that the image needs no `docker` command.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Response;

use crate::clients::http::{self, Tls};

/// The event stream, with the filter `{"type":["daemon"]}`. That leaves only the daemon's own events, which are rare.
const QUIET_EVENTS: &str = "/events?filters=%7B%22type%22%3A%5B%22daemon%22%5D%7D";

/// The timeout for a ping.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The interval between pings when the daemon's event stream cannot be opened.
const DOCKER_POLL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    Tcp { host: String, port: Option<u16> },
}

impl Default for Address {
    fn default() -> Self {
        Self::Unix("/var/run/docker.sock".into())
    }
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(path) = text.strip_prefix("unix://") {
            return Some(Self::Unix(path.into()));
        }
        let url = url::Url::parse(&if text.contains("://") { text.to_owned() } else { format!("tcp://{text}") })
            .ok()
            .filter(|url| url.scheme() == "tcp" && !url[url::Position::BeforePath..].contains('@'))?;
        Some(Self::Tcp { host: url.host_str()?.to_owned(), port: url.port() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub address: Address,
    /// The TLS settings, which apply only to a TCP address.
    pub tls: Option<Tls>,
}

impl Endpoint {
    pub async fn ping(&self) -> Result<(), String> {
        tokio::time::timeout(PING_TIMEOUT, self.get("/_ping")).await.map_err(|_| "no answer".to_owned())?.map(drop)
    }

    /// Waits until the daemon may have gone, so that the caller should ping it again. The wait holds an event stream
    /// open, which costs no wakeups and ends when the daemon exits. Without a stream it lasts `DOCKER_POLL`.
    pub async fn wait_for_disconnect(&self) {
        match self.get(QUIET_EVENTS).await {
            Ok(mut events) => while matches!(events.chunk().await, Ok(Some(_))) {},
            Err(_) => tokio::time::sleep(DOCKER_POLL).await,
        }
    }

    async fn get(&self, path: &str) -> Result<Response, String> {
        let (builder, base) = match (&self.address, &self.tls) {
            (Address::Unix(socket), _) => (http::plain()?.unix_socket(socket.as_path()), "http://docker".to_owned()),
            (Address::Tcp { host, port }, None) => (http::plain()?, format!("http://{host}:{}", port.unwrap_or(2375))),
            (Address::Tcp { host, port }, Some(tls)) => {
                (http::client(tls).await?, format!("https://{host}:{}", port.unwrap_or(2376)))
            }
        };
        async { builder.build()?.get(base + path).send().await?.error_for_status() }.await.map_err(http::describe)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(out, "unix://{}", path.display()),
            Self::Tcp { host, port: None } => write!(out, "tcp://{host}"),
            Self::Tcp { host, port: Some(port) } => write!(out, "tcp://{host}:{port}"),
        }
    }
}

//! The daemon's own HTTP API, which needs no `docker` command in the image.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Response;

use crate::clients::http::{self, Tls};

/// `{"type":["daemon"]}`: events of the daemon itself, of which there are next to none.
const QUIET_EVENTS: &str = "/events?filters=%7B%22type%22%3A%5B%22daemon%22%5D%7D";

/// A ping of docker is given up after this long.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// A daemon that has no event stream to hold on to is pinged this often.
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
    /// Only over TCP.
    pub tls: Option<Tls>,
}

impl Endpoint {
    pub async fn ping(&self) -> Result<(), String> {
        tokio::time::timeout(PING_TIMEOUT, self.get("/_ping")).await.map_err(|_| "no answer".to_owned())?.map(drop)
    }

    /// Returns when a ping is worth making again. An open stream costs no wakeups, and ends with the daemon.
    pub async fn await_doubt(&self) {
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

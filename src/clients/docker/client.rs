//! Checks a docker daemon through its HTTP API, so that the image needs no `docker` command.

use std::net::{IpAddr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use reqwest::Response;
use serde_json::Value;
use tokio::net::UnixStream;

use crate::clients::http::{self, Tls};
use crate::os::off_loop;

/// The event stream, with the filter `{"type":["daemon"]}`. That leaves only the daemon's own events, which are rare.
const QUIET_EVENTS: &str = "/events?filters=%7B%22type%22%3A%5B%22daemon%22%5D%7D";

/// The event stream, with the filter `{"type":["container"],"event":["start","kill","die"]}`.
const CONTAINER_EVENTS: &str = "/events?filters=%7B%22type%22%3A%5B%22container%22%5D%2C%22event%22%3A%5B%22start%22%2C%22kill%22%2C%22die%22%5D%7D";

/// The timeout for a call, other than for an event stream.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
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

    /// Whether the daemon is in this pod or on this machine.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Unix(_) => true,
            Self::Tcp { host, .. } => {
                host == "localhost" || bare(host).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub address: Address,
    /// The TLS settings, which apply only to a TCP address.
    pub tls: Option<Tls>,
}

/// What a bare connection to the daemon's address shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Socket {
    /// A unix socket's file does not exist. dockerd removes it at the start of an orderly shutdown.
    Missing,
    Refused,
    /// Our user may not connect. A job may still get through, as with `sudo`.
    Forbidden,
    /// `beside_us` says that the listener is in our PID namespace, where a job's signal can reach it.
    Listening {
        beside_us: bool,
    },
    /// The daemon is on another machine, so no connection was tried.
    Remote,
}

pub struct Container {
    pub id: String,
    /// The container publishes a port or is on the host's network, so a process outside docker can depend on it.
    pub serves: bool,
}

/// An open event stream. It costs no wakeups, and ends when the daemon exits.
pub struct Events(Response);

impl Events {
    /// Waits for more events, and returns false if the stream has ended. Safe to cancel.
    pub async fn next(&mut self) -> bool {
        matches!(self.0.chunk().await, Ok(Some(_)))
    }
}

impl Endpoint {
    pub async fn ping(&self) -> Result<(), String> {
        in_time(self.get("/_ping")).await.map(drop)
    }

    /// Waits until the daemon may have gone, so that the caller should ping it again. A proxy in front of the daemon
    /// may allow no event stream, and the wait then lasts `DOCKER_POLL`.
    pub async fn wait_for_disconnect(&self) {
        match self.get(QUIET_EVENTS).await.map(Events) {
            Ok(mut events) => while events.next().await {},
            Err(_) if self.ping().await.is_ok() => tokio::time::sleep(DOCKER_POLL).await,
            Err(_) => {}
        }
    }

    /// Opens a stream that has an event whenever a container starts, is signalled or ends.
    pub async fn container_events(&self) -> Result<Events, String> {
        in_time(self.get(CONTAINER_EVENTS)).await.map(Events)
    }

    pub async fn running_containers(&self) -> Result<Vec<Container>, String> {
        let body = in_time(async { http::body(self.get("/containers/json").await?).await }).await?;
        let listed: Vec<Value> = serde_json::from_slice(&body).map_err(|error| error.to_string())?;
        let read = |container: &Value| Container {
            id: container["Id"].as_str().unwrap_or_default().into(),
            serves: container["HostConfig"]["NetworkMode"] == "host"
                || container["Ports"].as_array().into_iter().flatten().any(|port| port["PublicPort"].is_u64()),
        };
        Ok(listed.iter().map(read).collect())
    }

    pub async fn socket(&self) -> Socket {
        let beside_us = match &self.address {
            // The kernel gives 0 for a peer that our PID namespace does not have.
            Address::Unix(path) => {
                UnixStream::connect(path).await.and_then(|stream| Ok(stream.peer_cred()?.pid() > Some(0)))
            }
            Address::Tcp { host, port } if self.address.is_local() => {
                let address = (bare(host).to_owned(), self.port_or_default(*port));
                off_loop(|| TcpStream::connect(address).map(|_| false)).await
            }
            Address::Tcp { .. } => return Socket::Remote,
        };
        match beside_us.map_err(|error| error.kind()) {
            Ok(beside_us) => Socket::Listening { beside_us },
            Err(io::ErrorKind::NotFound) => Socket::Missing,
            Err(io::ErrorKind::PermissionDenied) => Socket::Forbidden,
            Err(_) => Socket::Refused,
        }
    }

    fn port_or_default(&self, port: Option<u16>) -> u16 {
        port.unwrap_or(if self.tls.is_some() { 2376 } else { 2375 })
    }

    async fn get(&self, path: &str) -> Result<Response, String> {
        let (builder, base) = match (&self.address, &self.tls) {
            (Address::Unix(socket), _) => (http::plain()?.unix_socket(socket.as_path()), "http://docker".to_owned()),
            (Address::Tcp { host, port }, None) => {
                (http::plain()?, format!("http://{host}:{}", self.port_or_default(*port)))
            }
            (Address::Tcp { host, port }, Some(tls)) => {
                (http::client(tls).await?, format!("https://{host}:{}", self.port_or_default(*port)))
            }
        };
        async { builder.build()?.get(base + path).send().await?.error_for_status() }.await.map_err(http::describe)
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(|_| "no answer".to_owned())?
}

/// A URL's host without the brackets of an IPv6 address.
fn bare(host: &str) -> &str {
    host.trim_matches(['[', ']'])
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

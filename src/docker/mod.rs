//! Asking a docker daemon whether it is up.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::http;

const PING_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    /// Host and port.
    Tcp(String),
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
            .filter(|url| url.scheme() == "tcp")?;
        Some(Self::Tcp(format!("{}:{}", url.host_str()?, url.port().unwrap_or(2375))))
    }

    pub async fn ping(&self) -> Result<(), String> {
        let (builder, host) = match self {
            Self::Unix(path) => (http::plain()?.unix_socket(path.as_path()), "docker"),
            Self::Tcp(host) => (http::plain()?, host.as_str()),
        };
        let ping = async {
            builder.build()?.get(format!("http://{host}/_ping")).timeout(PING_TIMEOUT).send().await?.error_for_status()
        };
        ping.await.map(drop).map_err(http::describe)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(out, "unix://{}", path.display()),
            Self::Tcp(host) => write!(out, "tcp://{host}"),
        }
    }
}

//! The HTTP client for GitHub, with its proxies, TLS settings and timeouts.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, Proxy};
use tokio::sync::OnceCell;

use super::response::ApiError;
use crate::clients::http::{self, Proxies, Tls};

/// The timeout for connecting to GitHub.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout for a whole call. GitHub itself gives up after ten seconds.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// How long an idle connection may be reused. After that a server or a NAT may have dropped the connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub struct Route {
    proxies: Proxies,
    tls: Tls,
    keeps_connections: bool,
    /// The client is built once and shared by every clone, so that a later change to a certificate file cannot alter
    /// which servers are trusted.
    client: Arc<OnceCell<Client>>,
}

impl Route {
    pub fn new(proxies: Proxies, tls: Tls) -> Self {
        Self { proxies, tls, keeps_connections: false, client: Arc::default() }
    }

    pub(super) fn keeping_connections(self) -> Self {
        Self { keeps_connections: true, client: Arc::default(), ..self }
    }

    /// Loads the trusted certificates now, unless a call has already loaded them. Call this before a job can run, since
    /// a job could write to the certificate files.
    pub async fn load_certificates(&self) {
        let _ = self.client().await;
    }

    pub(super) async fn client(&self) -> Result<&Client, ApiError> {
        let build = async || {
            let proxies = self.proxies.clone();
            let builder = http::client(&self.tls).await?.proxy(Proxy::custom(move |url| proxies.route(url)));
            let builder = builder
                .pool_max_idle_per_host(if self.keeps_connections { usize::MAX } else { 0 })
                .pool_idle_timeout(IDLE_TIMEOUT)
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(CALL_TIMEOUT);
            builder.build().map_err(http::describe)
        };
        self.client.get_or_try_init(build).await.map_err(ApiError::Permanent)
    }

    /// Classifies the error of a call that got no response.
    pub(super) fn unreachable(&self, server: &str, error: reqwest::Error) -> ApiError {
        let proxy = error.url().and_then(|url| self.proxies.route(url));
        let through =
            proxy.map_or(String::new(), |proxy| format!(" through the proxy {}", proxy.origin().ascii_serialization()));
        let cause = format!("cannot reach {server}{through}: {}", http::describe(error));
        if let Some(remedy) = http::remedy_for_certificate(&cause) {
            ApiError::Permanent(format!("{cause}; {remedy}"))
        } else if cause.contains("proxy authorization required") {
            ApiError::Permanent(format!("{cause}; put the proxy's user and password in its URL"))
        } else {
            ApiError::transient(cause)
        }
    }
}

//! HTTP clients, and a small HTTP server. A client is built when it is needed, and by default keeps no idle
//! connections.

mod proxy;
pub mod server;
mod tls;

use std::error::Error;
use std::net::ToSocketAddrs;

pub use proxy::Proxies;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{ClientBuilder, Response};
pub use tls::{Tls, Trust, remedy_for_certificate};

use crate::os::off_loop;

/// The largest response body that is accepted. GitHub's largest pages, of 100 workflow runs, are about a third of this
/// size.
pub const REPLY_LIMIT: usize = 4 * 1024 * 1024;

/// Returns a builder for a client with these TLS settings and no proxy.
pub async fn client(tls: &Tls) -> Result<ClientBuilder, String> {
    let tls = tls.clone();
    off_loop(move || builder(&tls)).await
}

fn builder(tls: &Tls) -> Result<ClientBuilder, String> {
    let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(tls.config()?)
        .dns_resolver(Resolver)
        .no_proxy()
        .pool_max_idle_per_host(0)
        .user_agent(agent))
}

/// Returns a builder for a client of a local service that speaks plain HTTP. No certificates are loaded.
pub fn plain() -> Result<ClientBuilder, String> {
    builder(&Tls { trust: Trust::Nobody, identity: None })
}

/// A DNS resolver that runs on our thread pool. reqwest's own resolver panics when it cannot start a thread.
struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let found = off_loop(move || (name.as_str(), 0).to_socket_addrs());
        Box::pin(async { Ok(Box::new(found.await?) as Addrs) })
    }
}

pub const TOO_LARGE: &str = "the reply is larger than 4 MiB";

pub async fn body(response: Response) -> Result<Vec<u8>, String> {
    body_within_limit(response).await?.ok_or_else(|| TOO_LARGE.into())
}

/// Returns None for a body that is too large.
pub async fn body_within_limit(mut response: Response) -> Result<Option<Vec<u8>>, String> {
    let mut bytes = Vec::new();
    while response.content_length().unwrap_or(0).max(bytes.len() as u64) <= REPLY_LIMIT as u64 {
        match response.chunk().await.map_err(describe)? {
            Some(chunk) => bytes.extend_from_slice(&chunk),
            None => return Ok(Some(bytes)),
        }
    }
    Ok(None)
}

/// Returns the text of an error's innermost cause. reqwest's own text only says that a request failed.
pub fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

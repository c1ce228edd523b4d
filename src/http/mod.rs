//! HTTP clients. Each is built when it is needed, and keeps no idle connection.

mod proxy;
mod tls;

use std::error::Error;

pub use proxy::Proxies;
use reqwest::{ClientBuilder, Response};
pub use tls::{Tls, Trust};

/// A page of 100 runners with their labels is a small part of this.
pub const REPLY_LIMIT: usize = 4 * 1024 * 1024;

/// A client that uses no proxy.
pub fn client(tls: &Tls) -> Result<ClientBuilder, String> {
    let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
    Ok(reqwest::Client::builder()
        .tls_backend_preconfigured(tls.config()?)
        .no_proxy()
        .pool_max_idle_per_host(0)
        .user_agent(agent))
}

/// For a neighbour that speaks plain HTTP, so that no certificates need loading.
pub fn plain() -> Result<ClientBuilder, String> {
    client(&Tls { trust: Trust::Nobody, identity: None })
}

pub async fn body(mut response: Response) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    while response.content_length().unwrap_or(0).max(bytes.len() as u64) <= REPLY_LIMIT as u64 {
        match response.chunk().await.map_err(describe)? {
            Some(chunk) => bytes.extend_from_slice(&chunk),
            None => return Ok(bytes),
        }
    }
    Err("the reply is larger than 4 MiB".into())
}

/// The innermost cause. reqwest's own text only says that a request failed.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(Some(&error as &dyn Error), |&error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

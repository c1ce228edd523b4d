//! HTTP clients. Each is built when it is needed, and keeps no idle connection.

use std::error::Error;
use std::sync::Arc;

use reqwest::ClientBuilder;
use rustls::{ClientConfig, RootCertStore};

/// For a neighbour that speaks plain HTTP: no proxy, and no certificates to load.
pub fn plain() -> Result<ClientBuilder, String> {
    // Deprecated for its lack of post-quantum key exchange. The alternative, aws-lc,
    // adds 0.8 MB to the binary and as much to its memory.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let tls = tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    Ok(reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().pool_max_idle_per_host(0))
}

/// The innermost cause. reqwest's own text only says that a request failed.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(Some(&error as &dyn Error), |&error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

//! Start-up steps that need root. As in the scripts that they come from, a failure only warns.

use std::time::Duration;

use nix::unistd::{Group, getegid, geteuid};
use tracing::{debug, info, warn};

use crate::os::{Tools, off_loop};
use crate::runner::home::Home;

/// The update of the certificate store is killed after this long.
const CA_UPDATE_TIMEOUT: Duration = Duration::from_secs(120);
/// Taking over the home is given up after this long. A work volume may hold a great many files.
const CHOWN_TIMEOUT: Duration = Duration::from_secs(600);

pub async fn update_ca_certs(tools: &Tools) {
    let name = if tools.find("update-ca-certificates").await.is_none() && tools.find("update-ca-trust").await.is_some()
    {
        "update-ca-trust"
    } else {
        "update-ca-certificates"
    };
    match async { tools.run(tools.as_root(name).await?, CA_UPDATE_TIMEOUT).await }.await {
        Ok(()) => info!("updated the certificate store"),
        Err(cause) => warn!(
            "cannot update the certificate store: {cause}; a private CA will not be trusted unless SSL_CERT_FILE names it"
        ),
    }
}

/// Volumes are mounted as root's, and container jobs leave root's files in the work directory.
pub async fn own(home: &Home, tools: &Tools) {
    let has_docker_group = off_loop(|| matches!(Group::from_name("docker"), Ok(Some(_)))).await;
    let owner = format!("{}:{}", geteuid(), if has_docker_group { "docker".into() } else { getegid().to_string() });
    // A read-only mount below the home makes it fail in part, which is harmless.
    if let Err(cause) =
        async { tools.run(tools.as_root("chown").await?.args(["-R", &owner]).args([home.path()]), CHOWN_TIMEOUT).await }
            .await
    {
        debug!("cannot take over {}: {cause}", home.path().display());
    }
}

//! Start-up steps that need root. As in the scripts that they come from, a failure only warns.

use std::time::Duration;

use nix::unistd::{getegid, geteuid};
use tracing::{debug, info, warn};

use crate::process::Tools;
use crate::runner::Home;

const CA_PATIENCE: Duration = Duration::from_secs(120);
/// A work volume may hold a great many files.
const CHOWN_PATIENCE: Duration = Duration::from_secs(600);

pub async fn update_ca_certs(tools: &Tools) {
    let name = if tools.find("update-ca-certificates").is_none() && tools.find("update-ca-trust").is_some() {
        "update-ca-trust"
    } else {
        "update-ca-certificates"
    };
    match async { tools.run(tools.as_root(name)?, CA_PATIENCE).await }.await {
        Ok(()) => info!("updated the certificate store"),
        Err(cause) => warn!(
            "cannot update the certificate store: {cause}; a private CA will not be trusted unless SSL_CERT_FILE names it"
        ),
    }
}

/// Volumes are mounted as root's, and container jobs leave root's files in the work directory.
pub async fn own(home: &Home, tools: &Tools) {
    let has_docker_group = crate::files::read_text("/etc/group".as_ref())
        .is_ok_and(|groups| groups.lines().any(|line| line.starts_with("docker:")));
    let owner = format!("{}:{}", geteuid(), if has_docker_group { "docker".into() } else { getegid().to_string() });
    // A read-only mount below the home makes it fail in part, which is harmless.
    if let Err(cause) =
        async { tools.run(tools.as_root("chown")?.args(["-R", &owner]).args([home.path()]), CHOWN_PATIENCE).await }
            .await
    {
        debug!("cannot take over {}: {cause}", home.path().display());
    }
}

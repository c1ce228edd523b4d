//! How to reach GitHub, the docker daemon and the Kubernetes API: addresses, proxies and TLS.

use std::path::PathBuf;

use url::Url;

use crate::cli::settings::reader::{RUNNER_TRUE_VALUES, Reader};
use crate::cli::settings::values::has_unescaped_userinfo;
use crate::cli::settings::variables::*;
use crate::clients::docker::{Address, Endpoint};
use crate::clients::github::Route;
use crate::clients::http::{Proxies, Tls, Trust};
use crate::clients::kube::OwnPod;
use crate::os::secret;

pub fn route(reader: &mut Reader) -> Route {
    let proxies = Proxies {
        http: proxy(reader, HTTP_PROXY),
        https: proxy(reader, HTTPS_PROXY),
        exceptions: reader.lower_or_upper_case(NO_PROXY).unwrap_or_default().to_owned(),
    };
    let dirs = reader.get::<String>(SSL_CERT_DIR).unwrap_or_default();
    let dirs = Vec::from_iter(dirs.split(':').filter(|dir| !dir.is_empty()).map(PathBuf::from));
    let file = reader.get::<PathBuf>(SSL_CERT_FILE);
    for missing in file.iter().chain(&dirs).filter(|path| !path.exists()) {
        reader.warnings.push(format!(
            "{} does not exist, so no certificate from it is trusted; check SSL_CERT_FILE and SSL_CERT_DIR",
            missing.display()
        ));
    }
    let unverified = reader.runner_flag(GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY, RUNNER_TRUE_VALUES);
    let trust = if unverified { Trust::Anybody } else { Trust::System { file, dirs } };
    Route::new(proxies, Tls { trust, identity: None })
}

/// An invalid proxy URL is only a warning, since actions/runner also ignores it and starts.
fn proxy(reader: &mut Reader, variable: &Variable) -> Option<Url> {
    let text = reader.lower_or_upper_case(variable)?;
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") })
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && !has_unescaped_userinfo(url))
        .filter(|_| !secret::looks_like_a_secret(&secret::bare_url(text)));
    if url.is_none() {
        reader.warnings.push(format!(
            "{} is not used, since it is not like http://host:port; in a password, write special characters as %XX",
            variable.name
        ));
    }
    url
}

pub fn docker_endpoint(reader: &mut Reader) -> Option<Endpoint> {
    if reader.raw("DOCKER_HOST").is_some_and(|host| host.starts_with("ssh://")) {
        reader
            .warnings
            .push("DOCKER_HOST is an ssh address, which cannot be asked, so nothing waits for docker".into());
        return None;
    }
    let address: Address = reader.get(DOCKER_HOST).unwrap_or_default();
    let dir = reader.get(DOCKER_CERT_PATH).unwrap_or_else(|| user_home(reader).join(".docker"));
    // Any non-empty value turns these on, as it does for the docker command.
    let trust = match (reader.is_set(DOCKER_TLS_VERIFY), reader.is_set(DOCKER_TLS)) {
        (true, _) => Some(Trust::File(dir.join("ca.pem"))),
        (false, true) => Some(Trust::Anybody),
        (false, false) => None,
    };
    Some(Endpoint {
        address,
        tls: trust.map(|trust| Tls { trust, identity: Some((dir.join("cert.pem"), dir.join("key.pem"))) }),
    })
}

pub fn user_home(reader: &Reader) -> PathBuf {
    reader.raw("HOME").unwrap_or("/home/runner").into()
}

pub fn own_pod(reader: &Reader) -> OwnPod {
    let port = reader.raw("KUBERNETES_SERVICE_PORT").unwrap_or("443");
    let server = reader.raw("KUBERNETES_SERVICE_HOST").map(|host| {
        if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") }
    });
    OwnPod { server }
}

//! Our own pod in the Kubernetes API, reached with its service account.

use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::files;
use crate::http::{self, Tls, Trust};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct OwnPod {
    /// `https://host:port`.
    pub server: String,
}

impl OwnPod {
    /// Returns the annotations as they are afterwards.
    pub(super) async fn patch_annotations(&self, change: Value) -> Result<Value, String> {
        let read = |name| {
            files::read_text(&Path::new(ACCOUNT).join(name))
                .map_err(|error| format!("{ACCOUNT}/{name}: {error}; the pod needs automountServiceAccountToken"))
        };
        // The kubelet replaces the token about once an hour.
        let (token, namespace) = (read("token")?, read("namespace")?);
        let url = format!("{}/api/v1/namespaces/{}/pods/{}", self.server, namespace.trim(), pod_name(&token));
        let builder = http::client(&Tls { trust: Trust::File(Path::new(ACCOUNT).join("ca.crt")), identity: None })?
            .timeout(CALL_TIMEOUT);
        let body = json!({"metadata": {"annotations": change}}).to_string();
        let sent = async {
            builder
                .build()?
                .patch(url)
                .bearer_auth(token.trim())
                .header("Content-Type", "application/merge-patch+json")
                .body(body)
                .send()
                .await
        };
        let response = sent.await.map_err(http::describe)?;
        let status = response.status();
        let mut answer: Value = serde_json::from_slice(&http::body(response).await?).unwrap_or_default();
        match status.as_u16() {
            200 => Ok(answer.pointer_mut("/metadata/annotations").map(Value::take).unwrap_or_default()),
            403 => {
                Err("the API server answered 403; the pod's service account needs the permission to patch pods".into())
            }
            _ => Err(format!("the API server answered {status} {}", answer["message"].as_str().unwrap_or_default())),
        }
    }
}

/// The token names the pod that it is bound to. The host name is cut to 63 characters, and can be set to anything.
fn pod_name(token: &str) -> String {
    let claims = || serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok();
    let named = claims().and_then(|claims| claims["kubernetes.io"]["pod"]["name"].as_str().map(str::to_owned));
    named.unwrap_or_else(|| nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned())
}

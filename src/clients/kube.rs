//! Reads and patches the supervisor's own pod through the Kubernetes API. Nothing here can delay or fail a job.

use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::http::{self, Tls, Trust};
use crate::os::{files, off_loop};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const OUTSIDE_KUBERNETES: &str = "KUBERNETES_SERVICE_HOST is not set; outside Kubernetes, give a duration instead";

/// The timeout for a call to the Kubernetes API.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct OwnPod {
    /// The API server's address, as `https://host:port`. None outside Kubernetes.
    pub server: Option<String>,
}

pub struct Answer {
    pub pod: Value,
    /// When the response was sent, by the API server's clock. Our own clock stands in if there is no `Date` header.
    pub sent_at: SystemTime,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("the API server answered 403")]
    Forbidden,
    #[error("{0}")]
    Other(String),
}

impl From<String> for CallError {
    fn from(cause: String) -> Self {
        Self::Other(cause)
    }
}

pub enum Call {
    Get,
    /// A JSON merge patch.
    Patch(Value),
    /// An empty patch that is not stored. Like any patch, it returns the pod.
    DryRun,
}

impl OwnPod {
    /// Merges `change` into the pod's annotations, and returns the resulting annotations.
    pub async fn patch_annotations(&self, change: Value) -> Result<Value, String> {
        match self.call(Call::Patch(json!({"metadata": {"annotations": change}}))).await {
            Ok(answer) => Ok(answer.pod["metadata"]["annotations"].clone()),
            Err(error @ CallError::Forbidden) => {
                Err(format!("{error}; the pod's service account needs the permission to patch pods"))
            }
            Err(CallError::Other(cause)) => Err(cause),
        }
    }

    pub async fn call(&self, call: Call) -> Result<Answer, CallError> {
        let server = self.server.as_ref().ok_or_else(|| OUTSIDE_KUBERNETES.to_owned())?;
        let read = |name: &str| {
            files::read_text(&Path::new(ACCOUNT).join(name))
                .map_err(|error| format!("{ACCOUNT}/{name}: {error}; the pod needs automountServiceAccountToken"))
        };
        // The token is read for each call, because the kubelet replaces it about once an hour.
        let (token, namespace) = off_loop(move || Ok::<_, String>((read("token")?, read("namespace")?))).await?;
        let url = format!("{server}/api/v1/namespaces/{}/pods/{}", namespace.trim(), pod_name(&token));
        let builder =
            http::client(&Tls { trust: Trust::File(Path::new(ACCOUNT).join("ca.crt")), identity: None }).await?;
        let client = builder.build().map_err(http::describe)?;
        let patch = |url, body: &Value| {
            client.patch(url).header("Content-Type", "application/merge-patch+json").body(body.to_string())
        };
        let request = match &call {
            Call::Get => client.get(url),
            Call::Patch(change) => patch(url, change),
            Call::DryRun => patch(format!("{url}?dryRun=All"), &json!({})),
        };
        timeout(CALL_TIMEOUT, send(request.bearer_auth(token.trim()))).await.map_err(|_| {
            format!("operation timed out: the API server did not answer in {} s", CALL_TIMEOUT.as_secs())
        })?
    }
}

async fn send(request: RequestBuilder) -> Result<Answer, CallError> {
    let response =
        request.send().await.map_err(|error| format!("no answer from the API server: {}", http::describe(error)))?;
    let status = response.status();
    let date = response.headers().get("date").and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
    let body: Value = serde_json::from_slice(&http::body(response).await?).unwrap_or_default();
    match status.as_u16() {
        200 => Ok(Answer { pod: body, sent_at: date.unwrap_or_else(SystemTime::now) }),
        403 => Err(CallError::Forbidden),
        _ => Err(format!("the API server answered {status} {}", body["message"].as_str().unwrap_or_default()).into()),
    }
}

/// Returns the pod's name from the service account token, which names the pod that it is bound to. The host name is
/// only a fallback, because it is cut to 63 characters and can be set to anything.
fn pod_name(token: &str) -> String {
    let claims = || serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok();
    let named = claims().and_then(|claims| claims["kubernetes.io"]["pod"]["name"].as_str().map(str::to_owned));
    named.unwrap_or_else(|| nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned())
}

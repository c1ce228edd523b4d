//! Single calls to the Kubernetes API. Nothing here can delay or fail a job.

use std::path::Path;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Upgraded};
use serde_json::{Value, json};
use tokio::time::timeout;
use url::form_urlencoded::Serializer;

use crate::clients::http::{self, Tls, Trust};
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
    #[error("the API server answered 404 Not Found {0}")]
    NotFound(String),
    /// The object exists already, or has changed since it was read.
    #[error("{0}")]
    Conflict(String),
    /// The server did not answer, or is in trouble. Another attempt may work.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Other(String),
}

impl CallError {
    pub(super) fn timed_out(limit: Duration) -> Self {
        Self::Unavailable(format!("operation timed out: the API server did not answer in {} s", limit.as_secs()))
    }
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

#[derive(Clone, Copy)]
pub enum Kind {
    Pod,
    Job,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Latest,
    /// The API server may answer from its cache, with no call to etcd.
    Cached,
}

/// A client for one namespace. Make a new one for each piece of work, because the kubelet replaces the token about
/// once an hour.
pub struct Api {
    client: Client,
    server: String,
    token: String,
    pub(super) namespace: String,
    /// The name of the pod that we run in.
    pub own_name: String,
}

/// A command that is running in a container.
pub struct Exec(Upgraded);

impl OwnPod {
    /// Merges `change` into the pod's annotations, and returns the resulting annotations.
    pub async fn patch_annotations(&self, change: Value) -> Result<Value, String> {
        match self.call(Call::Patch(json!({"metadata": {"annotations": change}}))).await {
            Ok(answer) => Ok(answer.pod["metadata"]["annotations"].clone()),
            Err(error @ CallError::Forbidden) => {
                Err(format!("{error}; the pod's service account needs the permission to patch pods"))
            }
            Err(error) => Err(error.to_string()),
        }
    }

    pub async fn call(&self, call: Call) -> Result<Answer, CallError> {
        let api = self.api(None).await?;
        let path = format!("{}/{}", api.path(Kind::Pod), api.own_name);
        let patch = |path: &str, body| api.with_body(Method::PATCH, path, body);
        let nothing = json!({});
        let request = match &call {
            Call::Get => api.authorized(Method::GET, &path),
            Call::Patch(change) => patch(&path, change),
            Call::DryRun => patch(&format!("{path}?dryRun=All"), &nothing),
        };
        in_time(async {
            let response = send(request).await?;
            let date = date_of(&response);
            Ok(Answer { pod: json_of(response).await?, sent_at: date.unwrap_or_else(SystemTime::now) })
        })
        .await
    }

    /// Returns a client for `namespace`, or else for the pod's own.
    pub async fn api(&self, namespace: Option<&str>) -> Result<Api, CallError> {
        let server = self.server.clone().ok_or_else(|| OUTSIDE_KUBERNETES.to_owned())?;
        let read = |name: &str| {
            files::read_text(&Path::new(ACCOUNT).join(name))
                .map(|text| text.trim().to_owned())
                .map_err(|error| format!("{ACCOUNT}/{name}: {error}; the pod needs automountServiceAccountToken"))
        };
        let (token, own_namespace) = off_loop(move || Ok::<_, String>((read("token")?, read("namespace")?))).await?;
        let builder =
            http::client(&Tls { trust: Trust::File(Path::new(ACCOUNT).join("ca.crt")), identity: None }).await?;
        // Connections are kept for the next call, since a handshake is slow under a small CPU limit.
        let client = builder.pool_max_idle_per_host(2).build().map_err(http::describe)?;
        let namespace = namespace.map_or(own_namespace, str::to_owned);
        Ok(Api { client, server, own_name: pod_name(&token), token, namespace })
    }
}

impl Api {
    /// Makes one call, and returns the body of its answer. `path` starts with a slash.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, CallError> {
        let request = match body {
            Some(body) => self.with_body(method, path, body),
            None => self.authorized(method, path),
        };
        in_time(async { json_of(send(request).await?).await }).await
    }

    pub async fn pod(&self, name: &str, freshness: Freshness) -> Result<Value, CallError> {
        let query = if freshness == Freshness::Cached { "?resourceVersion=0" } else { "" };
        self.request(Method::GET, &format!("{}/{name}{query}", self.path(Kind::Pod)), None).await
    }

    pub async fn list(&self, kind: Kind, label_selector: &str) -> Result<Vec<Value>, CallError> {
        let query = Serializer::new(String::new()).append_pair("labelSelector", label_selector).finish();
        let mut list = self.request(Method::GET, &format!("{}?{query}", self.path(kind)), None).await?;
        Ok(list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }

    /// Deletes an object with no grace period. One that is gone already counts as deleted.
    pub async fn delete_now(&self, kind: Kind, name: &str) -> Result<(), CallError> {
        let path = format!("{}/{name}?gracePeriodSeconds=0&propagationPolicy=Background", self.path(kind));
        match in_time(send(self.authorized(Method::DELETE, &path))).await {
            Ok(_) | Err(CallError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Starts a command in a container. The command is in the URL and runs once the connection has been upgraded to a
    /// WebSocket, so no frame has to be written or understood.
    pub async fn exec(&self, pod: &str, container: &str, command: &[&str]) -> Result<Exec, CallError> {
        let query = Serializer::new(String::new())
            .extend_pairs([("container", container), ("stderr", "true")])
            .extend_pairs(command.iter().map(|word| ("command", word)))
            .finish();
        let request = (self.authorized(Method::GET, &format!("{}/{pod}/exec?{query}", self.path(Kind::Pod))))
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .header("Sec-WebSocket-Version", "13")
            .header("Sec-WebSocket-Key", STANDARD.encode(fastrand::u128(..).to_le_bytes()))
            // With version 4 the upgrade is the container runtime's own answer. The API server answers version 5
            // itself, before it has asked the kubelet.
            .header("Sec-WebSocket-Protocol", "v4.channel.k8s.io");
        in_time(async { Ok(Exec(send(request).await?.upgrade().await.map_err(http::describe)?)) }).await
    }

    fn path(&self, kind: Kind) -> String {
        let namespace = &self.namespace;
        match kind {
            Kind::Pod => format!("/api/v1/namespaces/{namespace}/pods"),
            Kind::Job => format!("/apis/batch/v1/namespaces/{namespace}/jobs"),
        }
    }

    pub(super) fn authorized(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.server)).bearer_auth(&self.token)
    }

    fn with_body(&self, method: Method, path: &str, body: &Value) -> RequestBuilder {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        self.authorized(method, path).header("Content-Type", kind).body(body.to_string())
    }
}

async fn send(request: RequestBuilder) -> Result<Response, CallError> {
    let response = request.send().await.map_err(unanswered)?;
    let status = response.status();
    if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
        return Ok(response);
    }
    let message = json_of(response).await?["message"].as_str().unwrap_or_default().to_owned();
    let text = format!("the API server answered {status} {message}");
    Err(match status.as_u16() {
        403 => CallError::Forbidden,
        404 => CallError::NotFound(message),
        409 => CallError::Conflict(text),
        429 | 500.. => CallError::Unavailable(text),
        _ => CallError::Other(text),
    })
}

pub(super) fn unanswered(error: reqwest::Error) -> CallError {
    CallError::Unavailable(format!("no answer from the API server: {}", http::describe(error)))
}

pub(super) fn date_of(response: &Response) -> Option<SystemTime> {
    httpdate::parse_http_date(response.headers().get("date")?.to_str().ok()?).ok()
}

impl Exec {
    /// Waits until the server closes the connection, as it does when the command has ended.
    pub async fn ended(mut self) {
        let _ = timeout(CALL_TIMEOUT, tokio::io::copy(&mut self.0, &mut tokio::io::sink())).await;
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, CallError>>) -> Result<T, CallError> {
    timeout(CALL_TIMEOUT, call).await.map_err(|_| CallError::timed_out(CALL_TIMEOUT))?
}

async fn json_of(response: Response) -> Result<Value, CallError> {
    Ok(serde_json::from_slice(&http::body(response).await.map_err(CallError::Unavailable)?).unwrap_or_default())
}

/// Returns the pod's name from the service account token, which names the pod that it is bound to. The host name is
/// only a fallback, because it is cut to 63 characters and can be set to anything.
fn pod_name(token: &str) -> String {
    let claims = || serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok();
    let named = claims().and_then(|claims| claims["kubernetes.io"]["pod"]["name"].as_str().map(str::to_owned));
    named.unwrap_or_else(|| nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned())
}

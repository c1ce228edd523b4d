//! HTTP calls to a cloud's metadata service or to a relay, and the result type and timings that all sources share.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use super::source::Notice;
use crate::clients::http;

/// The mean interval between polls of a source. Each pause varies by up to a quarter. GKE gives only 15 s of warning,
/// so every second counts.
pub const NOTICE_POLL: Duration = Duration::from_secs(1);
/// The timeout for a call to a metadata service.
pub const METADATA_TIMEOUT: Duration = Duration::from_secs(3);
/// A scheduled event counts as a notice only once it is this near. Repairs are announced days ahead, and all other
/// events at most 15 minutes ahead.
pub const MAINTENANCE_HORIZON: Duration = Duration::from_secs(20 * 60);

/// The result of polling a source once.
pub type PollResult = Result<Option<Notice>, PollError>;

#[derive(Debug)]
pub enum PollError {
    /// The service answered 429, perhaps with a `Retry-After` time.
    Throttled(Option<Duration>),
    Failed(String),
}

impl PollError {
    pub fn with_advice(self, advice: &str) -> Self {
        match self {
            Self::Failed(cause) => Self::Failed(format!("{cause} ({advice})")),
            throttled @ Self::Throttled(_) => throttled,
        }
    }
}

pub struct Service(pub Url);

pub struct Answer {
    place: String,
    pub status: StatusCode,
    body: String,
}

impl Service {
    pub async fn get(&self, path: &str, header: Option<(&str, &str)>) -> Result<Answer, PollError> {
        self.call(Method::GET, path, header, METADATA_TIMEOUT).await
    }

    /// Makes one call, with `limit` as its timeout. No proxy is ever used, because a proxy would return the metadata of
    /// its own machine.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        headers: impl IntoIterator<Item = (&str, &str)>,
        limit: Duration,
    ) -> Result<Answer, PollError> {
        let url = format!("{}{path}", self.0.as_str().trim_end_matches('/'));
        let place = format!("{}{}", self.0.origin().ascii_serialization(), path.split('?').next().unwrap_or(path));
        let failed = |cause: String| PollError::Failed(format!("{place}: {cause}"));
        let builder = http::plain()
            .map_err(failed)?
            .connect_timeout(METADATA_TIMEOUT)
            .timeout(limit)
            .redirect(reqwest::redirect::Policy::none());
        let sent = async {
            let request = builder.build()?.request(method, &url).header("Content-Length", "0");
            headers.into_iter().fold(request, |request, (name, value)| request.header(name, value)).send().await
        };
        let response = sent.await.map_err(|error| failed(http::describe(error)))?;
        let status = response.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            return Err(PollError::Throttled(seconds.map(Duration::from_secs)));
        }
        let body = String::from_utf8_lossy(&http::body(response).await.map_err(failed)?).trim().to_owned();
        Ok(Answer { place, status, body })
    }
}

impl Answer {
    pub fn text(&self) -> Result<&str, PollError> {
        match self.status.is_success() {
            true => Ok(&self.body),
            false => Err(PollError::Failed(format!("{} answered {}", self.place, self.status))),
        }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, PollError> {
        serde_json::from_str(self.text()?).map_err(|_| self.unreadable())
    }

    pub fn unreadable(&self) -> PollError {
        PollError::Failed(format!("{} gave an answer of another kind than expected", self.place))
    }
}

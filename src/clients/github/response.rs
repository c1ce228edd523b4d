//! GitHub's responses: reading their bodies and ETags, and classifying failures as an `ApiError`.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use tokio::time::Instant;

use crate::clients::http;

/// How long to wait after a secondary rate limit that names no time, as GitHub advises.
const UNNAMED_RATE_LIMIT: Duration = Duration::from_secs(60);
/// The longest wait for a rate limit. GitHub's limits reset every hour.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(3660);
/// The margin that is added to a rate limit's wait, because GitHub gives the reset time in whole seconds.
pub const RATE_LIMIT_ROUNDING: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// The credential is wrong, or lacks the permission for the call.
    #[error("{0}")]
    Rejected(String),
    /// A 404. GitHub also answers 404 for something that exists but that the credential may not see.
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// A 422, which for a DELETE means that the runner is busy. The message's text has changed over time, so only the
    /// status counts.
    #[error("{0}")]
    Unprocessable(String),
    /// A retry may succeed. `wait` is the delay that a rate limit or the server asks for.
    #[error("{cause}")]
    Transient { cause: String, wait: Option<Duration> },
    /// The call will keep failing in the same way until someone fixes the cause.
    #[error("{0}")]
    Permanent(String),
}

impl ApiError {
    pub fn transient(cause: String) -> Self {
        Self::Transient { cause, wait: None }
    }

    pub fn unexpected_304() -> Self {
        Self::Permanent("GitHub answered 304 to a call without an ETag; check the proxy".into())
    }

    /// Classifies a failed response. `advice` says which permission the credential needs.
    pub(super) fn of(call: &str, status: u16, headers: &HeaderMap, body: &[u8], advice: &str) -> Self {
        let message = message(body);
        let cause = format!("{call} answered {status} {message}").trim_end().to_owned();
        let wait = named_wait(headers);
        match status {
            403 | 429 if status == 429 || wait.is_some() || message.to_lowercase().contains("rate limit") => {
                Self::Transient { cause: format!("{cause} (a rate limit)"), wait: wait.or(Some(UNNAMED_RATE_LIMIT)) }
            }
            401 => Self::Rejected(format!("{cause}; the credential is wrong, expired or revoked")),
            403 => Self::Rejected(format!("{cause}; {advice}")),
            404 => Self::NotFound(format!("{cause}; check the name, and note that {advice}")),
            407 => Self::Permanent(format!("{cause}; put the proxy's user and password in its URL")),
            409 => Self::Conflict(cause),
            422 => Self::Unprocessable(cause),
            408 | 500.. => Self::Transient { cause, wait },
            _ => Self::Permanent(cause),
        }
    }
}

pub(super) fn message(body: &[u8]) -> String {
    let body: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    body["message"].as_str().unwrap_or_default().chars().take(200).collect()
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}

/// The time until the primary limit is reset. The current time is taken from the server's `Date` header, since our own
/// clock may be wrong.
fn until_reset(headers: &HeaderMap) -> Option<Duration> {
    let date = headers.get("date").and_then(|date| httpdate::parse_http_date(date.to_str().ok()?.trim()).ok());
    let now = date.unwrap_or_else(SystemTime::now).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    Some(Duration::from_secs(number(headers, "x-ratelimit-reset")?.saturating_sub(now)).min(LONGEST_RATE_LIMIT))
}

fn named_wait(headers: &HeaderMap) -> Option<Duration> {
    let retry_after =
        number(headers, "retry-after").map(|seconds| Duration::from_secs(seconds).min(LONGEST_RATE_LIMIT));
    retry_after.or_else(|| until_reset(headers).filter(|_| number(headers, "x-ratelimit-remaining") == Some(0)))
}

/// The state of the primary rate limit, which every answer carries where there is such a limit.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    pub limit: u64,
    pub remaining: u64,
    /// The Unix time of the next reset, by GitHub's clock.
    pub reset: u64,
    /// The same time by our own clock.
    pub until: Instant,
}

/// A page and its ETag, for a conditional request later. A 304 does not count against the primary rate limit.
#[derive(Clone)]
pub struct Tagged<T> {
    pub content: T,
    pub etag: Option<String>,
}

pub(super) struct Reply {
    /// The method and the path, for messages.
    pub call: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// None if the body is too large to be read.
    pub body: Option<Vec<u8>>,
}

impl Reply {
    /// Turns any response other than a success or a 304 into an error. `needs` is the permission that the call
    /// requires.
    pub fn error_for_status(self, needs: &str) -> Result<Self, ApiError> {
        if self.status.is_success() || self.status == StatusCode::NOT_MODIFIED {
            return Ok(self);
        }
        let advice = format!("the credential needs {needs}");
        Err(ApiError::of(
            &self.call,
            self.status.as_u16(),
            &self.headers,
            self.body.as_deref().unwrap_or_default(),
            &advice,
        ))
    }

    pub fn message(&self) -> String {
        message(self.body.as_deref().unwrap_or_default())
    }

    pub fn is_too_large(&self) -> bool {
        self.body.is_none()
    }

    pub fn quota(&self) -> Option<Quota> {
        let number = |name| number(&self.headers, name);
        Some(Quota {
            limit: number("x-ratelimit-limit")?,
            remaining: number("x-ratelimit-remaining")?,
            reset: number("x-ratelimit-reset")?,
            until: Instant::now() + until_reset(&self.headers)?,
        })
    }

    /// Parses the body as JSON. The error does not quote the body, which may hold a token.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, ApiError> {
        let too_large = || ApiError::transient(format!("{}: {}", self.call, http::TOO_LARGE));
        serde_json::from_slice(self.body.as_ref().ok_or_else(too_large)?).map_err(|_| self.not_the_api())
    }

    pub fn not_the_api(&self) -> ApiError {
        let advice = "check GITHUB_URL, GITHUB_API_URL and the proxy";
        ApiError::transient(format!("{} did not answer as GitHub's API does; {advice}", self.call))
    }

    pub fn has_next_page(&self) -> bool {
        self.headers.get_all("link").iter().any(|link| link.to_str().is_ok_and(|link| link.contains("rel=\"next\"")))
    }

    /// Parses the response with `read` and attaches its ETag. Returns None for a 304.
    pub fn if_changed<T>(
        &self,
        read: impl FnOnce(&Self) -> Result<T, ApiError>,
    ) -> Result<Option<Tagged<T>>, ApiError> {
        let etag = self.headers.get("etag").and_then(|etag| etag.to_str().ok()).map(str::to_owned);
        (self.status != StatusCode::NOT_MODIFIED).then(|| Ok(Tagged { content: read(self)?, etag })).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_403_is_a_rate_limit_only_when_it_says_so() {
        let wait = |status, headers: &[(&'static str, &str)], body: &str| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            match ApiError::of("GET /x", status, &headers, body.as_bytes(), "") {
                ApiError::Transient { wait, .. } => wait.map(|wait| wait.as_secs()),
                _ => None,
            }
        };
        let date = ("date", "Thu, 01 Jan 1970 00:01:40 GMT");
        assert_eq!(wait(403, &[("retry-after", "7")], ""), Some(7));
        assert_eq!(wait(403, &[date, ("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "130")], ""), Some(30));
        assert_eq!(wait(403, &[date, ("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "130")], ""), None);
        assert_eq!(wait(403, &[], r#"{"message": "You have exceeded a secondary rate limit"}"#), Some(60));
        assert_eq!(wait(429, &[], "<html>"), Some(60));
        assert_eq!(wait(429, &[("retry-after", "18446744073709551615")], ""), Some(3660));
    }
}

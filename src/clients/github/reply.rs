//! One answer of the API.

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::de::DeserializeOwned;

use super::answer::{self, ApiError};

pub(super) struct Reply {
    /// The method and the path, for messages.
    pub call: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// A page, and the ETag by which to ask whether it has changed. A 304 costs nothing of the primary rate limit.
#[derive(Clone)]
pub struct Tagged<T> {
    pub content: T,
    pub etag: Option<String>,
}

impl Reply {
    /// `needs` is the permission that the call takes.
    pub fn judged(self, needs: &str) -> Result<Self, ApiError> {
        if self.status.is_success() || self.status == StatusCode::NOT_MODIFIED {
            return Ok(self);
        }
        let advice = format!("the credential needs {needs}");
        Err(ApiError::of(&self.call, self.status.as_u16(), &self.headers, &self.body, &advice))
    }

    pub fn message(&self) -> String {
        answer::message(&self.body)
    }

    /// The error does not quote the body, which may hold a token.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.body).map_err(|_| {
            ApiError::transient(format!(
                "{} did not answer as GitHub's API does; check GITHUB_URL, GITHUB_API_URL and the proxy",
                self.call
            ))
        })
    }

    pub fn has_next_page(&self) -> bool {
        self.headers.get_all("link").iter().any(|link| link.to_str().is_ok_and(|link| link.contains("rel=\"next\"")))
    }

    pub fn if_changed<T>(
        &self,
        read: impl FnOnce(&Self) -> Result<T, ApiError>,
    ) -> Result<Option<Tagged<T>>, ApiError> {
        let etag = self.headers.get("etag").and_then(|etag| etag.to_str().ok()).map(str::to_owned);
        (self.status != StatusCode::NOT_MODIFIED).then(|| Ok(Tagged { content: read(self)?, etag })).transpose()
    }
}

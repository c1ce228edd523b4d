//! Makes single calls over a long time, on a connection that is kept between them.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;
use tokio::time::Instant;

use super::api::{Api, CallError, OwnPod};

/// The kubelet replaces a token at least two minutes before it expires.
const TOKEN_REREAD: Duration = Duration::from_secs(60);

pub struct Session {
    account: OwnPod,
    api: Option<(Api, Instant)>,
}

impl Session {
    pub fn new(account: OwnPod) -> Self {
        Self { account, api: None }
    }

    /// `path` is given the pod's own namespace. A call that fails is followed by a new connection and a new token.
    pub async fn request(
        &mut self,
        method: Method,
        path: impl FnOnce(&str) -> String,
        body: Option<&Value>,
    ) -> Result<Value, CallError> {
        let (api, made) = match self.api.take().filter(|(_, made)| made.elapsed() < TOKEN_REREAD) {
            Some(kept) => kept,
            None => (self.account.api(None).await?, Instant::now()),
        };
        let answer = api.request(method, &path(&api.namespace), body).await?;
        self.api = Some((api, made));
        Ok(answer)
    }
}

//! Sends authenticated calls to GitHub's API, and obtains and caches an App's installation token.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::app::App;
use super::response::{ApiError, Reply};
use super::route::Route;
use super::target::{Scope, Target};
use super::throttle::{Throttle, Turn};
use crate::clients::http;
use crate::os::secret::Secret;

/// How long an installation token is reused. The token is valid for an hour, and a new one makes every ETag useless.
const APP_TOKEN_REUSE: Duration = Duration::from_secs(55 * 60);
/// How long a 401 is retried for a new installation token, which takes time to reach all of GitHub's servers. Octokit
/// retries for the same time.
const APP_TOKEN_PROPAGATION: Duration = Duration::from_secs(5);

/// The most pages that are read of one list, at 100 entries each. The limit guards against a server that always
/// announces a next page.
pub const MAX_PAGES: u32 = 1000;

#[derive(Clone, Debug)]
pub enum Credential {
    Pat(Secret),
    App(App),
    /// A registration token, which is good only for the calls of the runner's own `configure` and `remove`.
    Registration(Secret),
    /// A token for the Actions service, which has an API of its own. GitHub issues this token in exchange for a
    /// registration token.
    Service(SecretString),
}

/// A client for one repository, organisation or enterprise, with one credential.
pub struct Api {
    pub target: Target,
    route: Route,
    credential: Credential,
    installation: Cell<Option<u64>>,
    installation_token: Mutex<Option<InstallationToken>>,
    reached: Cell<bool>,
    /// The throttle, which only a command that makes many calls has.
    throttle: Option<Throttle>,
}

#[derive(Clone)]
struct InstallationToken {
    secret: SecretString,
    minted: Instant,
    /// When the token was minted, by the wall clock. Unlike the monotonic clock, the wall clock advances while a
    /// machine is suspended.
    minted_wall_clock: SystemTime,
}

/// A check that justifies a write: when the check began, and for how long it is good.
#[derive(Clone, Copy)]
pub struct Checked {
    pub since: Instant,
    pub good_for: Duration,
}

pub(super) struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub body: Option<Value>,
    pub etag: Option<&'a str>,
    /// Whether the call only looks for work. Other calls go first, so that a write follows its check closely.
    pub is_a_poll: bool,
    /// What justifies the call. If that is out of date when the call's turn comes, the call fails unsent.
    pub checked: Option<Checked>,
    /// The permission that the call requires, for error messages.
    pub needs: &'a str,
}

impl<'a> Call<'a> {
    pub fn get(path: &'a str, needs: &'a str) -> Self {
        Self { method: Method::GET, path, body: None, etag: None, is_a_poll: false, checked: None, needs }
    }
}

#[derive(Deserialize)]
pub(super) struct Token {
    pub token: String,
}

impl Api {
    pub fn new(target: Target, route: Route, credential: Credential) -> Self {
        Self {
            target,
            route,
            credential,
            installation: Cell::new(None),
            installation_token: Mutex::default(),
            reached: Cell::new(false),
            throttle: None,
        }
    }

    /// Paces the calls, leaves half of the primary rate limit unused, and keeps connections open between calls.
    pub fn for_many_calls(self) -> Self {
        let throttle = Some(Throttle::new(!self.target.is_self_hosted()));
        Self { throttle, route: self.route.keeping_connections(), ..self }
    }

    /// Delays all calls for `wait`. This has no effect unless the client was made with `for_many_calls`.
    pub fn hold_back(&self, wait: Duration) {
        self.throttle.iter().for_each(|throttle| throttle.hold_back(wait));
    }

    /// Returns once a write would have to wait neither for the last write nor for a rate limit.
    pub async fn await_room_for_a_write(&self) {
        if let Some(throttle) = &self.throttle {
            throttle.await_room_for_a_write().await;
        }
    }

    /// Whether a check is recent enough, and no wait for a rate limit has come after its start.
    pub fn is_up_to_date(&self, Checked { since, good_for }: Checked) -> bool {
        since.elapsed() <= good_for && !self.throttle.iter().any(|throttle| throttle.has_held_calls_since(since))
    }

    pub(super) fn is_app(&self) -> bool {
        matches!(self.credential, Credential::App(_))
    }

    pub(super) fn is_service(&self) -> bool {
        matches!(self.credential, Credential::Service(_))
    }

    /// Returns the current value of the PAT, key or token.
    pub async fn secret(&self) -> Result<SecretString, ApiError> {
        match &self.credential {
            Credential::Pat(secret) | Credential::Registration(secret) | Credential::App(App { key: secret, .. }) => {
                secret.read().await.map_err(ApiError::transient)
            }
            Credential::Service(token) => Ok(token.clone()),
        }
    }

    /// Whether any finished call got as far as a connection, and so may have had an effect.
    pub fn reached(&self) -> bool {
        self.reached.get()
    }

    /// Makes a call to `path`, which is relative to the scope's `actions` path, such as `/orgs/ORG/actions/`.
    pub(super) async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Reply, ApiError> {
        let path = format!("{}/actions/{path}", self.target.path());
        self.request(&Call { method, body, ..Call::get(&path, self.target.needed_permission()) }).await
    }

    pub(super) async fn request(&self, call: &Call<'_>) -> Result<Reply, ApiError> {
        self.exchange(call).await?.error_for_status(call.needs)
    }

    /// Sends a call with the credential, and returns the response even if its status is an error.
    pub(super) async fn exchange(&self, call: &Call<'_>) -> Result<Reply, ApiError> {
        let _turn = self.await_turn(call).await;
        let reply = self.send_with_credential(call).await?;
        if let Some((throttle, quota)) = self.throttle.as_ref().zip(reply.quota()) {
            throttle.note_quota(quota);
        }
        Ok(reply)
    }

    async fn send_with_credential(&self, call: &Call<'_>) -> Result<Reply, ApiError> {
        let app = match &self.credential {
            Credential::Pat(_) | Credential::Service(_) => {
                return self.send(call, "Bearer", &self.secret().await?).await;
            }
            Credential::Registration(_) => return self.send(call, "RemoteAuth", &self.secret().await?).await,
            Credential::App(app) => app,
        };
        let (token, is_new) = self.installation_token_for(app, None).await?;
        match self.send_with_token_retry(call, &token).await? {
            // The cached token may have been revoked, so try once more with a new token.
            Reply { status: StatusCode::UNAUTHORIZED, .. } if !is_new => {
                self.send_with_token_retry(call, &self.installation_token_for(app, Some(&token)).await?.0).await
            }
            reply => Ok(reply),
        }
    }

    async fn await_turn(&self, call: &Call<'_>) -> Option<Turn<'_>> {
        Some(self.throttle.as_ref()?.await_turn(&call.method, call.is_a_poll).await)
    }

    /// Sends a call with an installation token, and retries a 401, with pauses that double, for as long as the token is
    /// new. Any of GitHub's servers may not know a new token yet, even after another has accepted it. Retrying is safe,
    /// because a call that got 401 has had no effect.
    async fn send_with_token_retry(&self, call: &Call<'_>, token: &InstallationToken) -> Result<Reply, ApiError> {
        const PROPAGATION: Duration = APP_TOKEN_PROPAGATION;
        loop {
            let was_new = token.minted.elapsed() < PROPAGATION;
            let reply = self.send(call, "Bearer", &token.secret).await?;
            if reply.status != StatusCode::UNAUTHORIZED || !was_new {
                return Ok(reply);
            }
            let age = token.minted.elapsed();
            sleep(age.max(PROPAGATION / 20).min(PROPAGATION.saturating_sub(age))).await;
            self.await_turn(call).await;
        }
    }

    /// Returns an installation token other than `rejected`, and whether it was minted for this call. Concurrent calls
    /// share one token, because an ETag is valid for one token only.
    async fn installation_token_for(
        &self,
        app: &App,
        rejected: Option<&InstallationToken>,
    ) -> Result<(InstallationToken, bool), ApiError> {
        let mut kept = self.installation_token.lock().await;
        match &*kept {
            Some(token)
                if token.minted_wall_clock.elapsed().is_ok_and(|age| age < APP_TOKEN_REUSE)
                    && rejected.is_none_or(|rejected| rejected.minted != token.minted) =>
            {
                Ok((token.clone(), false))
            }
            _ => {
                let secret = self.mint(app).await?;
                let token = InstallationToken { secret, minted: Instant::now(), minted_wall_clock: SystemTime::now() };
                Ok((kept.insert(token).clone(), true))
            }
        }
    }

    /// Exchanges a registration token for a client of the Actions service. The runner's own `configure` and `remove`
    /// begin with the same call, which changes nothing at GitHub. `event` is `register` or `remove`.
    pub async fn actions_service(&self, event: &str) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Service {
            url: String,
            token: String,
        }
        let body = serde_json::json!({"url": self.target.web_url(), "runner_event": event});
        let call = Call::get("/actions/runner-registration", self.target.needed_permission());
        let Service { url, token } =
            self.request(&Call { method: Method::POST, body: Some(body), ..call }).await?.json()?;
        let mut target = self.target.clone();
        target.api = url.trim_end_matches('/').into();
        Ok(Self::new(target, self.route.clone(), Credential::Service(token.into())))
    }

    async fn as_app(&self, method: Method, path: &str, jwt: &SecretString) -> Result<Reply, ApiError> {
        let call = Call { method, ..Call::get(path, "to be an App that is installed there") };
        self.send(&call, "Bearer", jwt).await?.error_for_status(call.needs)
    }

    /// Mints an installation token. A 404 here is about the App, so it is returned as `Rejected`. A caller would take
    /// `NotFound` to mean that a runner is already gone.
    async fn mint(&self, app: &App) -> Result<SecretString, ApiError> {
        let minted = async {
            let jwt = app.jwt().await.map_err(ApiError::transient)?;
            let installation = match app.installation.or(self.installation.get()) {
                Some(known) => known,
                None => self.find_installation(&jwt).await?,
            };
            self.installation.set(Some(installation));
            self.as_app(Method::POST, &format!("/app/installations/{installation}/access_tokens"), &jwt)
                .await?
                .json::<Token>()
        };
        match minted.await {
            Ok(minted) => Ok(minted.token.into()),
            Err(ApiError::NotFound(cause) | ApiError::Rejected(cause)) => {
                let call = cause.split(';').next().unwrap_or_default();
                Err(ApiError::Rejected(format!(
                    "{call}; check that App {} is installed on {}, that the key is its own, and the clock",
                    app.id, self.target.scope
                )))
            }
            Err(other) => Err(other),
        }
    }

    async fn find_installation(&self, jwt: &SecretString) -> Result<u64, ApiError> {
        #[derive(Deserialize)]
        struct Installation {
            id: u64,
            #[serde(default)]
            account: Value,
        }
        let Scope::Enterprise(slug) = &self.target.scope else {
            return Ok(self
                .as_app(Method::GET, &format!("{}/installation", self.target.path()), jwt)
                .await?
                .json::<Installation>()?
                .id);
        };
        // Only Enterprise Cloud is known to have the `/installation` endpoint for an enterprise. Listing the App's
        // installations works on every server.
        for page in 1..=MAX_PAGES {
            let reply = self.as_app(Method::GET, &format!("/app/installations?per_page=100&page={page}"), jwt).await?;
            let ours = |installation: &Installation| {
                installation.account["slug"].as_str().is_some_and(|found| found.eq_ignore_ascii_case(slug))
            };
            match reply.json::<Vec<Installation>>()?.into_iter().find(ours) {
                Some(installation) => return Ok(installation.id),
                None if reply.has_next_page() => {}
                None => break,
            }
        }
        Err(ApiError::NotFound("GET /app/installations lists none for the enterprise".into()))
    }

    async fn send(&self, call: &Call<'_>, scheme: &str, token: &SecretString) -> Result<Reply, ApiError> {
        let Call { method, path, body, etag, checked, .. } = call;
        let call = format!("{method} {}", path.split('?').next().unwrap_or(path));
        let request = self.route.client().await?.request(method.clone(), format!("{}{path}", self.target.api));
        let request = request.header("Authorization", format!("{scheme} {}", token.expose_secret()));
        let request = match self.is_service() {
            true => request.header("Accept", "application/json"),
            false => {
                request.header("Accept", "application/vnd.github+json").header("X-GitHub-Api-Version", "2022-11-28")
            }
        };
        let request = match body {
            Some(body) => request.header("Content-Type", "application/json").body(body.to_string()),
            None if method == Method::POST => request.header("Content-Length", "0"),
            None => request,
        };
        let request = etag.iter().fold(request, |request, etag| request.header("If-None-Match", *etag));
        if checked.is_some_and(|checked| !self.is_up_to_date(checked)) {
            return Err(ApiError::transient(format!("{call} has waited too long for its turn")));
        }
        let sent = Instant::now();
        let response = request.send().await;
        super::tally::count(&response);
        self.reached.set(self.reached() || !response.as_ref().is_err_and(reqwest::Error::is_connect));
        let response = response.map_err(|error| self.route.unreachable(&self.target.api, error))?;
        self.throttle.iter().for_each(|throttle| throttle.answered_in(sent.elapsed()));
        let (status, headers) = (response.status(), response.headers().clone());
        tracing::debug!("{call}: {status}");
        let body =
            http::body_within_limit(response).await.map_err(|cause| ApiError::transient(format!("{call}: {cause}")))?;
        Ok(Reply { call, status, headers, body })
    }
}

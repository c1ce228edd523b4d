//! Sending a call: the route, the headers and the credential.

use std::cell::{Cell, RefCell};
use std::time::SystemTime;

use reqwest::{Method, Proxy};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{ApiError, App, Scope, Target};
use crate::http::{self, Proxies, Tls};
use crate::lifecycle::timeouts;
use crate::secret::Secret;

#[derive(Clone, Debug)]
pub enum Credential {
    Pat(Secret),
    App(App),
}

/// How GitHub is reached.
#[derive(Clone, Debug)]
pub struct Route {
    pub proxies: Proxies,
    pub tls: Tls,
}

pub struct Api {
    pub target: Target,
    route: Route,
    credential: Credential,
    installation: Cell<Option<u64>>,
    /// With the wall-clock time, which unlike the monotonic one goes on while a machine is suspended.
    installation_token: RefCell<Option<(SecretString, SystemTime)>>,
    /// Building one reads the whole certificate store.
    client: RefCell<Option<reqwest::Client>>,
    reached: Cell<bool>,
}

pub(super) struct Reply {
    call: String,
    body: Vec<u8>,
    pub has_next_page: bool,
}

impl Reply {
    /// The error does not quote the body, which may hold a token.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.body).map_err(|_| {
            ApiError::transient(format!(
                "{} did not answer as GitHub's API does; check GITHUB_URL, GITHUB_API_URL and the proxy",
                self.call
            ))
        })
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
            installation_token: RefCell::default(),
            client: RefCell::default(),
            reached: Cell::new(false),
        }
    }

    /// Frees the certificates, for the hours between registering and deregistering.
    pub fn rest(&self) {
        self.client.take();
    }

    /// Whether any finished call got as far as a connection, and so may have had an effect.
    pub fn reached(&self) -> bool {
        self.reached.get()
    }

    /// `path` is below the scope's `actions`.
    pub(super) async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Reply, ApiError> {
        let path = format!("{}/actions/{path}", self.target.path());
        let app = match &self.credential {
            Credential::Pat(pat) => {
                return self.send(method, &path, "Bearer", &pat.read().await.map_err(ApiError::transient)?, body).await;
            }
            Credential::App(app) => app,
        };
        let kept = self
            .installation_token
            .borrow()
            .clone()
            .filter(|(_, minted)| minted.elapsed().is_ok_and(|age| age < timeouts::APP_TOKEN_REUSE));
        if let Some((token, _)) = kept {
            match self.send(method.clone(), &path, "Bearer", &token, body.clone()).await {
                // It may have been revoked, which a new one cures.
                Err(ApiError::Rejected(_)) => {}
                answer => return answer,
            }
        }
        self.send(method, &path, "Bearer", &self.mint(app).await?, body).await
    }

    /// The first call of the runner's own `configure`. It registers nothing.
    pub async fn try_registration_token(target: Target, route: Route, token: &Secret) -> Result<(), ApiError> {
        let api = Self::new(target, route, Credential::Pat(token.clone()));
        let body = serde_json::json!({"url": api.target.web_url(), "runner_event": "register"});
        api.send(
            Method::POST,
            "/actions/runner-registration",
            "RemoteAuth",
            &token.read().await.map_err(ApiError::Permanent)?,
            Some(body),
        )
        .await
        .map(drop)
    }

    /// A 404 here is about the App, and must not pass for a runner that is already gone.
    async fn mint(&self, app: &App) -> Result<SecretString, ApiError> {
        let minted = async {
            let jwt = app.jwt().await.map_err(ApiError::transient)?;
            let installation = match app.installation.or(self.installation.get()) {
                Some(known) => known,
                None => self.find_installation(&jwt).await?,
            };
            self.installation.set(Some(installation));
            self.send(Method::POST, &format!("/app/installations/{installation}/access_tokens"), "Bearer", &jwt, None)
                .await?
                .json::<Token>()
        };
        let token = SecretString::from(match minted.await {
            Ok(minted) => minted.token,
            Err(ApiError::NotFound(cause) | ApiError::Rejected(cause)) => {
                let call = cause.split(';').next().unwrap_or_default();
                return Err(ApiError::Rejected(format!(
                    "{call}; check that App {} is installed on {}, that the key is its own, and the clock",
                    app.id, self.target.scope
                )));
            }
            Err(other) => return Err(other),
        });
        self.installation_token.replace(Some((token.clone(), SystemTime::now())));
        Ok(token)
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
                .send(Method::GET, &format!("{}/installation", self.target.path()), "Bearer", jwt, None)
                .await?
                .json::<Installation>()?
                .id);
        };
        // Only Enterprise Cloud is known to have that call for an enterprise. The list works everywhere.
        for page in 1..=super::runners::MOST_PAGES {
            let reply = self
                .send(Method::GET, &format!("/app/installations?per_page=100&page={page}"), "Bearer", jwt, None)
                .await?;
            let ours = |installation: &Installation| {
                installation.account["slug"].as_str().is_some_and(|found| found.eq_ignore_ascii_case(slug))
            };
            match reply.json::<Vec<Installation>>()?.into_iter().find(ours) {
                Some(installation) => return Ok(installation.id),
                None if reply.has_next_page => {}
                None => break,
            }
        }
        Err(ApiError::NotFound("GET /app/installations lists none for the enterprise".into()))
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        scheme: &str,
        token: &SecretString,
        body: Option<Value>,
    ) -> Result<Reply, ApiError> {
        let call = format!("{method} {}", path.split('?').next().unwrap_or(path));
        let request = self
            .client()
            .await?
            .request(method.clone(), format!("{}{path}", self.target.api))
            .header("Authorization", format!("{scheme} {}", token.expose_secret()))
            .header("Accept", "application/vnd.github+json")
            .header("X-GitHub-Api-Version", "2022-11-28");
        let request = match body {
            Some(body) => request.header("Content-Type", "application/json").body(body.to_string()),
            None if method == Method::POST => request.header("Content-Length", "0"),
            None => request,
        };
        let response = request.send().await;
        super::tally::count(&response);
        self.reached.set(self.reached() || !response.as_ref().is_err_and(reqwest::Error::is_connect));
        let response = response.map_err(|error| self.unreachable(error))?;
        let (status, headers) = (response.status(), response.headers().clone());
        tracing::debug!("{call}: {status}");
        let body = http::body(response).await.map_err(|cause| ApiError::transient(format!("{call}: {cause}")))?;
        if !status.is_success() {
            return Err(ApiError::of(
                &call,
                status.as_u16(),
                &headers,
                &body,
                &format!("the credential needs {}", self.target.needed_permission()),
            ));
        }
        let has_next_page =
            headers.get_all("link").iter().any(|link| link.to_str().is_ok_and(|link| link.contains("rel=\"next\"")));
        Ok(Reply { call, body, has_next_page })
    }

    async fn client(&self) -> Result<reqwest::Client, ApiError> {
        if let Some(client) = &*self.client.borrow() {
            return Ok(client.clone());
        }
        let proxies = self.route.proxies.clone();
        let builder = http::client(&self.route.tls)
            .await
            .map_err(ApiError::Permanent)?
            .proxy(Proxy::custom(move |url| proxies.route(url)));
        let client = builder
            .connect_timeout(timeouts::GITHUB_CONNECT)
            .timeout(timeouts::GITHUB_CALL)
            .build()
            .map_err(|error| ApiError::Permanent(http::describe(error)))?;
        Ok(self.client.borrow_mut().insert(client).clone())
    }

    fn unreachable(&self, error: reqwest::Error) -> ApiError {
        let proxy = error.url().and_then(|url| self.route.proxies.route(url));
        let through =
            proxy.map_or(String::new(), |proxy| format!(" through the proxy {}", proxy.origin().ascii_serialization()));
        let cause = format!("cannot reach {}{through}: {}", self.target.api, http::describe(error));
        if cause.contains("invalid peer certificate") {
            ApiError::Permanent(format!(
                "{cause}; for a private CA, add it to the system store (RUNNER_UPDATE_CA_CERTS) or name it in SSL_CERT_FILE"
            ))
        } else if cause.contains("proxy authorization required") {
            ApiError::Permanent(format!("{cause}; put the proxy's user and password in its URL"))
        } else {
            ApiError::transient(cause)
        }
    }
}

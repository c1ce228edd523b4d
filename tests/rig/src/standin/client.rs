//! The runner's HTTP client: its access token, and its two levels of retries.

use std::io::ErrorKind;
use std::sync::Mutex;

use serde_json::Value;

use super::exception::Exception;
use super::host::{Host, random_seconds};
use crate::http::client::{Cancel, send};
use crate::http::{Response, split_url, text};
use crate::jwt;

const SOURCE: &str = "GitHubActionsService";
/// The pauses, in seconds, after attempts that get a 502, 503 or 504, or cannot connect.
const PAUSES: [f64; 3] = [10.0, 11.0, 13.0];

pub struct Client {
    pub host: &'static Host,
    /// The URL at which a Listener gets access tokens, and its client id. `None` for a job's client, which has one
    /// fixed token.
    issuer: Option<(String, String)>,
    token: Mutex<Option<String>>,
}

impl Client {
    pub fn with_issuer(host: &'static Host, url: String, client_id: String) -> Self {
        Self { host, issuer: Some((url, client_id)), token: Mutex::new(None) }
    }

    pub fn with_token(host: &'static Host, token: &str) -> Self {
        Self { host, issuer: None, token: Mutex::new(Some(token.into())) }
    }

    /// Sends a request with the inner level of retries, for a 502, 503, 504 or a failed connection. A response with any
    /// status but 401 is `Ok`.
    pub fn send(&self, method: &str, url: &str, body: &str, cancelled: Cancel) -> Result<Response, Exception> {
        let log = &self.host.log;
        let mut attempt = 0;
        loop {
            let (cause, answer) = match self.send_authorized(method, url, body, cancelled) {
                Ok(response) if [502, 503, 504].contains(&response.status) => {
                    (format!("HTTP Status: {}", status_name(&response)), Ok(response))
                }
                Ok(response) => {
                    if !response.is_success() {
                        let status = status_name(&response);
                        log.error(SOURCE, &format!("{method} request to {url} failed. HTTP Status: {status}"));
                    }
                    return Ok(response);
                }
                Err(error) if error.is("HttpRequestException") => {
                    ("Socket Error: ConnectionRefused".into(), Err(error))
                }
                Err(error) => return Err(error),
            };
            let failed = format!("Attempt {} of {method} request to {url} failed ({cause}).", attempt + 1);
            let Some(&seconds) = PAUSES.get(attempt) else {
                log.error(SOURCE, &format!("{failed} The maximum number of attempts has been reached."));
                return answer;
            };
            log.warn(SOURCE, &format!("{failed} The operation will be retried in {seconds} seconds."));
            self.host.delay(seconds, cancelled)?;
            attempt += 1;
        }
    }

    /// Calls the pipelines service of GHES. An error response becomes the exception that its body names.
    pub fn call_pipelines(&self, method: &str, url: &str, body: &str, cancelled: Cancel) -> Result<Value, Exception> {
        let response = self.send(method, url, body, cancelled)?;
        if response.is_success() { Ok(response.json()) } else { Err(thrown_for(&response)) }
    }

    /// Runs `request` with the outer level of retries, which only calls to the broker and the run service have. There
    /// are five attempts, but an exception that is named in `not_retried` is not retried.
    pub fn retry<T>(
        &self,
        source: &str,
        not_retried: &[&str],
        cancelled: Cancel,
        request: impl Fn() -> Result<T, Exception>,
    ) -> Result<T, Exception> {
        if cancelled() {
            return Err(Exception::cancellation());
        }
        for left in (1..5).rev() {
            match request() {
                // A request that was cancelled is logged in the same words as one that failed.
                Err(exception) if !exception.is_any(not_retried) => {
                    let (log, seconds) = (&self.host.log, random_seconds(5, 15));
                    log.error(source, "Catch exception during request");
                    log.exception(source, &exception);
                    log.warn(source, &format!("Back off {seconds} seconds before next retry. {left} attempt left."));
                    self.host.delay(seconds, cancelled)?;
                }
                result => return result,
            }
        }
        request()
    }

    /// Sends a request with the access token, and repeats it after a 401. A Listener's client first gets a new token,
    /// whereas a job's client sends the same token again.
    fn send_authorized(&self, method: &str, url: &str, body: &str, cancelled: Cancel) -> Result<Response, Exception> {
        let warns = self.issuer.is_none() && url.contains("/_apis/");
        let tries = if self.issuer.is_some() || warns { 3 } else { 2 };
        for _ in 0..tries {
            let authorization = format!("Bearer {}", self.token(cancelled)?);
            match send(method, url, &authorization, body, cancelled) {
                Ok(response) if response.status == 401 => {
                    self.token.lock().expect("no panic under the lock").take_if(|_| self.issuer.is_some());
                    if warns {
                        self.host.log.warn(SOURCE, "Authentication failed with status code 401.");
                    }
                }
                Ok(response) => return Ok(response),
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    self.host.log.warn(SOURCE, &format!("{method} request to {url} has been cancelled."));
                    return Err(cancelled_read());
                }
                Err(error) => return Err(Exception::new("System.Net.Http.HttpRequestException", error.to_string())),
            }
        }
        let message = format!("You are not authorized to access http://{}.", split_url(url).unwrap_or_default().0);
        self.host.log.error(SOURCE, &format!("{method} request to {url} is not authorized. Details: {message}"));
        Err(Exception::new("GitHub.Services.Common.VssUnauthorizedException", message))
    }

    fn token(&self, cancelled: Cancel) -> Result<String, Exception> {
        let held = self.token.lock().expect("no panic under the lock").clone();
        let (None, Some((url, client_id))) = (&held, &self.issuer) else { return Ok(held.unwrap_or_default()) };
        let form = format!("grant_type=client_credentials&client_assertion={}", jwt::for_subject(client_id));
        let response = Self::with_token(self.host, "").send("POST", url, &form, cancelled)?;
        let answer = response.json();
        match (answer["access_token"].as_str(), answer["error"].is_string()) {
            (Some(token), _) => Ok(self.token.lock().expect("no panic under the lock").insert(token.into()).clone()),
            (None, true) => Err(Exception::new(
                "GitHub.Services.OAuth.VssOAuthTokenRequestException",
                text(&answer["error_description"]),
            )),
            (None, false) => Err(thrown_for(&response)),
        }
    }
}

/// The status's name as .NET spells it, such as `NotFound`.
pub fn status_name(response: &Response) -> String {
    response.reason().replace(' ', "")
}

fn thrown_for(response: &Response) -> Exception {
    let body = response.json();
    match body["typeKey"].as_str() {
        Some(name) => Exception::refusal(name, text(&body["message"])),
        None => Exception::new(
            "GitHub.Services.Common.VssServiceException",
            body["message"].as_str().unwrap_or(response.reason()),
        ),
    }
}

fn cancelled_read() -> Exception {
    let socket = Exception::new("System.Net.Sockets.SocketException (125)", "Operation canceled");
    let read = "Unable to read data from the transport connection: Operation canceled.";
    let read = Exception::new("System.IO.IOException", read).caused_by(socket);
    Exception::cancellation().caused_by(Exception::cancellation().caused_by(read))
}

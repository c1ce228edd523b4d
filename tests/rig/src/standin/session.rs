//! The Listener's session with the broker, and the exit codes that come of its failures.

use std::io;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::host::{Host, is_enabled, timestamp};
use super::registration::Fields;
use super::signals::shutting_down;
use crate::http::client::{Cancel, send};
use crate::http::{Response, text};
use crate::jwt;

const TRIES_ON_CONFLICT: u32 = 8;
const POLL_ERROR_LIMIT: u32 = 10;

/// Why the Listener stops listening.
pub enum End {
    Exit(i32),
    RunnerNotFound,
}

pub struct Session {
    host: &'static Host,
    broker: String,
    id: String,
    pub authorization: String,
    poll_errors: u32,
}

impl Session {
    /// An `Err` is the exit code.
    pub fn create(host: &'static Host, settings: &Fields, credentials: &Fields) -> Result<Self, i32> {
        let mut session = Self {
            host,
            broker: settings.get("serverUrlV2"),
            id: String::new(),
            authorization: String::new(),
            poll_errors: 0,
        };
        let (mut conflicts, mut complained) = (0, false);
        loop {
            let problem = match session.open(credentials) {
                _ if shutting_down() && session.id.is_empty() => return Err(0),
                Ok(response) if response.is_success() => return Ok(session),
                Ok(response) if response.json()["error"] == "invalid_client" => {
                    host.complain(
                        "Failed to create a session. The runner registration has been deleted from \
                         the server, please re-configure. Runner registrations are automatically \
                         deleted for runners that have not connected to the service recently.",
                    );
                    return Err(1);
                }
                Ok(response) if response.status == 403 => {
                    host.complain("Failed to create session. Error: Forbidden");
                    return Err(1);
                }
                Ok(response) if response.status == 409 => {
                    host.complain("A session for this runner already exists.");
                    conflicts += 1;
                    if conflicts == TRIES_ON_CONFLICT {
                        host.complain("Stop retry on SessionConflictException after retried for 240 seconds.");
                        host.complain("Failed to create session. Error: Conflict");
                        return Err(5);
                    }
                    "Error: Conflict".into()
                }
                other => describe(&other),
            };
            if !std::mem::replace(&mut complained, true) {
                session.complain_of_connection(&problem);
            }
            if !host.back_off(30, &shutting_down) {
                return Err(0);
            }
        }
    }

    fn open(&mut self, credentials: &Fields) -> io::Result<Response> {
        let assertion = jwt::for_subject(&credentials.get("clientId"));
        let form = format!("grant_type=client_credentials&client_assertion={assertion}");
        let url = credentials.get("authorizationUrl");
        let granted = send("POST", &url, "none", &form, &shutting_down)?;
        if !granted.is_success() {
            return Ok(granted);
        }
        self.authorization = format!("Bearer {}", text(&granted.json()["access_token"]));
        let created = self.call("POST", "session", &shutting_down)?;
        self.id = text(&created.json()["sessionId"]).into();
        Ok(created)
    }

    /// One long poll. None if it brought nothing, or was cancelled.
    pub fn next_message(&mut self, busy: bool, cancelled: Cancel) -> Result<Option<Value>, End> {
        let status = if busy { "Busy" } else { "Online" };
        let path = format!("message?sessionId={}&status={status}", self.id);
        let answer = self.call("GET", &path, cancelled);
        let body = answer.as_ref().map(Response::json).unwrap_or_default();
        let fail = |message: &str, code| {
            self.host.complain(&format!("An error occurred: {message}"));
            Err(End::Exit(code))
        };
        match (&answer, text(&body["errorKind"])) {
            (Ok(response), _) if response.is_success() => {
                self.poll_errors = 0;
                return Ok(Some(body).filter(Value::is_object));
            }
            (Err(_), _) if cancelled() => return Ok(None),
            (_, "RunnerNotFound") => return Err(End::RunnerNotFound),
            (_, "RunnerVersionTooOld") => {
                let opted_in = is_enabled("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE");
                return fail(text(&body["errorMessage"]), if opted_in { 7 } else { 1 });
            }
            (_, "RunnerSessionInvalid") => {
                return fail("Get next message failed with non-retryable error.", 1);
            }
            _ => self.poll_errors += 1,
        }
        match self.poll_errors {
            1 => self.complain_of_connection(&describe(&answer)),
            POLL_ERROR_LIMIT => return fail(&describe(&answer), 2),
            _ => {}
        }
        self.host.back_off(fastrand::u64(15..30), cancelled);
        Ok(None)
    }

    /// Best effort.
    pub fn acknowledge(&self) {
        let limit = Instant::now() + Duration::from_secs(5);
        let _ = self.call("POST", "acknowledge", &|| shutting_down() || Instant::now() > limit);
    }

    pub fn delete(&self) -> Result<(), String> {
        self.host.trace("Runner", "Deleting Runner Session...");
        let limit = Instant::now() + Duration::from_secs(30);
        match self.call("DELETE", "session", &|| Instant::now() > limit) {
            Ok(response) if response.is_success() => Ok(()),
            other => Err(format!("Failed to delete broker session: {}", describe(&other))),
        }
    }

    fn call(&self, method: &str, path: &str, cancelled: Cancel) -> io::Result<Response> {
        let url = format!("{}{path}", self.broker);
        send(method, &url, &self.authorization, "", cancelled)
    }

    fn complain_of_connection(&self, problem: &str) {
        self.host.complain(&format!("{}: Runner connect error: {problem}. Retrying until reconnected.", timestamp()));
    }
}

/// Posts to the run service: five tries, but the service's own 404, 409 or 422 is final.
pub fn call_run_service(
    host: &Host,
    url: &str,
    authorization: &str,
    body: &Value,
    cancelled: Cancel,
) -> Result<Value, String> {
    let mut tries_left = 5;
    loop {
        tries_left -= 1;
        let answer = send("POST", url, authorization, &body.to_string(), cancelled);
        if let Ok(response) = &answer {
            let body = response.json();
            if response.is_success() {
                return Ok(body);
            }
            if body["source"] == "actions-run-service" && [404, 409, 422].contains(&response.status) {
                return Err(text(&body["errorMessage"]).into());
            }
        }
        if tries_left == 0 || !host.back_off(fastrand::u64(5..15), cancelled) {
            return Err(describe(&answer));
        }
    }
}

fn describe(answer: &io::Result<Response>) -> String {
    match answer {
        Ok(response) => format!("Error: {}", response.reason()),
        Err(error) => error.to_string(),
    }
}

//! The message flow of github.com: a message only names a job, which the Listener then acquires.

use std::sync::Arc;

use serde_json::Value;

use super::session::{Poll, Queue};
use crate::http::client::Cancel;
use crate::http::{Response, text};
use crate::standin::client::{Client, status_name};
use crate::standin::exception::Exception;

const NOT_RETRIED: [&str; 5] = [
    "AccessDeniedException",
    "VssUnauthorizedException",
    "RunnerNotFoundException",
    "HostedRunnerDeprovisionedException",
    "TaskAgentSessionExpiredException",
];

pub struct Broker {
    pub client: Arc<Client>,
    pub url: String,
}

impl Broker {
    fn call(&self, method: &str, path: &str, cancelled: Cancel) -> Result<Response, Exception> {
        self.client.send(method, &format!("{}{path}", self.url), "", cancelled)
    }

    fn refusal_of_poll(&self, response: &Response) -> Exception {
        let body = response.json();
        let name = match text(&body["errorKind"]) {
            "RunnerNotFound" => "RunnerNotFoundException",
            "RunnerVersionTooOld" => "AccessDeniedException",
            "RunnerSessionInvalid" => "TaskAgentSessionExpiredException",
            _ => {
                return Exception::plain(format!(
                    "Failed to get job message. Request to {}message failed with status: {}. Error message Error: {}",
                    self.url,
                    status_name(response),
                    response.reason()
                ));
            }
        };
        Exception::refusal(name, text(&body["errorMessage"]))
    }
}

impl Queue for Broker {
    fn is_broker(&self) -> bool {
        true
    }

    fn open(&self, cancelled: Cancel) -> Result<Value, Exception> {
        let response = self.call("POST", "session", cancelled)?;
        let error = format!("Error: {}", response.reason());
        match response.status {
            _ if response.is_success() => Ok(response.json()),
            403 => Err(Exception::refusal("AccessDeniedException", error)),
            409 => Err(Exception::refusal("TaskAgentSessionConflictException", error)),
            _ => Err(Exception::plain(format!("Failed to create broker session: {error}"))),
        }
    }

    fn poll(&self, poll: &Poll, cancelled: Cancel) -> Result<Value, Exception> {
        let path = format!("message?sessionId={}&{}", poll.session, poll.about_runner);
        self.client.retry("BrokerServer", &NOT_RETRIED, cancelled, || {
            let response = self.call("GET", &path, cancelled)?;
            if response.is_success() { Ok(response.json()) } else { Err(self.refusal_of_poll(&response)) }
        })
    }

    fn acknowledge(&self, _session: &str, _message: &Value, cancelled: Cancel) -> Result<(), Exception> {
        succeed(&self.call("POST", "acknowledge", cancelled)?, "acknowledge runner request")
    }

    fn close(&self, _session: &str, cancelled: Cancel) -> Result<(), Exception> {
        succeed(&self.call("DELETE", "session", cancelled)?, "delete broker session")
    }
}

fn succeed(response: &Response, what: &str) -> Result<(), Exception> {
    let failure = || Exception::plain(format!("Failed to {what}: Error: {}", response.reason()));
    response.is_success().then_some(()).ok_or_else(failure)
}

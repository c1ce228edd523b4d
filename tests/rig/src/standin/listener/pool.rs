//! The message flow of GitHub Enterprise Server: a message is the job itself.

use std::sync::Arc;

use serde_json::Value;

use super::session::{Poll, Queue};
use crate::http::client::Cancel;
use crate::standin::client::Client;
use crate::standin::exception::Exception;

#[derive(Clone)]
pub struct Pool {
    pub client: Arc<Client>,
    /// Ends in `_apis/distributedtask/`.
    pub service: String,
    pub id: String,
}

impl Pool {
    pub fn call(&self, method: &str, path: &str, body: &str, cancelled: Cancel) -> Result<Value, Exception> {
        self.client.call_pipelines(method, &format!("{}pools/{}/{path}", self.service, self.id), body, cancelled)
    }

    pub fn package(&self, version: &str, cancelled: Cancel) -> Result<Value, Exception> {
        self.client.call_pipelines("GET", &format!("{}packages/agent/linux-x64/{version}", self.service), "", cancelled)
    }
}

impl Queue for Pool {
    fn is_broker(&self) -> bool {
        false
    }

    fn open(&self, cancelled: Cancel) -> Result<Value, Exception> {
        self.call("POST", "sessions", "", cancelled)
    }

    fn poll(&self, poll: &Poll, cancelled: Cancel) -> Result<Value, Exception> {
        let last = poll.last_message.map(|id| format!("&lastMessageId={id}")).unwrap_or_default();
        self.call("GET", &format!("messages?sessionId={}{last}&{}", poll.session, poll.about_runner), "", cancelled)
    }

    fn acknowledge(&self, session: &str, message: &Value, cancelled: Cancel) -> Result<(), Exception> {
        self.call("DELETE", &format!("messages/{}?sessionId={session}", message["messageId"]), "", cancelled).map(drop)
    }

    fn close(&self, session: &str, cancelled: Cancel) -> Result<(), Exception> {
        self.call("DELETE", &format!("sessions/{session}"), "", cancelled).map(drop)
    }
}

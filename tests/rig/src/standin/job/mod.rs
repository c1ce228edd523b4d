//! A job that the runner has taken, and what Listener and Worker tell GitHub about it.

mod plan;
pub mod run_service;

use serde_json::Value;

use super::client::Client;
use super::exception::Exception;
use super::host::Host;
use crate::http::text;

/// The result of a job or a step, ordered from best to worst. The values are the Worker's exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Conclusion {
    Succeeded = 100,
    Failed = 102,
    Canceled = 103,
    Skipped = 104,
    Abandoned = 105,
}

impl Conclusion {
    pub fn from_exit_code(code: i32) -> Option<Self> {
        [Self::Succeeded, Self::Failed, Self::Canceled].into_iter().find(|result| *result as i32 == code)
    }

    fn on_the_wire(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub struct StepResult {
    pub name: String,
    pub conclusion: Conclusion,
    pub errors: Vec<String>,
    pub log: String,
    pub summary: String,
}

/// A job that the runner has taken: its message, and a client that has the job's token.
pub struct Assignment {
    pub host: &'static Host,
    pub message: Value,
    client: Client,
}

impl Assignment {
    pub fn new(host: &'static Host, message: Value) -> Self {
        Self { host, client: Client::with_token(host, token(&message)), message }
    }

    pub fn id(&self) -> &str {
        text(&self.message["jobId"])
    }

    pub fn plan_id(&self) -> &str {
        text(&self.message["plan"]["planId"])
    }

    pub fn request_id(&self) -> &Value {
        &self.message["requestId"]
    }

    pub fn name(&self) -> &str {
        text(&self.message["jobDisplayName"])
    }

    pub fn is_from_broker(&self) -> bool {
        self.message["messageType"] == "RunnerJobRequest"
    }

    pub fn variable(&self, name: &str) -> &str {
        text(&self.message["variables"][name]["value"])
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let variables = self.message["variables"].as_object().into_iter().flat_map(|all| all.values());
        let secret = variables.filter(|variable| variable["isSecret"] == true);
        secret.map(|variable| text(&variable["value"])).chain([token(&self.message)])
    }

    /// Uploads what a finished step produced, ignoring failures. `order` is the step's position, counting from 0.
    pub fn publish(&self, step: &StepResult, order: usize) {
        if self.is_from_broker() {
            run_service::upload(self, step);
        } else {
            let _ = plan::publish(self, step, order);
        }
    }

    /// Sends the Worker's report of the job. An `Ok` holds the result that the Worker exits with.
    pub fn report(&self, result: Conclusion, steps: &[StepResult]) -> Result<Conclusion, Exception> {
        if self.is_from_broker() { run_service::report(self, result, steps) } else { plan::report(self, result) }
    }

    /// Sends the Listener's report for a Worker that died. `output` is what the Worker printed.
    pub fn report_crash(&self, output: &str) {
        if self.is_from_broker() { run_service::report_crash(self, output) } else { plan::report_crash(self, output) }
    }

    fn service_url(&self) -> &str {
        text(&self.message["resources"]["endpoints"][0]["url"])
    }
}

fn token(message: &Value) -> &str {
    text(&message["resources"]["endpoints"][0]["authorization"]["parameters"]["AccessToken"])
}

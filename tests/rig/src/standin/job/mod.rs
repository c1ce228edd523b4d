//! A job that the runner has taken, and what Listener and Worker tell GitHub about it.

mod plan;
pub mod run_service;

use std::path::PathBuf;

use serde_json::{Value, json};

use super::client::Client;
use super::exception::Exception;
use super::host::Host;
use crate::http::{items, text};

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

    pub fn on_the_wire(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Error,
    Warning,
}

/// What becomes an annotation.
#[derive(Clone)]
pub struct Issue {
    pub level: Level,
    pub message: String,
}

/// The issues that one record keeps: the first ten of each level.
pub fn kept<'a>(issues: impl IntoIterator<Item = &'a Issue>) -> Vec<Issue> {
    const MOST: usize = 10;
    issues.into_iter().fold(Vec::new(), |mut kept, issue| {
        if kept.iter().filter(|earlier| earlier.level == issue.level).count() < MOST {
            kept.push(issue.clone());
        }
        kept
    })
}

#[derive(Clone)]
pub struct StepResult {
    pub id: String,
    pub name: String,
    pub conclusion: Conclusion,
    pub issues: Vec<Issue>,
    /// The issues that go to the job's own record when the job ends.
    pub job_issues: Vec<Issue>,
    pub log: String,
    /// The file that holds the log until it is uploaded.
    pub page: Option<PathBuf>,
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

    /// Uploads what these finished steps produced, ignoring failures. Each comes with its number, counting from 1.
    pub fn publish(&self, steps: &[(usize, StepResult)]) {
        if self.is_from_broker() {
            run_service::publish(self, steps);
        } else {
            plan::publish(self, steps);
        }
    }

    /// The job's outputs, as its report has them. A job that ends in its set-up, the first step, has none. The
    /// stand-in evaluates no expression.
    fn outputs(&self, steps: &[StepResult]) -> Value {
        let declared = items(&self.message["jobOutputs"]["map"]).iter().filter(|_| steps.len() > 1);
        declared.map(|output| (text(&output["Key"]), json!({"value": output["Value"]}))).collect()
    }

    /// Sends the Worker's report of the job. An `Ok` holds the result that the Worker exits with.
    pub fn report(&self, result: Conclusion, steps: &[StepResult]) -> Result<Conclusion, Exception> {
        let report = if self.is_from_broker() { run_service::report } else { plan::report };
        report(self, result, steps, &kept(steps.iter().flat_map(|step| &step.job_issues)))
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

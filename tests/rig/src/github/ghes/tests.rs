//! Tests of the mock's GHES flow, which act as a runner over HTTP and check the job's outcome.

use serde_json::{Value, json};

use super::decrypt_message;
use crate::github::{Event, Fault, GitHub, Job, Outcome, Queue};
use crate::http::{Response, client, text};
use crate::jwt;

const POOL: &str = "pipelines/_apis/distributedtask/pools/1";

struct Client {
    github: GitHub,
    token: String,
    session: Value,
}

impl Client {
    /// Starts a mock with a job named `build` in its queue, and opens a session.
    fn connect() -> Self {
        let github = GitHub::start();
        github.set(|knobs| knobs.queue = Queue::Ghes);
        github.shared.0.update(|model| model.encrypts_for_jit = false);
        github.jit_config("r1");
        github.queue(Job::new("build").run("true"));
        let token = jwt::for_subject(&github.verdict().runners[0].client_id);
        let mut client = Self { github, token, session: Value::Null };
        client.session = client.call("POST", &format!("{POOL}/sessions"), json!({})).json();
        client
    }

    fn call(&self, method: &str, path: &str, body: Value) -> Response {
        let (url, authorization) = (format!("{}/{path}", self.github.direct_url()), format!("Bearer {}", self.token));
        client::send(method, &url, &authorization, &body.to_string(), client::NEVER).unwrap()
    }

    fn poll(&self, query: &str) -> Response {
        let session = text(&self.session["sessionId"]);
        self.call("GET", &format!("{POOL}/messages?sessionId={session}&{query}"), Value::Null)
    }

    fn receive_job(&self) -> Value {
        serde_json::from_str(&decrypt_message(&self.session, &self.poll("status=Online").json()).unwrap()).unwrap()
    }

    fn renew(&self, job: &Value) -> u16 {
        self.call("PATCH", &format!("{POOL}/jobrequests/{}", job["requestId"]), json!({})).status
    }

    fn leave(&self) {
        self.call("DELETE", &format!("{POOL}/sessions/{}", text(&self.session["sessionId"])), Value::Null);
    }

    fn outcome(&self) -> Outcome {
        self.github.verdict().outcome("build")
    }

    fn was_requeued(&self) -> bool {
        self.github.verdict().events.iter().any(|(_, event)| matches!(event, Event::JobRequeued { .. }))
    }
}

#[test]
fn a_job_that_was_delivered_and_never_renewed_is_requeued_and_cannot_be_taken_later() {
    let client = Client::connect();
    let job = client.receive_job();
    client.leave();
    assert_eq!((client.renew(&job), client.outcome(), client.was_requeued()), (404, Outcome::Queued, true));
}

#[test]
fn a_job_that_was_renewed_and_never_reported_is_stranded() {
    let client = Client::connect();
    assert_eq!(client.renew(&client.receive_job()), 200);
    client.leave();
    assert_eq!((client.outcome(), client.was_requeued()), (Outcome::Stranded, false));
}

#[test]
fn a_message_comes_again_until_a_poll_knows_of_it() {
    let client = Client::connect();
    let id = client.poll("status=Online").json()["messageId"].clone();
    client.github.set(|knobs| knobs.poll_length = std::time::Duration::ZERO);
    assert_eq!(client.poll("status=Online").json()["messageId"], id);
    assert_eq!(client.poll(&format!("status=Online&lastMessageId={id}")).status, 202);
}

#[test]
fn a_fault_named_for_the_broker_meets_the_counterpart() {
    let client = Client::connect();
    let job = client.receive_job();
    let refusal = client.github.inject("POST", "/acquirejob", Fault::job_refused(409));
    assert_eq!((client.renew(&job), client.outcome()), (404, Outcome::Queued));
    refusal.clear();
    assert_eq!(client.renew(&job), 200);

    // Only the first renewal corresponds to `acquirejob`.
    client.github.inject("POST", "/acquirejob", Fault::status(500));
    assert_eq!(client.renew(&job), 200);

    let plan = text(&job["plan"]["planId"]);
    let events = format!("pipelines/{plan}/_apis/distributedtask/hubs/Build/plans/{plan}/events");
    let report = || client.call("POST", &events, json!({"name": "JobCompleted", "result": "failed"})).status;
    client.github.inject("POST", "/completejob", Fault::status(503).times(1));
    assert_eq!((report(), client.outcome()), (503, Outcome::Stranded));
    assert_eq!((report(), client.outcome()), (204, Outcome::Failed));
}

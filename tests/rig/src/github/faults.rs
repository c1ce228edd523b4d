//! Ways to make the mock refuse, delay or hold a request.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use serde_json::json;

use super::verdict::{self, Alias};
use super::{GitHub, Runs, Shared, broker, ghes, run_service};
use crate::http::{Request, Response, client};

pub(super) const LATCH_PATH: &str = "/_latch/";

/// A way to interfere with requests. A fault applies to every matching request, unless limited with [`Fault::times`].
#[derive(Clone, Debug)]
pub struct Fault {
    effect: Effect,
    times: usize,
    page: Option<u32>,
}

#[derive(Clone, Debug)]
pub(super) enum Effect {
    Answer(Response),
    /// An error response that is worded differently in the broker flow and in the GHES flow.
    Refusal {
        broker: Response,
        ghes: Response,
    },
    Delay(Duration),
    Silence,
    HoldRequest,
    HoldAnswer,
    Change(Change),
}

#[derive(Clone)]
pub(super) struct Change(pub Arc<dyn Fn(&mut Runs) + Send + Sync>);

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a change to the runs")
    }
}

impl From<Effect> for Fault {
    fn from(effect: Effect) -> Self {
        let times = usize::MAX;
        Self { effect, times, page: None }
    }
}

impl Fault {
    /// Answers with this status, and the request takes no effect.
    pub fn status(status: u16) -> Self {
        let body = json!({"message": "Injected fault", "status": status.to_string()});
        Effect::Answer(Response::with_json(status, body)).into()
    }

    /// Refuses `GET /broker/message` because the runner's version is too old. The Listener then exits 1, or 7 if
    /// `ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE` is set.
    pub fn version_too_old() -> Self {
        let message = "Runner version is deprecated and cannot receive messages.";
        let broker = broker::error(403, "RunnerVersionTooOld", message);
        Effect::Refusal { broker, ghes: ghes::exception(403, "AccessDeniedException", message) }.into()
    }

    /// Refuses `POST /run/acquirejob` in the run service's own error format. With 404, 409 or 422 the Listener skips
    /// the job at once, whereas it retries after a plain [`Fault::status`].
    pub fn job_refused(status: u16) -> Self {
        Effect::Refusal { broker: run_service::error(status, "Injected fault"), ghes: ghes::pool::job_not_found() }
            .into()
    }

    /// Waits, then handles the request, even if the client has left.
    pub fn delay(delay: Duration) -> Self {
        Effect::Delay(delay).into()
    }

    /// Holds the request until the fault is cleared. The request then takes effect.
    pub fn hold() -> Self {
        Effect::HoldRequest.into()
    }

    /// Changes the runs as the first matching request arrives, and then handles that request.
    pub fn change(change: impl Fn(&mut Runs) + Send + Sync + 'static) -> Self {
        Self::from(Effect::Change(Change(Arc::new(change)))).times(1)
    }

    /// Never answers, and the request takes no effect.
    pub fn silence() -> Self {
        Effect::Silence.into()
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        let headers = &mut self.response().headers;
        headers.insert(name.to_lowercase(), value.to_string());
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.response().body = body.into();
        self
    }

    pub fn times(mut self, times: usize) -> Self {
        self.times = times;
        self
    }

    /// Limits the fault to one page of a list.
    pub fn on_page(self, page: u32) -> Self {
        Self { page: Some(page), ..self }
    }

    fn response(&mut self) -> &mut Response {
        match &mut self.effect {
            Effect::Answer(response) => response,
            other => panic!("{other:?} has no answer to change"),
        }
    }
}

/// An injected fault, with the requests that it matches and a count of its uses.
pub(super) struct Rule {
    method: String,
    path: String,
    page: Option<u32>,
    remaining: usize,
    pub effect: Effect,
    pub hits: usize,
    pub cleared: bool,
}

impl Rule {
    pub fn applies_to(&self, request: &Request, aliases: &[Alias]) -> bool {
        !self.cleared
            && self.remaining > 0
            && self.page.is_none_or(|page| request.parameter("page") == Some(&page.to_string()))
            && verdict::matches(&self.method, &self.path, (&request.method, &request.path), aliases)
    }
}

/// Uses up one application of each rule that matches the request, and returns those rules' indexes and effects in order
/// of injection. The list ends with the first rule that answers or silences the request, so that several such rules
/// apply to successive requests.
pub(super) fn claim(rules: &mut [Rule], request: &Request, aliases: &[Alias]) -> Vec<(usize, Effect)> {
    let mut claimed = Vec::new();
    for (index, rule) in rules.iter_mut().enumerate() {
        if rule.applies_to(request, aliases) {
            rule.remaining -= 1;
            claimed.push((index, rule.effect.clone()));
            if matches!(rule.effect, Effect::Answer(_) | Effect::Refusal { .. } | Effect::Silence) {
                break;
            }
        }
    }
    claimed
}

/// A handle to an injected fault. Dropping the handle leaves the fault in force.
pub struct Injected {
    shared: Shared,
    pub(super) index: usize,
    what: String,
}

impl Injected {
    pub(super) fn new(shared: &Shared, method: &str, path: &str, fault: Fault) -> Self {
        let index = shared.0.update(|model| {
            model.rules.push(Rule {
                method: method.into(),
                path: path.into(),
                page: fault.page,
                remaining: fault.times,
                effect: fault.effect,
                hits: 0,
                cleared: false,
            });
            model.rules.len() - 1
        });
        Self { shared: shared.clone(), index, what: format!("{method} {path}") }
    }

    pub fn hits(&self) -> usize {
        self.shared.0.lock().rules[self.index].hits
    }

    #[track_caller]
    pub fn wait_for_hits(&self, count: usize) {
        let what = format!("{count} request(s) to {}", self.what);
        self.shared.wait_for(&what, |model| model.rules[self.index].hits >= count);
    }

    pub fn clear(&self) {
        self.shared.0.update(|model| {
            let text = format!("no longer interfering with {}", self.what);
            model.timeline.note("http", text);
            model.rules[self.index].cleared = true;
        });
    }
}

/// Holds matching requests, or their answers, at the mock until the test opens the gate. Dropping a gate does not open
/// it. This type has nothing to do with the supervisor's gate, the lease on the perf file.
pub struct Gate(pub(super) Injected);

impl Gate {
    #[track_caller]
    pub fn wait_until_held(&self) {
        self.0.wait_for_hits(1);
    }

    pub fn was_reached(&self) -> bool {
        self.0.hits() > 0
    }

    /// Releases the held requests, and lets later requests pass.
    pub fn open(&self) {
        self.0.clear();
    }
}

/// A [`Gate`] together with a shell command that blocks until the gate opens.
pub struct Latch {
    gate: Gate,
    url: String,
}

impl Latch {
    pub(super) fn new(github: &GitHub, name: &str) -> Self {
        let path = format!("{LATCH_PATH}{name}/");
        Self { gate: github.hold_request("POST", &path), url: github.direct_url() + &path }
    }

    /// A shell command that blocks until the latch opens, and reacts to signals as `sleep` does. The runner signals
    /// only a step's shell, so cancelling the step is immediate if the command is run with `exec`, and takes 13 s
    /// otherwise.
    pub fn command(&self) -> String {
        format!("rig latch {}", self.url)
    }
}

impl Deref for Latch {
    type Target = Gate;

    fn deref(&self) -> &Gate {
        &self.gate
    }
}

/// Blocks until the [`Latch`] at `url` opens. This is what `rig latch` runs.
pub fn wait_at_latch(url: &str) -> io::Result<()> {
    match client::send("POST", url, "none", "", client::NEVER)?.status {
        204 => Ok(()),
        status => Err(io::Error::other(format!("{url} answered {status}"))),
    }
}

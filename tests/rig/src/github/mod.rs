//! A mock GitHub that speaks the real runner's protocol, and records the outcome of each job in a [`Verdict`].
//!
//! The runner drops the port from `--url`. So that tests need no port 80, the mock is also the HTTP proxy through which
//! pods reach [`GitHub::URL`]. The mock refuses to proxy any other host.

mod app;
mod broker;
mod control;
mod faults;
pub mod ghes;
mod jit;
mod job;
mod job_message;
mod knobs;
mod locations;
mod model;
mod rate_limits;
mod registration;
mod rest;
mod rest_repository;
mod rest_runs;
mod run;
mod run_service;
mod runs;
mod scale_sets;
mod server;
mod session;
mod verdict;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

pub use control::serve_standalone;
pub use faults::{Fault, Gate, Injected, Latch, wait_at_latch};
pub use job::{Job, Step};
pub use knobs::{DeletedAnswer, Flow, Knobs, Queue};
pub use run::{Deployer, LOST_COMMUNICATION, Run, RunJob};
pub use runs::Runs;
pub use verdict::{Annotation, Call, Event, JobRecord, Outcome, RunnerRecord, Verdict};

use crate::Timeline;
use crate::watched::{Watched, end_of_patience};
use faults::Effect;
use model::{Model, NewRunner};

/// A running mock GitHub. The mock stops serving when this value is dropped.
pub struct GitHub {
    shared: Shared,
    address: SocketAddr,
}

impl GitHub {
    /// The mock's URL as pods see it, for `GITHUB_URL`.
    pub const URL: &str = "http://github.test/";
    /// A repository for `RUNNER_REPO`. Any other repository, organisation or enterprise works too.
    pub const REPO: &str = "org/repo";
    /// The URL of [`Self::REPO`], for the runner's `--url`.
    pub const REPO_URL: &str = "http://github.test/org/repo";
    /// The personal token that is accepted unless [`Knobs::pat`] is changed.
    pub const PAT: &str = "rig-personal-token";
    /// The id of the mock's GitHub App, whose key is [`crate::RsaKey::shared`].
    pub const APP_ID: u64 = 4711;
    pub const APP_CLIENT_ID: &str = "Iv23rig";
    /// The version that a runner is told to update to.
    pub const NEXT_VERSION: &str = "2.999.0";
    /// The path from which a runner downloads its update.
    pub const PACKAGE_PATH: &str = "/_package";

    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let address = listener.local_addr().expect("a bound socket");
        let model = Model::new(&format!("http://{address}"), Self::URL, jit::throwaway_key());
        Self::serve(listener, model).expect("a bound socket")
    }

    fn serve(listener: TcpListener, model: Model) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let shared = Shared(Arc::new(Watched::new(model)));
        server::start(listener, &shared);
        Ok(Self { shared, address })
    }

    /// The mock's own address: for `http_proxy`, or with `/api/v3` for `GITHUB_API_URL`.
    pub fn direct_url(&self) -> String {
        self.shared.0.lock().base_url.clone()
    }

    pub fn timeline(&self) -> Timeline {
        self.shared.timeline()
    }

    pub fn set(&self, change: impl FnOnce(&mut Knobs)) {
        self.shared.0.update(|model| change(&mut model.knobs));
    }

    pub fn queue(&self, job: Job) {
        self.shared.0.update(|model| model.queue(job));
    }

    /// Adds a workflow run that no runner executes, and the run's repository if that is new. Returns the run's id.
    pub fn add_run(&self, run: Run) -> u64 {
        self.shared.0.update(|model| model.runs.add(run))
    }

    pub fn edit_run(&self, id: u64, change: impl FnOnce(&mut Run)) {
        self.shared.0.update(|model| change(model.runs.get_mut(id)));
    }

    pub fn edit_runs<T>(&self, change: impl FnOnce(&mut Runs) -> T) -> T {
        self.shared.0.update(|model| change(&mut model.runs))
    }

    /// The most calls that have counted against the primary rate limit in any of its windows.
    pub fn most_quota_used(&self) -> usize {
        self.shared.0.lock().quota.most_used
    }

    /// Cancels a job as the web page does.
    pub fn cancel(&self, job: &str) {
        self.shared.0.update(|model| model.cancel(job));
    }

    /// Fails a running job, as GitHub does when it has given up on the runner. The runner is sent no message, but its
    /// next renewal of the job, and any report, is refused. The real runner renews once a minute, so an ephemeral
    /// runner is deleted before its renewal unless [`Knobs::ephemeral_deletion`] is `None`.
    pub fn end_job(&self, job: &str) {
        self.shared.0.update(|model| model.end_job(job));
    }

    /// Tells the next runner that polls, before it gets any job, to install a [`crate::RunnerHome::package`].
    pub fn order_update(&self, package: Vec<u8>) {
        self.shared.0.update(|model| (model.package, model.update_due) = (package, true));
    }

    pub fn registration_token(&self) -> String {
        self.shared.0.update(|model| model.mint_token(false))
    }

    /// Expires every registration, removal and installation token minted so far.
    pub fn expire_tokens(&self) {
        self.shared.0.update(Model::expire_tokens);
    }

    /// Registers an ephemeral runner, as a scale set's controller does, and returns its JIT config. No call is
    /// recorded.
    pub fn jit_config(&self, name: &str) -> String {
        self.shared.0.update(|model| {
            let id = model.register(NewRunner::named(name, true));
            jit::config(model, id, Self::REPO, "_work")
        })
    }

    /// Registers a runner that never connects, and returns its id.
    pub fn add_offline_runner(&self, name: &str) -> u64 {
        let runner = NewRunner::named(name, false);
        self.shared.0.update(|model| model.register(runner))
    }

    /// Changes the record of a runner that has no process behind it.
    pub fn edit_runner(&self, id: u64, change: impl FnOnce(&mut RunnerRecord)) {
        self.shared.0.update(|model| change(model.runner_mut(id)));
    }

    /// Deletes the runner of that name, even a busy one.
    pub fn delete_runner(&self, name: &str) {
        self.shared.0.update(|model| {
            let id = model.named(name).expect("a runner of that name").id;
            model.delete(id, "the test");
        });
    }

    /// Applies a fault to requests with this method (`*` for any) whose path contains `path`. A call of the [`ghes`]
    /// flow also matches the method and path of its counterpart in the broker flow.
    pub fn inject(&self, method: &str, path: &str, fault: Fault) -> Injected {
        Injected::new(&self.shared, method, path, fault)
    }

    /// Holds matching requests before they take effect. They do take effect once the gate opens,
    /// even if the client has left.
    pub fn hold_request(&self, method: &str, path: &str) -> Gate {
        Gate(self.inject(method, path, Effect::HoldRequest.into()))
    }

    /// Lets matching requests take effect, and holds their answers.
    pub fn hold_answer(&self, method: &str, path: &str) -> Gate {
        Gate(self.inject(method, path, Effect::HoldAnswer.into()))
    }

    /// Creates a latch at which a step, or any other command in a pod, can wait. The name must be valid in a URL.
    pub fn latch(&self, name: &str) -> Latch {
        Latch::new(self, name)
    }

    pub fn verdict(&self) -> Verdict {
        self.shared.0.lock().record.clone()
    }

    /// Waits until `holds` is true of the verdict. The predicate runs under the mock's lock, and must not call the
    /// mock.
    #[track_caller]
    pub fn wait_for(&self, what: &str, mut holds: impl FnMut(&Verdict) -> bool) {
        self.shared.wait_for(what, |model| holds(&model.record));
    }

    /// Waits until some runner has polled for jobs in its present session.
    #[track_caller]
    pub fn wait_until_listening(&self) {
        self.wait_for("a runner to listen", |verdict| verdict.runners.iter().any(|runner| runner.listening));
    }

    /// Waits until the job has a result.
    #[track_caller]
    pub fn wait_for_result(&self, job: &str) -> Outcome {
        self.wait_for(&format!("the result of job {job}"), |verdict| verdict.outcome(job).is_reported());
        self.verdict().outcome(job)
    }
}

impl Drop for GitHub {
    fn drop(&mut self) {
        self.timeline().show_if_panicking();
        self.shared.0.update(|model| model.closed = true);
        // Wakes the thread that waits in accept.
        let _ = TcpStream::connect(self.address);
    }
}

/// The mock's state, shared between the test and the server's threads.
#[derive(Clone)]
struct Shared(Arc<Watched<Model>>);

impl Shared {
    fn timeline(&self) -> Timeline {
        self.0.lock().timeline.clone()
    }

    #[track_caller]
    fn wait_for(&self, what: &str, holds: impl FnMut(&Model) -> bool) {
        if !self.0.wait_until(end_of_patience(), holds) {
            self.timeline().give_up(what);
        }
    }
}

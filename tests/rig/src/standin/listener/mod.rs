//! `Runner.Listener run`: the message loop.

mod broker;
mod dispatch;
mod lease;
mod pool;
mod session;
mod update;

use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use rsa::sha2::{Digest, Sha256};
use serde_json::Value;

use super::arguments::Arguments;
use super::client::Client;
use super::exception::Exception;
use super::host::{Host, pause};
use super::job::{Assignment, run_service};
use super::registration::{self, Fields};
use super::signals::{self, shutting_down};
use super::{Launch, VERSION};
use crate::http::text;
use broker::Broker;
use dispatch::Dispatch;
use pool::Pool;
use session::{Queue, Session};
use update::Update;

/// The real one takes 17 to 45 ms from a job message to acquiring the job.
const BEFORE_ACQUIRING: Duration = Duration::from_millis(20);

/// Why the Listener stops.
enum End {
    Exit(i32),
    /// The one job of a run-once Listener is over.
    JobOver,
    /// A signal interrupted the Listener.
    Cancelled,
    RunnerNotFound,
    /// An exception ended the Listener, with this exit code.
    Thrown(Exception, i32),
}

struct Listener {
    host: &'static Host,
    launch: Launch,
    client: Arc<Client>,
    pool: Pool,
    session: Session,
    run_once: bool,
    /// The latest job, running or not.
    dispatch: Option<Dispatch>,
    update: Option<Update>,
}

/// Runs the Listener, and returns its exit code.
pub fn run(host: &'static Host, arguments: &Arguments) -> i32 {
    let code = match serve(host, arguments).unwrap_or_else(|end| end) {
        End::Exit(code) => code,
        End::JobOver | End::RunnerNotFound => 0,
        End::Cancelled => {
            host.log.info("Listener", "Runner execution been cancelled.");
            return 0;
        }
        End::Thrown(exception, code) => {
            host.print_error(&format!("An error occurred: {}", exception.message));
            host.log.exception("Listener", &exception);
            return code;
        }
    };
    host.log.info("Listener", &format!("Runner execution has finished with return code {code}"));
    code
}

/// Opens a session and handles messages until the Listener stops. An `Err` means that it stopped before it began to
/// listen.
fn serve(host: &'static Host, arguments: &Arguments) -> Result<End, End> {
    let launch = host.script.begin_launch(&host.root);
    let fail = |message: &str| {
        host.print_error(message);
        End::Exit(1)
    };
    if let Some(config) = arguments.value("jitconfig") {
        registration::unpack_jit_config(&host.root, config).map_err(|error| fail(&error.to_string()))?;
    }
    match launch {
        Launch::Exit(code) => return Err(End::Exit(code)),
        Launch::Die(signal) => signals::die_of(signal),
        _ => {}
    }
    let thrown = |message, code| End::Thrown(Exception::plain(message), code);
    let settings = Fields::settings(&host.root)
        .ok_or_else(|| thrown("Not configured. Run config.(sh/cmd) to configure the runner.", 1))?;
    let credentials = (Fields::credentials(&host.root).filter(|_| host.root.join(".credentials_rsaparams").exists()))
        .ok_or_else(|| thrown("Credentials not stored. Must reconfigure.", 2))?;
    fs::create_dir_all(host.root.join(settings.get("workFolder")))
        .map_err(|error| fail(&format!("Fail to create and validate runner's work directory: {error}")))?;

    let client = Arc::new(Client::with_issuer(host, credentials.get("authorizationUrl"), credentials.get("clientId")));
    let service = format!("{}_apis/distributedtask/", settings.get("serverUrl"));
    let pool = Pool { client: client.clone(), service, id: settings.get("poolId") };
    let queue: Box<dyn Queue> = if settings.is_true("useV2Flow") {
        Box::new(Broker { client: client.clone(), url: settings.get("serverUrlV2") })
    } else {
        Box::new(pool.clone())
    };
    let session = Session::create(host, queue, settings.is_true("disableUpdate"))?;
    host.perf("SessionCreated");
    host.print_line(&format!("Current runner version: '{VERSION}'"));
    host.print_with_time("Listening for Jobs");

    let ephemeral = settings.is_true("ephemeral");
    let run_once = ephemeral || arguments.flag("once");
    let mut listener = Listener { host, launch, client, pool, session, run_once, dispatch: None, update: None };
    let Err(end) = listener.listen();
    Ok(listener.wind_up(end, ephemeral))
}

impl Listener {
    fn is_busy(&self) -> bool {
        self.dispatch.as_ref().is_some_and(Dispatch::is_running)
    }

    fn listen(&mut self) -> Result<std::convert::Infallible, End> {
        while !shutting_down() {
            let busy = self.is_busy();
            if let Some(update) = self.update.take_if(|update| update.is_downloaded() && !busy)
                && update.apply(self.host)
            {
                return Err(End::Exit(if self.run_once { 4 } else { 3 }));
            }
            if self.run_once && self.dispatch.is_some() && !busy && self.update.is_none() {
                return Err(End::JobOver);
            }
            // A poll states whether the runner is busy, so a poll that began during a job is cancelled when the job
            // ends.
            let dispatch = self.dispatch.as_ref().filter(|_| busy);
            let update = self.update.as_ref().filter(|_| !busy);
            let job_is_over = || dispatch.is_some_and(|job| !job.is_running());
            let cancelled = || shutting_down() || job_is_over() || update.is_some_and(Update::is_downloaded);
            match self.session.next_message(busy, &cancelled)? {
                Some(message) => self.receive(&message)?,
                None if shutting_down() => return Err(End::Cancelled),
                None if job_is_over() && !self.run_once => self.host.log.info(
                    self.session.source(),
                    "Get messages has been cancelled using local token source. Continue to get messages with new status.",
                ),
                None => {}
            }
        }
        Err(End::Exit(0))
    }

    fn receive(&mut self, message: &Value) -> Result<(), End> {
        let (host, kind, body_text) = (self.host, text(&message["messageType"]), text(&message["body"]));
        host.perf(&format!("MessageReceived_{kind}"));
        let body: Value =
            serde_json::from_str(body_text).map_err(|error| End::Thrown(Exception::plain(error.to_string()), 2))?;
        let is_job = ["RunnerJobRequest", "PipelineAgentJobRequest"].contains(&kind);
        if is_job && (self.update.is_some() || (self.run_once && self.dispatch.is_some())) {
            let id = &message["messageId"];
            host.log.info("Runner", &format!("Skip message deletion for job request message '{id}'."));
            return Ok(());
        }
        if is_job && matches!(self.launch, Launch::FreezeAfterJobMessage) {
            loop {
                thread::park();
            }
        }
        match (kind, &self.dispatch) {
            ("RunnerJobRequest", _) => self.acquire(message, &body),
            ("PipelineAgentJobRequest", _) => {
                let hash: String = Sha256::digest(body_text).iter().map(|byte| format!("{byte:02x}")).collect();
                let line =
                    format!("Received job message of length {} from service, with hash '{hash}'", body_text.len());
                host.log.info("Runner", &line);
                self.start(body).wait_for_first_renewal();
            }
            ("RunnerRefresh", _) if self.update.is_none() => {
                let url = text(&body["download_url"]).to_owned();
                self.update = Some(Update::start(host, text(&body["target_version"]), move || url));
            }
            ("AgentRefresh", _) if self.update.is_none() => {
                let (pool, version) = (self.pool.clone(), text(&body["targetVersion"]).to_owned());
                let url =
                    move || text(&pool.package(&version, &shutting_down).unwrap_or_default()["downloadUrl"]).into();
                self.update = Some(Update::start(host, text(&body["targetVersion"]), url));
            }
            ("JobCancellation", Some(dispatch)) => dispatch.cancel(),
            _ => {}
        }
        self.session.delete_message(message);
        Ok(())
    }

    fn acquire(&mut self, message: &Value, request: &Value) {
        let (log, id) = (&self.host.log, text(&request["runner_request_id"]));
        self.session.acknowledge(message, id);
        pause(BEFORE_ACQUIRING, &shutting_down);
        match run_service::acquire(&self.client, text(&request["run_service_url"]), id, &shutting_down) {
            Ok(job) => _ = self.start(job),
            Err(refusal) if refusal.is_any(&run_service::JOB_REFUSED) => {
                log.info("Runner", &format!("Skipping message Job. {}", refusal.message));
            }
            Err(exception) => log.error("Runner", &format!("Caught exception from acquiring job message: {exception}")),
        }
    }

    fn start(&mut self, message: Value) -> &Dispatch {
        let job = Assignment::new(self.host, message);
        self.dispatch.insert(Dispatch::start(job, self.pool.clone(), self.session.source()))
    }

    fn wind_up(self, end: End, ephemeral: bool) -> End {
        let host = self.host;
        if matches!(end, End::RunnerNotFound) {
            host.print_error("The runner no longer exists on the server. Cleaning up local configuration.");
        }
        host.log.info(dispatch::SOURCE, "Shutting down JobDispatcher. Make sure all WorkerDispatcher has finished.");
        if let Some(dispatch) = self.dispatch {
            dispatch.shut_down();
        }
        if matches!(end, End::RunnerNotFound) {
            registration::delete_files(host);
            return end;
        }
        if let Err(exception) = self.session.delete()
            && !self.run_once
        {
            return End::Thrown(exception, 2);
        }
        if ephemeral && matches!(end, End::JobOver) {
            registration::delete_files(host);
        }
        end
    }
}

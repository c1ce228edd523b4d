//! `Runner.Listener run`: the message loop.

use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::dispatch::Dispatch;
use super::host::{Host, pause};
use super::registration::{self, Fields};
use super::session::{End, Session, call_run_service};
use super::signals::{self, shutting_down};
use super::update::Update;
use super::{Launch, VERSION};
use crate::http::text;

/// The real one takes 17 to 45 ms from a job message to acquiring the job.
const BEFORE_ACQUIRING: Duration = Duration::from_millis(20);

struct Listener {
    host: &'static Host,
    launch: Launch,
    session: Session,
    run_once: bool,
    /// The latest job, running or not.
    dispatch: Option<Dispatch>,
    update: Option<Update>,
}

/// Returns the exit code.
pub fn run(host: &'static Host, arguments: &Arguments) -> i32 {
    signals::while_listening(host);
    let launch = host.script.begin_launch(&host.root);
    if let Some(config) = arguments.value("jitconfig")
        && let Err(error) = registration::unpack_jit_config(&host.root, config)
    {
        host.complain(&error.to_string());
        return 1;
    }
    match launch {
        Launch::Exit(code) => return code,
        Launch::Die(signal) => signals::die_of(signal),
        _ => {}
    }
    let Some(settings) = Fields::settings(&host.root) else {
        host.complain("An error occurred: Not configured. Run config.(sh/cmd) to configure the runner.");
        return 1;
    };
    let credentials = Fields::credentials(&host.root);
    let Some(credentials) = credentials.filter(|_| host.root.join(".credentials_rsaparams").exists()) else {
        host.complain("An error occurred: Credentials not stored. Must reconfigure.");
        return 2;
    };
    if let Err(error) = fs::create_dir_all(host.root.join(settings.get("workFolder"))) {
        host.complain(&format!("Fail to create and validate runner's work directory: {error}"));
        return 1;
    }
    host.say("\n√ Connected to GitHub\n");
    let session = match Session::create(host, &settings, &credentials) {
        Ok(session) => session,
        Err(code) => return code,
    };
    host.perf("SessionCreated");
    host.say(&format!("Current runner version: '{VERSION}'"));
    host.announce("Listening for Jobs");

    let ephemeral = settings.is_true("ephemeral");
    let mut listener =
        Listener { host, launch, session, run_once: ephemeral || arguments.flag("once"), dispatch: None, update: None };
    let end = listener.listen();
    listener.wind_up(end, ephemeral)
}

impl Listener {
    fn is_busy(&self) -> bool {
        self.dispatch.as_ref().is_some_and(Dispatch::is_running)
    }

    /// Ok if the one job of a run-once Listener is over.
    fn listen(&mut self) -> Result<(), End> {
        while !shutting_down() {
            let busy = self.is_busy();
            if let Some(update) = self.update.take_if(|update| update.is_downloaded() && !busy)
                && update.apply(self.host)
            {
                return Err(End::Exit(if self.run_once { 4 } else { 3 }));
            }
            if self.run_once && self.dispatch.is_some() && !busy && self.update.is_none() {
                return Ok(());
            }
            // A poll states whether the runner is busy, so it ends when the job does.
            let dispatch = self.dispatch.as_ref().filter(|_| busy);
            let update = self.update.as_ref().filter(|_| !busy);
            let cancelled = || {
                shutting_down()
                    || dispatch.is_some_and(|job| !job.is_running())
                    || update.is_some_and(Update::is_downloaded)
            };
            if let Some(message) = self.session.next_message(busy, &cancelled)? {
                self.receive(&message)?;
            }
        }
        Err(End::Exit(0))
    }

    fn receive(&mut self, message: &Value) -> Result<(), End> {
        let kind = text(&message["messageType"]);
        self.host.perf(&format!("MessageReceived_{kind}"));
        let body: Value = serde_json::from_str(text(&message["body"])).map_err(|error| {
            self.host.complain(&format!("An error occurred: {error}"));
            End::Exit(2)
        })?;
        match (kind, &self.dispatch) {
            ("RunnerJobRequest", _) if self.update.is_some() => {
                let id = &message["messageId"];
                self.host.trace("Runner", &format!("Skip message deletion for job request message '{id}'."));
            }
            ("RunnerJobRequest", _) => self.take_job(&body),
            ("RunnerRefresh", _) if self.update.is_none() => self.update = Some(Update::start(self.host, &body)),
            ("JobCancellation", Some(dispatch)) => dispatch.cancel(),
            _ => {}
        }
        Ok(())
    }

    fn take_job(&mut self, request: &Value) {
        if matches!(self.launch, Launch::FreezeAfterJobMessage) {
            loop {
                thread::park();
            }
        }
        let (host, id) = (self.host, text(&request["runner_request_id"]));
        host.trace("BrokerMessageListener", &format!("Acknowledging runner request '{id}'."));
        self.session.acknowledge();
        pause(BEFORE_ACQUIRING, &shutting_down);
        let url = format!("{}acquirejob", text(&request["run_service_url"]));
        let body = json!({"jobMessageId": id});
        match call_run_service(host, &url, &self.session.authorization, &body, &shutting_down) {
            Ok(job) => self.dispatch = Some(Dispatch::start(host, job)),
            Err(_) if shutting_down() => {}
            Err(reason) => host.trace("Runner", &format!("Skipping message Job. {reason}")),
        }
    }

    fn wind_up(self, end: Result<(), End>, ephemeral: bool) -> i32 {
        let host = self.host;
        if matches!(end, Err(End::RunnerNotFound)) {
            host.complain("The runner no longer exists on the server. Cleaning up local configuration.");
        }
        if let Some(dispatch) = self.dispatch {
            dispatch.cancel_and_wait();
        }
        let code = match end {
            Ok(()) => 0,
            Err(End::Exit(code)) => code,
            Err(End::RunnerNotFound) => {
                registration::delete_files(host);
                return 0;
            }
        };
        if let Err(message) = self.session.delete()
            && !self.run_once
        {
            host.complain(&format!("An error occurred: {message}"));
            return 2;
        }
        if ephemeral && end.is_ok() {
            registration::delete_files(host);
        }
        code
    }
}

//! Tells whether a step failed because the docker daemon went. That takes two things: an outage, and a sign that the step
//! needed the daemon. The signs are a docker command that ended during the outage, a container that the step could
//! depend on and that went with the daemon, and a line of the step's log that names the daemon.
//!
//! While a job runs, a task holds the daemon's event stream open and watches the docker command's file. Nothing is
//! polled while the daemon answers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::job_key::JobKey;
use crate::clients::docker::{Address, Container, Endpoint, Events, Socket};
use crate::lifecycle::Loss;
use crate::os::{ProgramWatch, Runs, Tools, wait};
use crate::runner::{RunnerSnapshot, StepLogs};

const COMMANDS: [&str; 2] = ["docker", "docker-compose"];
/// A call that takes longer than this is given up. The daemon is then busy or starting, and has not gone.
const SLOW_CALL: Duration = Duration::from_millis(500);
/// How long a daemon that no longer takes connections has to show, on its event stream, that it is shutting down.
const SHUTDOWN_SIGN: Duration = Duration::from_secs(1);
const RECONNECT: Duration = Duration::from_secs(1);
/// A command that began this long before the daemon went was not started by a script that had just killed the daemon.
const UNDER_WAY: Duration = Duration::from_millis(300);

pub struct DockerWitness {
    endpoint: Endpoint,
    tools: Tools,
    job: RefCell<Option<Rc<WatchedJob>>>,
}

struct WatchedJob {
    key: JobKey,
    /// Each request is answered with the history up to that moment.
    requests: mpsc::Sender<oneshot::Sender<History>>,
    /// When the question was first asked, and the pages that the Worker had then.
    first_question: RefCell<Option<(Instant, StepLogs)>>,
    _task: JoinSet<()>,
}

impl DockerWitness {
    pub fn new(endpoint: Endpoint, tools: Tools) -> Self {
        Self { endpoint, tools, job: RefCell::default() }
    }

    /// In a pod with several runners, only one job is watched at a time.
    pub fn observe(&self, runners: &[RunnerSnapshot]) {
        let mut job = self.job.borrow_mut();
        let keys = || runners.iter().filter_map(JobKey::of);
        if job.as_ref().is_none_or(|job| keys().all(|key| key != job.key)) {
            *job = keys().next().map(|key| {
                let ((requests, receiver), mut task) = (mpsc::channel(1), JoinSet::new());
                task.spawn_local(follow(self.endpoint.clone(), self.tools.clone(), receiver));
                Rc::new(WatchedJob { key, requests, first_question: RefCell::default(), _task: task })
            });
        }
    }

    pub async fn loss(&self, runner: &RunnerSnapshot, since: Instant) -> Option<Loss> {
        let job = self.job.borrow().clone().filter(|job| Some(job.key) == JobKey::of(runner))?;
        let (reply, history) = oneshot::channel();
        job.requests.send(reply).await.ok()?;
        let (history, logs) = tokio::join!(history, StepLogs::open(&runner.home));
        let history = history.ok()?;
        // By the second question the next step may have begun, and what that step needs does not count.
        let is_second = runner.evidence.job.failed_at.is_some();
        let first = job.first_question.take().filter(|&(at, _)| is_second && at >= since);
        // The pages of the first question end with the failed step's, but a line can be stamped after that question.
        let has_later_pages = first.is_none() && runner.evidence.job.went_on;
        let (until, logs) = match first {
            Some(first) => first,
            None if has_later_pages => (logs.first_error(since).await.unwrap_or(since), logs),
            None => (Instant::now(), logs),
        };
        job.first_question.replace(Some((until, logs.clone())));
        let address = self.endpoint.address.clone();
        let is_needed = match history.judge(since, until)? {
            Need::Shown => true,
            Need::IfLogNamesDaemon { after } => {
                let is_in_time = |at| !has_later_pages || at <= until;
                is_second
                    && logs.first_line(after, move |line| names_daemon(line, &address)).await.is_some_and(is_in_time)
            }
        };
        is_needed.then_some(Loss::Docker)
    }
}

/// The words are those of docker's Go client and of Testcontainers. Most other clients give the address.
fn names_daemon(line: &str, address: &Address) -> bool {
    let address = match address {
        Address::Unix(path) => path.file_name().map(|name| name.to_string_lossy().into_owned()),
        Address::Tcp { port, .. } => port.map(|port| format!(":{port}")),
    };
    let words = ["to the Docker daemon", "a valid Docker environment", "while fetching server API version"];
    words.into_iter().chain(address.as_deref()).any(|text| line.contains(text))
}

/// What has been seen of the daemon during one job.
#[derive(Clone, Default)]
struct History {
    /// A process of the job can signal the daemon.
    in_reach: bool,
    /// The running containers by their id. None stands for one that ran before the job.
    containers: HashMap<String, Option<JobContainer>>,
    last_command_start: Option<Instant>,
    /// When the last docker command ended, if the daemon did not answer then.
    failed_command: Option<Instant>,
    outage: Option<Outage>,
}

#[derive(Clone, Copy)]
struct JobContainer {
    started: Instant,
    serves: bool,
}

#[derive(Clone)]
struct Outage {
    began: Instant,
    ended: Option<Instant>,
    in_reach: bool,
    /// The daemon was asked to stop, and did not crash.
    orderly: bool,
    /// The job's containers that were running.
    containers: Vec<JobContainer>,
}

#[derive(Debug, PartialEq, Eq)]
enum Need {
    Shown,
    IfLogNamesDaemon { after: Instant },
}

impl History {
    fn is_down(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.ended.is_none())
    }

    fn listed(&mut self, running: Vec<Container>, now: Instant) {
        let before = std::mem::take(&mut self.containers);
        for Container { id, serves } in running {
            let known = before.get(&id).copied();
            self.containers.insert(id, known.unwrap_or(Some(JobContainer { started: now, serves })));
        }
    }

    fn went(&mut self, orderly: bool, now: Instant) {
        if !self.is_down() {
            let containers = self.containers.values().flatten().copied().collect();
            self.outage = Some(Outage { began: now, ended: None, in_reach: self.in_reach, orderly, containers });
        }
    }

    fn answered(&mut self, now: Instant) {
        self.outage.iter_mut().for_each(|outage| _ = outage.ended.get_or_insert(now));
    }

    /// Judges a step that began after `since` and had failed by `until`.
    fn judge(&self, since: Instant, until: Instant) -> Option<Need> {
        let outage = self.outage.as_ref().filter(|outage| outage.began <= until)?;
        let command_failed = self.failed_command.is_some_and(|at| (since..=until).contains(&at));
        if outage.in_reach {
            // The kernel does not say who sent a signal. A step that was waiting for a docker command sent none.
            let was_waiting = self.last_command_start.is_some_and(|at| at + UNDER_WAY <= outage.began);
            return (command_failed && was_waiting && !outage.orderly).then_some(Need::Shown);
        }
        if command_failed || outage.containers.iter().any(|container| container.serves || container.started >= since) {
            return Some(Need::Shown);
        }
        let after = since.max(outage.began);
        outage.ended.is_none_or(|ended| ended >= since).then_some(Need::IfLogNamesDaemon { after })
    }
}

struct Follower {
    endpoint: Endpoint,
    events: Option<Events>,
    history: History,
}

/// Ends at once if no daemon answers at the start of the job. One that comes later is the job's own.
async fn follow(endpoint: Endpoint, tools: Tools, mut requests: mpsc::Receiver<oneshot::Sender<History>>) {
    let mut follower = Follower { endpoint, events: None, history: History::default() };
    if follower.is_unreachable().await {
        return;
    }
    let mut programs = Vec::new();
    for name in COMMANDS {
        programs.extend(tools.find(name).await);
    }
    let commands = ProgramWatch::start(programs).await;
    follower.connect().await;
    follower.history.containers.values_mut().for_each(|container| *container = None);
    loop {
        let retry = follower.events.is_none().then(|| sleep(RECONNECT));
        tokio::select! {
            biased;
            is_open = wait::or_never(follower.events.as_mut().map(Events::next)) => follower.on_event(is_open).await,
            runs = commands.next() => follower.on_commands(runs).await,
            Some(reply) = requests.recv() => {
                wait::if_any(commands.so_far().map(|runs| follower.on_commands(runs))).await;
                follower.catch_up().await;
                let _ = reply.send(follower.history.clone());
            }
            () = wait::or_never(retry) => follower.connect().await,
        }
    }
}

impl Follower {
    /// This is asked after each docker command, and a bare connection costs far less than a ping. Over TLS the daemon
    /// would log it as a failed handshake.
    async fn is_unreachable(&self) -> bool {
        match self.endpoint.address {
            Address::Unix(_) => !matches!(self.endpoint.socket().await, Socket::Listening { .. }),
            Address::Tcp { .. } => matches!(timeout(SLOW_CALL, self.endpoint.ping()).await, Ok(Err(_))),
        }
    }

    async fn connect(&mut self) {
        self.events = timeout(SLOW_CALL, self.endpoint.container_events()).await.ok().and_then(Result::ok);
        self.look().await;
        if let Socket::Listening { beside_us } = self.endpoint.socket().await {
            self.history.in_reach = beside_us;
        }
    }

    async fn on_event(&mut self, is_open: bool) {
        self.events.take_if(|_| !is_open);
        self.look().await;
    }

    /// dockerd closes its socket before it stops the containers. So in an orderly shutdown too, the last list that it
    /// gave has the containers that went with it.
    async fn look(&mut self) {
        let now = Instant::now();
        match timeout(SLOW_CALL, self.endpoint.running_containers()).await {
            Ok(Ok(running)) => {
                self.history.answered(now);
                self.history.listed(running, now);
            }
            Ok(Err(_)) if self.is_unreachable().await => {
                self.history.went(self.endpoint.socket().await == Socket::Missing, now)
            }
            Ok(Err(_)) | Err(_) => {}
        }
    }

    async fn on_commands(&mut self, runs: Runs) {
        let now = Instant::now();
        if runs.started {
            self.history.last_command_start = Some(now);
        }
        if runs.ended {
            self.history.failed_command = self.is_unreachable().await.then_some(now);
        }
    }

    /// A step can fail before the end of the event stream has been read. A socket that does not answer is no outage by
    /// itself, since the job may have removed its file.
    async fn catch_up(&mut self) {
        if !self.history.is_down() && self.is_unreachable().await {
            let Some(events) = &mut self.events else { return self.look().await };
            if let Ok(is_open) = timeout(SHUTDOWN_SIGN, events.next()).await {
                self.on_event(is_open).await;
            }
        }
    }
}

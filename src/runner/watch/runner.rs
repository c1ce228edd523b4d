//! Combines one Listener's processes, logs and stdout into a `RunnerSnapshot` and its `RunnerEvidence`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::pending_messages::PendingMessages;
use super::snapshot::{Details, MAX_CHILDREN, RunnerSnapshot};
use super::steps;
use crate::lifecycle::{Cancellation, Dismissal, ExitCause, RunnerEvidence, WorkerState};
use crate::os::Process;
use crate::os::blind_spot::{BlindSpot, Source};
use crate::runner::home::RegistrationFiles;
use crate::runner::logs::proof::{self, Proof};
use crate::runner::logs::texts::{OLDEST_SUPPORTED, name};
use crate::runner::logs::{FIRST_LOG_LINE, Handover, JobIdentity, ListenerTrace, ProcessLog, StatusLine, WorkerTrace};

/// The Worker has finished starting a step by the time that the step's process is this old.
const STEP_START: Duration = Duration::from_millis(200);

/// Watches one Listener, and the Worker that may outlive it.
pub struct RunnerWatcher {
    pub snapshot: RunnerSnapshot,
    pub listener_log: ProcessLog,
    trace: ListenerTrace,
    started: SystemTime,
    /// How many Workers were started by earlier Listeners, where a script launches one Listener after another.
    earlier_workers: u32,
    /// How many Workers there have been, whether they were seen as processes or only in the Listener's log.
    workers: u32,
    /// The start time of the last Worker. None if that Worker's process was never seen.
    worker_seen: Option<SystemTime>,
    worker_log: ProcessLog,
    worker_trace: WorkerTrace,
    previous_job_reported: bool,
    /// How many of the dropped messages in the Listener's log `take_drops` has already returned.
    drops_taken: u32,
    perf: Perf,
    stdout: Stdout,
}

/// What the perf file has shown since the Listener's start.
#[derive(Default)]
struct Perf {
    session: bool,
    /// How many lines for a session or a job message the perf file has shown.
    lines: u32,
    /// How many such lines there should be, judging by the Listener's log and stdout.
    lines_due: u32,
}

/// What a managed Listener's stdout has shown.
#[derive(Default)]
struct Stdout {
    listening: bool,
    announcements: u32,
    /// No Worker has been seen since the last `Running job:`.
    awaiting_worker: bool,
    job_name: Option<String>,
    completed: bool,
}

impl RunnerWatcher {
    /// `earlier_log` is the log of the previous Listener, if there was one. The new Listener may append to the same
    /// file.
    pub fn new(snapshot: RunnerSnapshot, earlier_log: Option<ProcessLog>) -> Self {
        let started = snapshot.listener.map_or_else(SystemTime::now, Process::started_at);
        let mut listener_log = earlier_log.unwrap_or_else(|| ProcessLog::new(name::LISTENER_LOG));
        listener_log.switch_to_next(started);
        Self {
            snapshot,
            listener_log,
            trace: ListenerTrace::default(),
            started,
            earlier_workers: 0,
            workers: 0,
            worker_seen: None,
            worker_log: ProcessLog::new(name::WORKER_LOG),
            worker_trace: WorkerTrace::default(),
            previous_job_reported: false,
            drops_taken: 0,
            perf: Perf::default(),
            stdout: Stdout::default(),
        }
    }

    /// Returns the watcher of a Listener whose process was never seen, if a recent log from after `since` shows that
    /// it failed.
    pub fn of_failed_listener(snapshot: RunnerSnapshot, since: SystemTime) -> Option<Self> {
        let mut runner = Self::new(snapshot, None);
        let recently = SystemTime::now().checked_sub(FIRST_LOG_LINE).map_or(since, |time| time.max(since));
        runner.listener_log.switch_to_next(recently);
        runner.read_listener_log();
        runner.trace.exit.is_some_and(|cause| cause != ExitCause::Finished).then_some(runner)
    }

    pub fn on_status_line(&mut self, line: StatusLine) {
        match line {
            StatusLine::Listening => self.stdout.listening = true,
            StatusLine::Running { job } => {
                self.stdout.announcements += 1;
                self.stdout.awaiting_worker = true;
                self.stdout.job_name = Some(job);
            }
            StatusLine::Completed => self.stdout.completed = !self.snapshot.worker.is_some_and(Process::alive),
        }
    }

    /// Checks the Listener's process and reads its log. Returns true if the Listener has exited since the last poll.
    pub fn check_listener(&mut self) -> bool {
        let exited = self.snapshot.listener.take_if(|listener| !listener.alive()).is_some();
        self.read_listener_log();
        self.snapshot.find_dispatcher(self.listener_log.writer());
        exited
    }

    /// Returns how many job messages the log has shown as dropped since the last call. Must be called before the perf
    /// file is read, because it also records how many lines that file should have by now.
    pub fn take_drops(&mut self) -> u32 {
        self.perf.lines_due = u32::from(self.trace.listening || self.stdout.listening) + self.trace.messages;
        self.trace.dropped.saturating_sub(std::mem::replace(&mut self.drops_taken, self.trace.dropped))
    }

    /// Records what a read of the perf file has found. `lines` counts the new lines for a session or a job message,
    /// whichever Listener wrote them.
    pub fn perf_file_shows(&mut self, lines: u32, session: bool) {
        self.perf.session |= session;
        if lines > 0 {
            self.perf.lines = (self.perf.lines + lines).max(self.perf.lines_due);
        }
    }

    /// Whether a live Listener has failed to write lines that should be in the perf file.
    pub fn perf_file_silent(&self) -> bool {
        self.snapshot.listener.is_some() && self.perf.lines < self.perf.lines_due
    }

    /// Checks the Worker's process, reads its log, and finds any new Worker. The log is read after the process is
    /// checked, so the log of a Worker that has exited is read to its end.
    pub fn check_worker(&mut self, pending_messages: &mut PendingMessages) {
        let is_read_to_its_end = self.worker_seen.is_some() && self.snapshot.worker.is_none();
        if self.snapshot.worker.take_if(|worker| !worker.alive()).is_some() {
            pending_messages.worker_ended();
        }
        // Any later line in the log of a Worker that has exited is from the next Worker, and belongs to its trace.
        if !is_read_to_its_end {
            self.read_worker_log();
        }
        if self.snapshot.worker.is_some() {
            return;
        }
        let named = self.snapshot.find_children();
        // The Listener logs a handover after it has started the Worker. From then on any child of the Listener may be
        // the Worker, whatever its name.
        let awaited = self.handovers() > self.workers - u32::from(self.workers > 0 && self.worker_seen.is_none());
        let running = awaited && self.handover(self.handovers()).worker_exit.is_none();
        let worker = named.or_else(|| self.snapshot.unnamed_child.take_if(|child| running && child.runs_own_program()));
        match worker {
            Some(worker) => {
                self.found_worker(worker, running);
                // GitHub sends no further message before it has this job's result, so any pending message belongs to
                // this job.
                if !self.worker_trace.report.may_have_begun {
                    self.trace.message_pending = false;
                    pending_messages.worker_started();
                }
            }
            None if self.handovers() > self.workers => self.count_worker(self.handovers()),
            None => {}
        }
    }

    /// Searches for a Worker whose Listener has died, which the nearest init has then adopted. `known` holds the
    /// processes of every runner.
    pub fn find_orphan(&mut self, known: &[Process], pending_messages: u32) {
        let unseen = self.workers > 0 && self.worker_seen.is_none() && !self.handover(self.workers).finished;
        let possible = unseen || pending_messages > 0 || self.trace.message_pending || !self.trace.listening;
        let (Some(us), None, true) = (Process::own(), self.snapshot.worker, possible) else { return };
        let mut orphan = None;
        us.walk(usize::MAX, |process| {
            let is_new = orphan.is_none() && !known.contains(&process);
            orphan = orphan.or(Some(process).filter(|process| is_new && process.is_named(name::WORKER)));
            is_new && !process.is_named(name::LISTENER)
        });
        orphan.into_iter().for_each(|worker| self.found_worker(worker, unseen));
    }

    /// Whether the Worker has a job and has not begun to report it. A new job message cannot then be for this runner,
    /// because GitHub sends none before it has the last job's result.
    pub fn is_mid_job(&self) -> bool {
        self.snapshot.worker.is_some()
            && (self.worker_trace.has_job || !self.snapshot.steps.is_empty())
            && !self.worker_trace.report.may_have_begun
    }

    /// Updates `snapshot` from all that has been read. `pending_messages` is the number of pending job messages in the
    /// perf file that may be for this runner.
    pub fn update_snapshot(&mut self, pending_messages: u32) {
        let files = RegistrationFiles::of(&self.snapshot.home);
        // A Listener writes a JIT config's files only once it has started, and may delete them before it exits.
        if self.snapshot.identity.id.is_none()
            && let Some(identity) = files.identity()
        {
            self.snapshot.identity = identity;
        }
        let (handover, proof) = (self.handover(self.workers), self.proof());
        let Self { snapshot, trace, worker_trace, stdout, .. } = self;
        let (listener, listening) =
            (snapshot.listener.is_some(), self.perf.session || trace.listening || stdout.listening);
        let settled = self.workers + trace.dropped;
        let has_shown_life = listening || trace.version.is_some();
        // On a full disk, only stdout shows a job before its Worker appears. An announcement that is also in the log is
        // judged by the log instead.
        let announced = stdout.awaiting_worker && stdout.announcements > settled.max(trace.announcements);
        let pending = pending_messages.max((trace.message_pending || announced).into());
        // Until a new Worker has been sent its job, its message is in both `pending` and `settled`.
        let counted = pending > 0 && snapshot.worker.is_some() && !worker_trace.has_job;
        let last_message = Some(settled + pending - u32::from(counted)).filter(|&count| count > 0);
        let listener_done = handover.closed || (handover.finished && (trace.uses_broker || !listener));
        let worker = match &proof {
            _ if snapshot.worker.is_some() => WorkerState::Alive(worker_trace.cancellation()),
            _ if self.workers == 0 => WorkerState::Reported,
            Some(Proof::ByWorker(_)) => WorkerState::Reported,
            Some(Proof::ByListener) if listener_done => WorkerState::Reported,
            None if listener_done || (stdout.completed && !trace.listening) => WorkerState::Unreported,
            Some(Proof::ByListener) | None => WorkerState::LeftToListener,
        };
        // GitHub also refuses to renew a job whose result it has received. So the refusal is no dismissal if the Worker
        // died during a report that may have arrived.
        let dismissed = handover.dismissed && (snapshot.worker.is_some() || !worker_trace.report.was_cut_short());
        let ignores_cancel = worker_trace.has_job && !worker_trace.told_to_cancel;
        snapshot.evidence = RunnerEvidence {
            listener,
            starting: listener && !has_shown_life && !log_is_overdue(self.started),
            listening,
            poll_failure: trace.polls.failure(),
            job_in_message: !trace.uses_broker,
            cpu_time: snapshot.dispatcher.and_then(Process::cpu_time).unwrap_or_default(),
            wants_cpu: !trace.uses_broker
                && snapshot.worker.is_none()
                && snapshot.dispatcher.is_some_and(Process::wants_a_core),
            ephemeral: snapshot.identity.ephemeral,
            registered: files.exist(),
            registration_gone: trace.registration_gone,
            listener_quitting: trace.quitting,
            message: last_message.filter(|_| listener && pending > 0),
            last_message,
            workers_started: self.workers,
            worker,
            previous_job_reported: self.previous_job_reported,
            dismissal: dismissed.then_some(if ignores_cancel { Dismissal::Ignored } else { Dismissal::Acknowledged }),
            job: worker_trace.evidence(),
            steps: steps::evidence(&snapshot.steps, worker_trace),
            unnamed_child: listening && snapshot.unnamed_child.is_some(),
        };
        snapshot.keeps_composite_annotations = worker_trace.message.keeps_composite_annotations;
        snapshot.logged_exit = trace.version.filter(|_| !listener).map(|_| trace.exit.unwrap_or(ExitCause::Vanished));
        let name = stdout.job_name.clone().or_else(|| trace.job_name.clone());
        let job = worker_trace.message.identity.clone();
        snapshot.details = Details {
            version: trace.version.map(dotted),
            job: JobIdentity { name: job.name.clone().or_else(|| name.clone()), ..job },
            two_results_sent: proof == Some(Proof::ByListener)
                && !trace.uses_broker
                && worker_trace.was_reporting_a_success(),
            result: if let Some(Proof::ByWorker(result)) = proof { result } else { None },
            worker_exit: handover.worker_exit,
            announced: name.filter(|_| stdout.awaiting_worker),
            listener_log: self.listener_log.file(),
            worker_log: self.worker_log.file(),
        };
    }

    /// Whether the log of a live Listener or Worker has yet to be found. No event announces a new log, so the caller
    /// must poll.
    pub fn awaits_a_log(&self) -> bool {
        (self.snapshot.listener.is_some() && self.listener_log.file().is_none())
            || (self.snapshot.worker.is_some() && !self.worker_trace.has_job)
    }

    /// Whether the Worker only waits for a step. It then logs each upload of the step's output, several times a second,
    /// and nothing that matters before the step's exit, which wakes the supervisor by itself.
    pub fn is_mid_step(&self) -> bool {
        let RunnerSnapshot { steps, evidence, .. } = &self.snapshot;
        let has_foreground = evidence.steps.running.iter().any(|step| !step.background)
            || !self.worker_trace.message.steps.iter().any(|step| step.background);
        let is_undisturbed = evidence.worker == WorkerState::Alive(Cancellation::NotYet)
            && evidence.dismissal.is_none()
            && !evidence.listener_quitting;
        is_undisturbed && has_foreground && steps.last().and_then(|step| step.age()) >= Some(STEP_START)
    }

    /// `is_mid_step` is what that method has just said.
    pub fn logs_to_watch(&self, is_mid_step: bool) -> impl Iterator<Item = PathBuf> {
        let worker_log = self.worker_log.held_path().filter(|_| self.snapshot.worker.is_some() && !is_mid_step);
        self.listener_log.held_path().into_iter().chain(worker_log)
    }

    pub fn blind_spots(&self) -> impl Iterator<Item = BlindSpot> {
        let unread = |whose| format!("cannot follow the {whose}'s log in {}", self.snapshot.home.diag().display());
        let has_session = self.snapshot.evidence.listening;
        let listener_log = self.snapshot.listener.is_some() && self.trace.version.is_none();
        let worker_log = self.snapshot.worker.is_some() && !self.worker_trace.has_job;
        let outdated = self.trace.version.filter(|&version| version < OLDEST_SUPPORTED).map(|version| {
            format!("runner {} is older than the oldest supported, {}", dotted(version), dotted(OLDEST_SUPPORTED))
        });
        let spots = [
            (listener_log && (has_session || log_is_overdue(self.started)))
                .then(|| Source::ListenerLog.lost(unread("Listener"))),
            (worker_log && self.worker_seen.is_some_and(log_is_overdue))
                .then(|| Source::WorkerLog.lost(unread("Worker"))),
            outdated.map(|cause| Source::RunnerVersion.lost(cause)),
        ];
        spots.into_iter().flatten()
    }

    pub fn read_listener_log(&mut self) {
        let (diag, had_version) = (self.snapshot.home.diag(), self.trace.version.is_some());
        let launches = self.trace.launches;
        self.listener_log.read_new(self.snapshot.listener, &diag, |line| self.trace.log_line(line));
        if had_version && self.trace.launches != launches {
            (self.earlier_workers, self.drops_taken) = (self.workers, 0);
        }
    }

    fn read_worker_log(&mut self) {
        let parent = self.snapshot.worker.map(|worker| self.worker_log.writer().unwrap_or(worker));
        self.snapshot.steps = parent.map(|parent| parent.children(MAX_CHILDREN)).unwrap_or_default();
        self.worker_log
            .read_new(self.snapshot.worker, &self.snapshot.home.diag(), |line| self.worker_trace.log_line(line));
    }

    fn handovers(&self) -> u32 {
        self.earlier_workers + self.trace.handovers
    }

    /// Returns what the Listener's log says of the Worker with this number, or the default if the log does not have
    /// that Worker yet.
    fn handover(&self, worker: u32) -> Handover {
        self.trace.handover(worker.saturating_sub(self.earlier_workers)).unwrap_or_default()
    }

    fn proof(&self) -> Option<Proof> {
        proof::of_report(&self.worker_trace, self.handover(self.workers))
    }

    /// Records a Worker process that has just been found. `logged` means that it is the last Worker in the Listener's
    /// log.
    fn found_worker(&mut self, worker: Process, logged: bool) {
        let number = if logged { self.handovers() } else { self.handovers().max(self.workers) + 1 };
        self.snapshot.worker = Some(worker);
        if number > self.workers {
            self.count_worker(number);
        } else {
            self.follow_worker();
        }
    }

    fn count_worker(&mut self, number: u32) {
        // The Listener has finished with the previous job by now, but may not have when its log was last read.
        self.read_listener_log();
        (self.previous_job_reported, self.workers) = (self.proof().is_some(), number);
        (self.stdout.completed, self.stdout.awaiting_worker) = (false, false);
        self.worker_trace = WorkerTrace::default();
        self.follow_worker();
    }

    fn follow_worker(&mut self) {
        self.worker_seen = self.snapshot.worker.map(Process::started_at);
        let recently = SystemTime::now().checked_sub(FIRST_LOG_LINE).map(|time| time.max(self.started));
        self.worker_log.switch_to_next(self.worker_seen.or(recently).unwrap_or(self.started));
        self.read_worker_log();
    }
}

fn log_is_overdue(started: SystemTime) -> bool {
    started.elapsed().is_ok_and(|age| age > FIRST_LOG_LINE)
}

fn dotted([major, minor, patch]: [u32; 3]) -> String {
    format!("{major}.{minor}.{patch}")
}

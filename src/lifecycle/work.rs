//! Whether the runner is busy.

use std::time::Duration;

use super::ladder::{Ladder, Situation};
use super::turn::{Turn, sooner};
use super::{Action, Cancellation, Deadlines, Evidence, JobEnd, Report, Signal, Step, Time, WorkerState};

/// For the Listener to report the job of a Worker that died.
const REPORT_PATIENCE: Duration = Duration::from_secs(30);
/// For a new Worker to write to its log which job it has.
const INTRODUCTION_PATIENCE: Duration = Duration::from_secs(20);
/// Log lines wake nobody, so they are polled for, but only while one is awaited.
const LOOK_OFTEN: Duration = Duration::from_millis(20);
const LOOK_SELDOM: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Work {
    message: Option<Message>,
    job: Option<Job>,
    workers_started: u32,
    /// The running step, and when it was seen.
    step: (Step, Time),
    last_message: Option<(u32, Time)>,
    last_look: Time,
    last_end: Option<(Time, JobEnd)>,
}

#[derive(Debug)]
struct Message {
    number: u32,
    since: Time,
    abandoned: bool,
}

#[derive(Debug)]
struct Job {
    since: Time,
    worker: Worker,
    ladder: Ladder,
}

#[derive(Clone, Copy, Debug)]
enum Worker {
    Alive(Cancellation),
    DiedUnreported { at: Time },
}

/// What the Listener can still do for a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listener {
    Undisturbed,
    /// It cancels any job itself, and a SIGTERM on top of that would end the Worker unreported.
    Interrupted,
    Gone,
}

impl Work {
    pub fn busy(&self) -> bool {
        self.job.is_some() || self.message_pending()
    }

    fn message_pending(&self) -> bool {
        self.message.as_ref().is_some_and(|message| !message.abandoned)
    }

    pub fn has_job(&self) -> bool {
        self.job.is_some()
    }

    pub fn worker_alive(&self) -> bool {
        matches!(self.job, Some(Job { worker: Worker::Alive(_), .. }))
    }

    pub fn ladder(&self) -> Ladder {
        self.job.as_ref().map_or(Ladder::Untouched, |job| job.ladder)
    }

    /// When the last job message came.
    pub fn last_message(&self) -> Option<Time> {
        self.last_message.map(|(_, at)| at)
    }

    /// When and how the last job ended.
    pub fn last_end(&self) -> Option<(Time, JobEnd)> {
        self.last_end
    }

    pub fn observe(&mut self, evidence: Evidence, turn: &mut Turn) {
        (self.last_look, self.step) = (turn.now, (evidence.step, turn.now));
        if self.last_message.map(|(number, _)| number) != evidence.last_message {
            self.last_message = evidence.last_message.map(|number| (number, turn.now));
        }
        if self.message.as_ref().map(|message| message.number) != evidence.message {
            self.message = evidence.message.map(|number| Message { number, since: turn.now, abandoned: false });
        }
        if evidence.workers_started > self.workers_started {
            self.workers_started = evidence.workers_started;
            // The Listener starts no Worker before it has dealt with the last.
            self.end_job(true, turn);
            self.job =
                Some(Job { since: turn.now, worker: Worker::Alive(Cancellation::NotYet), ladder: Ladder::Untouched });
            turn.report(Report::JobStarted);
        }
        let Some(job) = &mut self.job else { return };
        match (evidence.worker, job.worker) {
            (WorkerState::Alive(cancellation), _) => job.worker = Worker::Alive(cancellation),
            (WorkerState::Unreported, Worker::Alive(_)) => job.worker = Worker::DiedUnreported { at: turn.now },
            (WorkerState::Unreported, Worker::DiedUnreported { .. }) => {}
            (WorkerState::Reported, _) => self.end_job(true, turn),
        }
    }

    pub fn advance(
        &mut self,
        deadlines: Option<Deadlines>,
        pickup_timeout: Option<Duration>,
        listener: Listener,
        turn: &mut Turn,
    ) {
        self.await_pickup(deadlines, pickup_timeout, listener, turn);
        let handing_over = self.message_pending();
        if let Some(job) = &mut self.job {
            match job.worker {
                Worker::Alive(cancellation) => {
                    if let Some(deadlines) = deadlines {
                        // Nothing announces a job's next step, so a look from before the deadline says nothing of it.
                        let (step, seen) = self.step;
                        let step = if seen < deadlines.job { Step::Spared } else { step };
                        job.ladder.climb(
                            Situation { born: job.since, handing_over, cancellation, step, listener },
                            deadlines,
                            turn,
                        );
                    }
                }
                // A Listener that is interrupted now takes the job for cancelled and reports nothing.
                Worker::DiedUnreported { at } => {
                    if listener == Listener::Gone
                        || turn.due(sooner(at + REPORT_PATIENCE, deadlines.map(Deadlines::report)))
                    {
                        self.end_job(false, turn);
                    }
                }
            }
        }
        if let Some(interval) = self.look_interval(turn.now) {
            self.look_every(interval, turn);
        }
    }

    pub fn look_every(&mut self, interval: Duration, turn: &mut Turn) {
        if turn.due(self.last_look + interval) {
            self.last_look = turn.now;
            turn.act(Action::Look);
        }
    }

    /// The lifecycle is ending, whatever the job is doing.
    pub fn cut_off(&mut self, turn: &mut Turn) {
        if let Some(job @ Job { worker: Worker::Alive(_), .. }) = &mut self.job {
            job.ladder = Ladder::WorkerKilled;
            turn.signal(Signal::KillWorker);
        }
        self.end_job(false, turn);
    }

    fn await_pickup(
        &mut self,
        deadlines: Option<Deadlines>,
        pickup_timeout: Option<Duration>,
        listener: Listener,
        turn: &mut Turn,
    ) {
        let Some(message) = self.message.as_mut().filter(|message| !message.abandoned) else { return };
        if listener != Listener::Undisturbed {
            // A message is often logged after the SIGINT, with nothing acquired.
            message.abandoned = true;
            return;
        }
        // A signal between acquiring a job and starting its Worker strands the job. So even
        // past the job's deadline the Worker is awaited, to have something that can report.
        let limits = [pickup_timeout.map(|timeout| message.since + timeout), deadlines.map(Deadlines::handover)];
        if limits.into_iter().flatten().any(|limit| turn.due(limit)) {
            message.abandoned = true;
            turn.report(Report::MessageAbandoned { waited: turn.now - message.since });
        }
    }

    fn look_interval(&self, now: Time) -> Option<Duration> {
        match &self.job {
            Some(job) if job.ladder.needs_looks() => Some(LOOK_OFTEN),
            Some(Job { worker: Worker::DiedUnreported { .. }, .. }) => Some(LOOK_OFTEN),
            Some(Job { worker: Worker::Alive(Cancellation::Unknown), since, .. })
                if now < *since + INTRODUCTION_PATIENCE =>
            {
                Some(LOOK_SELDOM)
            }
            Some(_) => None,
            None => self.busy().then_some(LOOK_SELDOM),
        }
    }

    fn end_job(&mut self, reported: bool, turn: &mut Turn) {
        let Some(job) = self.job.take() else { return };
        let end = JobEnd { duration: turn.now - job.since, aborted: job.ladder.interfered(), reported };
        self.last_end = Some((turn.now, end));
        turn.report(Report::JobEnded(end));
    }
}

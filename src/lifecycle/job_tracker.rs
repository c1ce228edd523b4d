//! Whether one runner is busy, from its job message to the report of its job.

use std::time::Duration;

use super::job_abort::{JobAbort, Situation};
use super::timeouts;
use super::turn::{RunnerTurn, sooner};
use super::{Cancellation, Deadlines, Evidence, JobEnd, Report, Signal, Step, Time, WorkerState};

#[derive(Debug, Default)]
pub struct JobTracker {
    message: Option<Message>,
    job: Option<Job>,
    workers_started: u32,
    /// The running step, and when it was seen.
    step: (Step, Time),
    last_message: Option<(u32, Time)>,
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
    abort: JobAbort,
}

#[derive(Clone, Copy, Debug)]
enum Worker {
    Alive(Cancellation),
    DiedUnreported { at: Time },
}

/// What the Listener can still do for a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Undisturbed,
    /// An interrupted Listener cancels any job itself, and a SIGTERM on top of that would end the Worker unreported.
    Interrupted,
    Gone,
}

impl JobTracker {
    pub fn busy(&self) -> bool {
        self.job.is_some() || self.message_pending_since().is_some()
    }

    fn message_pending_since(&self) -> Option<Time> {
        self.message.as_ref().filter(|message| !message.abandoned).map(|message| message.since)
    }

    pub fn has_job(&self) -> bool {
        self.job.is_some()
    }

    pub fn worker_alive(&self) -> bool {
        matches!(self.job, Some(Job { worker: Worker::Alive(_), .. }))
    }

    pub fn abort(&self) -> JobAbort {
        self.job.as_ref().map_or(JobAbort::Untouched, |job| job.abort)
    }

    /// When the last job message came.
    pub fn last_message(&self) -> Option<Time> {
        self.last_message.map(|(_, at)| at)
    }

    /// When and how the last job ended.
    pub fn last_end(&self) -> Option<(Time, JobEnd)> {
        self.last_end
    }

    pub fn observe(&mut self, evidence: Evidence, turn: &mut RunnerTurn) {
        self.step = (evidence.step.judge(), turn.now);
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
                Some(Job { since: turn.now, worker: Worker::Alive(Cancellation::NotYet), abort: JobAbort::Untouched });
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

    /// `files_settled` is false while the runner's files may hold a report that could not be read yet.
    pub fn advance(
        &mut self,
        deadlines: Option<Deadlines>,
        pickup_timeout: Option<Duration>,
        listener: Listener,
        files_settled: bool,
        turn: &mut RunnerTurn,
    ) {
        self.await_pickup(deadlines, pickup_timeout, listener, turn);
        let handing_over = self.message_pending_since();
        if let Some(job) = &mut self.job {
            match job.worker {
                Worker::Alive(cancellation) => {
                    if let Some(deadlines) = deadlines {
                        // Nothing announces a job's next step, so a look from before the deadline says nothing of it.
                        let (step, seen) = self.step;
                        let step = if seen < deadlines.job { Step::Spared } else { step };
                        job.abort.advance(
                            Situation { born: job.since, handing_over, cancellation, step, listener },
                            deadlines,
                            turn,
                        );
                    }
                }
                // A Listener that is interrupted now takes the job for cancelled and reports nothing.
                Worker::DiedUnreported { at } => {
                    if (listener == Listener::Gone && files_settled)
                        || turn.due(sooner(at + timeouts::REPORT_FOR_DEAD_WORKER, deadlines.map(Deadlines::report)))
                    {
                        self.end_job(false, turn);
                    }
                }
            }
        }
    }

    /// The lifecycle is ending, whatever the job is doing.
    pub fn cut_off(&mut self, turn: &mut RunnerTurn) {
        if let Some(job @ Job { worker: Worker::Alive(_), .. }) = &mut self.job {
            job.abort = JobAbort::WorkerKilled;
            turn.signal(Signal::KillWorker);
        }
        self.end_job(false, turn);
    }

    fn await_pickup(
        &mut self,
        deadlines: Option<Deadlines>,
        pickup_timeout: Option<Duration>,
        listener: Listener,
        turn: &mut RunnerTurn,
    ) {
        let Some(message) = self.message.as_mut().filter(|message| !message.abandoned) else { return };
        if listener != Listener::Undisturbed {
            // A message is often logged after the SIGINT, with nothing acquired.
            message.abandoned = true;
            return;
        }
        // A signal between acquiring a job and starting its Worker strands the job. So even
        // past the job's deadline the Worker is awaited, to have something that can report.
        let limits = [
            pickup_timeout.map(|timeout| message.since + timeout),
            deadlines.map(|deadlines| deadlines.handover(message.since)),
        ];
        if limits.into_iter().flatten().any(|limit| turn.due(limit)) {
            message.abandoned = true;
            turn.report(Report::MessageAbandoned { waited: turn.now - message.since });
        }
    }

    /// How often to look, while something is awaited that wakes nobody.
    pub fn look_interval(&self, now: Time) -> Option<Duration> {
        match &self.job {
            Some(job) if job.abort.needs_looks() => Some(timeouts::LOOK_OFTEN),
            Some(Job { worker: Worker::DiedUnreported { .. }, .. }) => Some(timeouts::LOOK_OFTEN),
            Some(Job { worker: Worker::Alive(Cancellation::Unknown), since, .. })
                if now < *since + timeouts::JOB_INTRODUCTION =>
            {
                Some(timeouts::LOOK_SELDOM)
            }
            Some(_) => None,
            None => self.busy().then_some(timeouts::LOOK_SELDOM),
        }
    }

    fn end_job(&mut self, reported: bool, turn: &mut RunnerTurn) {
        let Some(job) = self.job.take() else { return };
        let end = JobEnd { duration: turn.now - job.since, aborted: job.abort.interfered(), reported };
        self.last_end = Some((turn.now, end));
        turn.report(Report::JobEnded(end));
    }
}

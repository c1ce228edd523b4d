//! Tracks whether one runner is busy, from the arrival of a job message until the job is reported.

use std::time::Duration;

use super::abort::{JobAbort, Listener, WorkerContext};
use super::inquiry::Inquiry;
use crate::lifecycle::action::Signal;
use crate::lifecycle::event::JobEvent;
use crate::lifecycle::evidence::{Cancellation, Dismissal, RunnerEvidence, StepEvidence, WorkerState};
use crate::lifecycle::report::{JobEnd, Report};
use crate::lifecycle::stop::Deadlines;
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::{RunnerTurn, sooner};

#[derive(Debug, Default)]
pub struct JobTracker {
    message: Option<Message>,
    job: Option<Job>,
    workers_started: u32,
    /// The running steps, and when they were seen.
    steps: (StepEvidence, Time),
    unnamed_child: UnnamedChild,
    killed_a_hung_worker: bool,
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
    inquiry: Inquiry,
    /// The Worker has been killed at its report, so that the Listener reports the job with its annotation.
    left_to_listener: bool,
    fast_report_takes: Duration,
    /// Set once GitHub has ended the job: the Worker's reaction, and when the dismissal was first seen.
    dismissal: Option<(Dismissal, Time)>,
}

/// The state of a child of the Listener that may or may not be a Worker. A stop waits for such a child as for a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum UnnamedChild {
    #[default]
    None,
    Awaited,
    /// The abort deadline has passed. If the child is running a job, the Listener is left to cancel that job.
    OutOfTime,
}

#[derive(Clone, Copy, Debug)]
enum Worker {
    Alive(Cancellation),
    DiedUnreported { at: Time },
}

impl JobTracker {
    pub fn busy(&self) -> bool {
        self.job.is_some() || self.awaits_pickup() || self.unnamed_child == UnnamedChild::Awaited
    }

    /// Whether killing the Listener could leave a job unreported.
    pub fn may_have_job(&self) -> bool {
        self.job.is_some() || self.unnamed_child != UnnamedChild::None
    }

    pub fn killed_a_hung_worker(&self) -> bool {
        self.killed_a_hung_worker
    }

    fn message_pending_since(&self) -> Option<Time> {
        self.message.as_ref().filter(|message| !message.abandoned).map(|message| message.since)
    }

    pub fn awaits_pickup(&self) -> bool {
        self.message_pending_since().is_some()
    }

    pub fn has_job(&self) -> bool {
        self.job.is_some()
    }

    pub fn worker_alive(&self) -> bool {
        matches!(self.job, Some(Job { worker: Worker::Alive(_), .. }))
    }

    pub fn abort(&self) -> &JobAbort {
        self.job.as_ref().map_or(&JobAbort::Untouched, |job| &job.abort)
    }

    /// When the last job message came.
    pub fn last_message(&self) -> Option<Time> {
        self.last_message.map(|(_, at)| at)
    }

    /// When and how the last job ended.
    pub fn last_end(&self) -> Option<(Time, JobEnd)> {
        self.last_end
    }

    pub fn observe(&mut self, evidence: &RunnerEvidence, turn: &mut RunnerTurn) {
        let (_, seen_before) = std::mem::replace(&mut self.steps, (evidence.steps.clone(), turn.now));
        self.unnamed_child = match (evidence.unnamed_child, self.unnamed_child) {
            (false, _) => UnnamedChild::None,
            (true, UnnamedChild::None) => UnnamedChild::Awaited,
            (true, known) => known,
        };
        if self.last_message.map(|(number, _)| number) != evidence.last_message {
            self.last_message = evidence.last_message.map(|number| (number, turn.now));
        }
        if self.message.as_ref().map(|message| message.number) != evidence.message {
            self.message = evidence.message.map(|number| Message { number, since: turn.now, abandoned: false });
        }
        if evidence.workers_started > self.workers_started {
            self.workers_started = evidence.workers_started;
            // The previous job is over, since the Listener starts no Worker before it has finished with the previous
            // Worker.
            self.end_job(evidence.previous_job_reported, turn);
            let worker = Worker::Alive(Cancellation::NotYet);
            // On github.com a fast report is one call. On GHES a fast report needs a new connection and three calls,
            // which take about two and a half times as long as the job's pickup. So the pickup's duration shows how far
            // away the server is.
            let pickup = self.last_message().filter(|_| evidence.job_in_message).map(|at| turn.now - at);
            let (abort, fast_report_takes) = (JobAbort::Untouched, pickup.unwrap_or_default() * 5 / 2);
            let (since, inquiry) = (turn.now, Inquiry::new(seen_before));
            self.job = Some(Job {
                since,
                worker,
                abort,
                inquiry,
                left_to_listener: false,
                fast_report_takes,
                dismissal: None,
            });
            turn.report(Report::JobStarted);
        }
        let Some(job) = &mut self.job else { return };
        job.dismissal = evidence.dismissal.map(|now| (now, job.dismissal.map_or(turn.now, |(_, since)| since)));
        job.inquiry.observe(evidence, job.left_to_listener || job.abort == JobAbort::WorkerKilled, turn);
        match (evidence.worker, job.worker) {
            (WorkerState::Alive(cancellation), _) => job.worker = Worker::Alive(cancellation),
            (WorkerState::LeftToListener, Worker::Alive(_)) => job.worker = Worker::DiedUnreported { at: turn.now },
            (WorkerState::LeftToListener, Worker::DiedUnreported { .. }) => {}
            (WorkerState::Unreported, _) => self.end_job(false, turn),
            (WorkerState::Reported, _) => self.end_job(true, turn),
        }
    }

    pub fn record(&mut self, event: JobEvent, listener: Listener, turn: &mut RunnerTurn) {
        if let Some(job) = &mut self.job {
            let listener_can_report = listener == Listener::Undisturbed && job.abort != JobAbort::WorkerKilled;
            job.left_to_listener |= job.inquiry.record(event, listener_can_report, turn);
        }
    }

    /// Acts on the deadlines of the pending job message and of the job. `files_settled` is false while the runner's
    /// files may hold a report that could not be read yet.
    pub fn advance(
        &mut self,
        deadlines: Option<Deadlines>,
        pickup_timeout: Option<Duration>,
        listener: Listener,
        files_settled: bool,
        turn: &mut RunnerTurn,
    ) {
        self.await_pickup(deadlines, pickup_timeout, listener, turn);
        self.end_hung_worker(turn);
        if self.unnamed_child == UnnamedChild::Awaited && deadlines.is_some_and(|deadlines| turn.due(deadlines.abort)) {
            (self.unnamed_child, turn.changed) = (UnnamedChild::OutOfTime, true);
        }
        let handing_over = self.message_pending_since();
        if let Some(job) = &mut self.job {
            match job.worker {
                Worker::Alive(cancellation) => {
                    if let Some(deadlines) = deadlines.filter(|_| !job.left_to_listener) {
                        let steps = (self.steps.1 >= deadlines.job).then_some(&self.steps.0);
                        job.abort.advance(
                            WorkerContext {
                                started_at: job.since,
                                handing_over,
                                cancellation,
                                steps,
                                listener,
                                fast_report_takes: job.fast_report_takes,
                            },
                            deadlines,
                            turn,
                        );
                    }
                    if job.abort.interfered() {
                        job.inquiry.yield_to_stop();
                    }
                }
                // The runner stays busy, since a Listener that is interrupted now treats the job as cancelled and
                // reports nothing. No time is kept for the deregistration, which GitHub refuses while the job is
                // unreported.
                Worker::DiedUnreported { at } => {
                    if (listener == Listener::Gone && files_settled)
                        || turn.due(sooner(at + timeouts::REPORT_FOR_DEAD_WORKER, deadlines.map(|all| all.end)))
                    {
                        self.end_job(false, turn);
                    }
                }
            }
        }
    }

    /// Kills any live Worker and ends the job as unreported, because the stop's final deadline has come.
    pub fn cut_off(&mut self, turn: &mut RunnerTurn) {
        if let Some(job @ Job { worker: Worker::Alive(_), .. }) = &mut self.job {
            job.abort = JobAbort::WorkerKilled;
            turn.signal(Signal::KillWorker);
        }
        self.end_job(false, turn);
    }

    /// Kills a Worker that is still running long after GitHub ended its job. The Listener would wait for such a Worker
    /// for ever, and nothing is left to report.
    fn end_hung_worker(&mut self, turn: &mut RunnerTurn) {
        let Some(Job { worker: Worker::Alive(_), dismissal: Some((dismissal, since)), .. }) = self.job else { return };
        let timeout = match dismissal {
            Dismissal::Ignored => timeouts::UNRESPONSIVE_WORKER,
            Dismissal::Acknowledged => timeouts::DISMISSED_WORKER,
        };
        if turn.due(since + timeout) {
            self.killed_a_hung_worker = true;
            turn.report(Report::WorkerHangs { waited: turn.now - since });
            turn.signal(Signal::KillWorker);
            self.end_job(false, turn);
        }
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
        // A signal between acquiring a job and starting its Worker leaves the job unreported. So the supervisor waits
        // for the Worker even past the job's deadline, to have a process that can report.
        let limits = [
            pickup_timeout.map(|timeout| message.since + timeout),
            deadlines.map(|deadlines| deadlines.handover(message.since)),
        ];
        if limits.into_iter().flatten().any(|limit| turn.due(limit)) {
            message.abandoned = true;
            turn.report(Report::MessageAbandoned { waited: turn.now - message.since });
        }
    }

    /// How often to take a snapshot, while the tracker waits for a change that would not wake the supervisor.
    pub fn snapshot_interval(&self, now: Time) -> Option<Duration> {
        let for_the_worker = match &self.job {
            Some(Job { worker: Worker::DiedUnreported { .. }, .. }) => Some(timeouts::FAST_SNAPSHOT_INTERVAL),
            Some(Job { worker: Worker::Alive(Cancellation::Unknown), since, .. })
                if now < *since + timeouts::JOB_IDENTIFICATION =>
            {
                Some(timeouts::SLOW_SNAPSHOT_INTERVAL)
            }
            Some(_) => None,
            None => self.busy().then_some(timeouts::SLOW_SNAPSHOT_INTERVAL),
        };
        for_the_worker.into_iter().chain(self.abort().snapshot_interval()).min()
    }

    fn end_job(&mut self, reported: bool, turn: &mut RunnerTurn) {
        let Some(job) = self.job.take() else { return };
        let (duration, dismissed) = (turn.now - job.since, job.dismissal.is_some());
        let end = JobEnd { duration, aborted: job.abort.interfered(), reported, dismissed };
        self.last_end = Some((turn.now, end));
        turn.report(Report::JobEnded(end));
    }
}

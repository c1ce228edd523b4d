//! A Listener and its Worker in the simulated world.

use std::time::Duration;

use super::plan::*;
use super::world::{DECRYPTING, HORIZON, Harm, ListenerOp, Outcome, Runner, Wakeup, WorkerOp, World, WorldEvent};
use crate::lifecycle::*;

impl World {
    pub fn start_listener(&mut self) {
        let (ephemeral, job_in_message) = (self.plan.registration.ephemeral, self.plan.whole_jobs);
        let evidence = RunnerEvidence {
            listener: true,
            starting: true,
            registered: true,
            ephemeral,
            job_in_message,
            ..RunnerEvidence::default()
        };
        self.runners.push(Runner { evidence, ..Runner::default() });
        self.listener_will(self.runners.len() - 1, self.plan.start_takes, ListenerOp::Start);
    }

    pub fn listener_will(&mut self, runner: usize, delay: Duration, op: ListenerOp) {
        self.after(delay, WorldEvent::Listener(runner, op));
    }

    /// Lets the Listener continue after a SIGSTOP, or after the gate (the lease on the perf file) has opened.
    pub fn resume_listener(&mut self, runner: usize) {
        self.runners[runner].stopped = false;
        std::mem::take(&mut self.runners[runner].held).into_iter().for_each(|held| self.listener_tries(runner, held));
    }

    pub fn listener_tries(&mut self, index: usize, op: ListenerOp) {
        let runner = &mut self.runners[index];
        // Each of these operations begins by writing a line to the perf file, so a lease blocks the operation.
        let gated = (self.perf_file_leased || self.messages_held)
            && match op {
                ListenerOp::Poll => !self.plan.whole_jobs,
                other => matches!(other, ListenerOp::Start | ListenerOp::Connect | ListenerOp::Announce(_)),
            };
        match op {
            ListenerOp::Die if runner.evidence.listener => self.listener_exits(index, ExitCause::Signal(9)),
            _ if !runner.runs_code() => {}
            _ if runner.stopped || gated => runner.held.push(op),
            _ => self.listener_does(index, op),
        }
    }

    fn listener_does(&mut self, index: usize, op: ListenerOp) {
        let runner = &mut self.runners[index];
        match op {
            ListenerOp::Stop => {
                runner.stopped = true;
                return self.listener_stopped();
            }
            ListenerOp::Exit(_) if runner.in_hand.is_some() => return,
            ListenerOp::Exit(cause) => return self.listener_exits(index, cause),
            ListenerOp::Die => return,
            ListenerOp::Announce(job) => {
                (runner.evidence, runner.in_hand) = (runner.seen_at(self.now), None);
                return self.take(index, job);
            }
            _ if runner.interrupted => return,
            ListenerOp::Start => {
                runner.evidence.starting = false;
                self.listener_will(index, millis(800), ListenerOp::Connect);
            }
            ListenerOp::Connect => {
                runner.evidence.listening = true;
                self.listener_will(index, Duration::ZERO, ListenerOp::Poll);
            }
            ListenerOp::Poll => return self.poll(index),
            ListenerOp::StartWorker(job) => self.start_worker(index, job),
            ListenerOp::Skip => {
                (runner.message_since, runner.evidence.message) = (None, None);
                return self.listener_will(index, Duration::ZERO, ListenerOp::Poll);
            }
            ListenerOp::Report(job) => self.job_reported(index, job, Outcome::Failed),
        }
        self.wakeups.push_back(Wakeup::Changed);
    }

    pub fn listener_exits(&mut self, index: usize, cause: ExitCause) {
        let Runner { evidence, message_since, in_hand, .. } = &mut self.runners[index];
        // GHES gives a job that was never renewed to another runner.
        *in_hand = None;
        (*message_since, evidence.message) = (None, None);
        (evidence.listener, evidence.starting, evidence.listening) = (false, false, false);
        self.wakeups.push_back(Wakeup::ListenerExited(cause));
        self.listener_reaped();
    }

    fn poll(&mut self, index: usize) {
        let in_a_hand = |job| self.runners.iter().any(|runner| runner.in_hand.is_some_and(|(held, _)| held == job));
        let waiting = |&job: &usize| self.outcomes[job] == Outcome::Queued && !in_a_hand(job);
        let Some(job) = (0..self.outcomes.len()).find(waiting) else { return };
        let plan = self.plan.jobs[job];
        if plan.queued > self.now {
            return self.listener_will(index, plan.queued - self.now, ListenerOp::Poll);
        }
        if !self.plan.whole_jobs {
            return self.take(index, job);
        }
        self.runners[index].in_hand = Some((job, self.now + self.plan.starved_for));
        self.listener_will(index, self.plan.starved_for + DECRYPTING, ListenerOp::Announce(job));
    }

    fn take(&mut self, index: usize, job: usize) {
        let plan = self.plan.jobs[job];
        self.outcomes[job] = Outcome::Stranded;
        self.taken.push(self.now);
        let Runner { evidence, message_since, .. } = &mut self.runners[index];
        (*message_since, evidence.message) = (Some(self.now), Some(job as u32 + 1));
        evidence.last_message = evidence.message;
        match plan.pickup {
            Pickup::After(delay) => self.listener_will(index, delay, ListenerOp::StartWorker(job)),
            Pickup::Skipped => self.listener_will(index, millis(50), ListenerOp::Skip),
            Pickup::Never => {}
        }
        self.wakeups.extend((!self.plan.unwatched).then_some(Wakeup::Changed));
    }

    fn start_worker(&mut self, index: usize, job: usize) {
        let (runner, JobPlan { length, response, .. }) = (&mut self.runners[index], self.plan.jobs[job]);
        (runner.message_since, runner.evidence.message, runner.job, runner.annotations) =
            (None, None, Some(job), Vec::new());
        runner.evidence.workers_started += 1;
        runner.evidence.previous_job_reported = runner.evidence.worker == WorkerState::Reported;
        runner.evidence.steps =
            if response == AbortResponse::WorkerHangs { StepEvidence::default() } else { ordinary_step(1) };
        let silent = response == AbortResponse::WorkerLogsNothing;
        runner.evidence.worker = WorkerState::Alive(if silent { Cancellation::Unknown } else { Cancellation::NotYet });
        self.worker_will(index, length, WorkerOp::End(Some(Outcome::Succeeded)));
    }

    fn worker_will(&mut self, runner: usize, delay: Duration, op: WorkerOp) {
        if let Some(job) = self.runners[runner].job {
            self.after(delay, WorldEvent::Worker { runner, job, op });
        }
    }

    pub fn worker_does(&mut self, index: usize, job: usize, op: WorkerOp) {
        let runner = &mut self.runners[index];
        match op {
            _ if runner.job != Some(job) => return,
            WorkerOp::NoticeCancellation => {
                return runner.evidence.worker = WorkerState::Alive(Cancellation::Underway);
            }
            WorkerOp::End(Some(outcome)) => self.job_reported(index, job, outcome),
            WorkerOp::End(None) => {
                (runner.job, runner.evidence.worker) = (None, WorkerState::LeftToListener);
                self.listener_will(index, self.plan.report_takes, ListenerOp::Report(job));
            }
        }
        self.wakeups.push_back(Wakeup::Changed);
    }

    fn job_reported(&mut self, index: usize, job: usize, outcome: Outcome) {
        self.outcomes[job] = outcome;
        let runner = &mut self.runners[index];
        (runner.job, runner.evidence.worker) = (None, WorkerState::Reported);
        if !runner.evidence.ephemeral {
            return self.listener_will(index, millis(10), ListenerOp::Poll);
        }
        self.registered = self.registered.saturating_sub(1);
        if !self.plan.listener_hangs {
            self.listener_will(index, millis(10), ListenerOp::Exit(ExitCause::Finished));
        }
    }

    pub fn inject_fault(&mut self, index: usize, fault: Fault) {
        let Runner { evidence, job, .. } = &mut self.runners[index];
        match fault {
            Fault::PollFails { registration_unknown } => {
                let number = evidence.poll_failure.map_or(1, |failure| failure.number + 1);
                evidence.poll_failure = Some(PollFailure { number, retry_in: secs(10), registration_unknown });
            }
            Fault::RegistrationDeleted => evidence.registration_gone = true,
            Fault::GitHubEndsTheJob(dismissal) => evidence.dismissal = job.map(|_| dismissal),
            Fault::UnnamedChild { there } => evidence.unnamed_child = there,
            Fault::Steps(running) => evidence.steps.running = running.to_vec(),
        }
        self.wakeups.push_back(Wakeup::Changed);
    }

    pub fn annotate(&mut self, index: usize, way: Annotation) {
        let Runner { job, evidence, .. } = &self.runners[index];
        assert!(job.is_some() || evidence.worker == WorkerState::LeftToListener, "annotated a job that is over");
        self.runners[index].annotations.push(way);
    }

    pub fn signal_runner(&mut self, index: usize, signal: Signal, out_of_time: bool) {
        let runner = &self.runners[index];
        let timeout = self.plan.policy.pickup_timeout.unwrap_or(HORIZON);
        let dismissed = runner.evidence.dismissal.is_some();
        let busy = (runner.job.is_some() && !dismissed)
            || runner.evidence.unnamed_child
            || runner.message_since.is_some_and(|since| self.now < since + timeout);
        let unannotated = match signal {
            Signal::EndStep { process } => !runner.annotations.contains(&Annotation::InFrozenStep { process }),
            Signal::CancelWorker => !runner.annotations.contains(&Annotation::ByWorker),
            // At the final deadline no process is left to send an annotation.
            Signal::KillWorker => !runner.annotations.contains(&Annotation::ByListener) && !out_of_time && !dismissed,
            _ => false,
        };
        let unaware = runner.evidence.worker == WorkerState::Alive(Cancellation::NotYet);
        self.harm_if(busy && self.now < self.job_deadline, Harm::JobDisturbed);
        self.harm_if(unannotated, Harm::JobNotToldWhy);
        self.harm_if(unaware && matches!(signal, Signal::InterruptSteps | Signal::KillSteps), Harm::FalseSuccess);

        let runner = &mut self.runners[index];
        let fails = WorkerOp::End(Some(Outcome::Failed));
        match (signal, runner.job.map(|job| (job, self.plan.jobs[job].response))) {
            (Signal::InterruptListener, _) => {
                runner.interrupted = true;
                runner.died_of_interrupt |= runner.evidence.starting;
                if !self.plan.listener_hangs {
                    self.listener_will(index, millis(60), ListenerOp::Exit(ExitCause::Finished));
                }
            }
            (Signal::KillListener, _) => {
                runner.killed = true;
                self.listener_will(index, self.plan.dying_takes, ListenerOp::Die);
            }
            (Signal::CancelWorker, Some((_, AbortResponse::StepDiesOfInterrupt | AbortResponse::StepNeedsKill))) => {
                self.worker_will(index, millis(100), WorkerOp::NoticeCancellation)
            }
            (Signal::InterruptSteps, Some((_, AbortResponse::StepNeedsKill))) => {}
            (Signal::InterruptSteps | Signal::KillSteps, _) => self.worker_will(index, millis(900), fails),
            (Signal::KillWorker, Some((job, _))) => self.worker_does(index, job, WorkerOp::End(None)),
            (Signal::EndStep { .. }, Some((_, response))) => {
                // The job either runs cleanup steps for five seconds, or goes on to its next step as if the ended step
                // had passed.
                let goes_on = response == AbortResponse::StepNeedsKill;
                runner.evidence.steps = StepEvidence { job_failed: !goes_on, ..ordinary_step(2) };
                self.queue.cancel(|event| matches!(event, WorldEvent::Worker { runner, .. } if *runner == index));
                self.worker_will(index, secs(5), fails);
            }
            (Signal::FreezeStep { .. } | Signal::EndStep { .. } | Signal::KillEndedSteps, _) => {}
            (Signal::CancelWorker | Signal::KillWorker, _) => {}
        }
    }
}

//! What is made of a job's failure, for each order in which its evidence can arrive.

use super::plan::{ordinary_step, secs};
use crate::lifecycle::job::{JobTracker, Listener};
use crate::lifecycle::turn::RunnerTurn;
use crate::lifecycle::*;

const MEMORY: Loss = Loss::Memory { limit: None, peak: None };

/// One job, with a clock that moves on by a second for each snapshot or event.
struct Story {
    tracker: JobTracker,
    evidence: RunnerEvidence,
    now: Time,
}

impl Story {
    /// Returns a job whose second step, process 2, began after second 2 and was first seen at second 3.
    fn in_second_step() -> Self {
        let mut story = Self { tracker: JobTracker::default(), evidence: RunnerEvidence::default(), now: Time::ZERO };
        story.see(|seen| (seen.workers_started, seen.worker) = (1, WorkerState::Alive(Cancellation::NotYet)));
        for number in [1, 2] {
            story.see(|seen| (seen.job.steps_begun, seen.steps) = (number, ordinary_step(number)));
        }
        story
    }

    fn turn(&mut self, decide: impl FnOnce(&mut Self, &mut RunnerTurn)) -> Vec<RunnerAction> {
        self.now += secs(1);
        let mut turn = RunnerTurn::new(self.now);
        decide(self, &mut turn);
        turn.actions
    }

    fn see(&mut self, change: impl FnOnce(&mut RunnerEvidence)) -> Vec<RunnerAction> {
        change(&mut self.evidence);
        self.turn(|story, turn| story.tracker.observe(&story.evidence, turn))
    }

    fn hear(&mut self, event: JobEvent) -> Vec<RunnerAction> {
        self.turn(|story, turn| story.tracker.record(event, Listener::Undisturbed, turn))
    }

    fn step_ends(&mut self, failed: bool) -> Vec<RunnerAction> {
        self.see(|seen| seen.steps.running.clear());
        self.hear(JobEvent::StepEnded { process: 2, failed })
    }

    fn witnesses_say(&mut self, losses: &[Loss]) -> Vec<RunnerAction> {
        self.hear(JobEvent::Witnessed(losses.to_vec()))
    }

    fn worker_dies(&mut self) -> Vec<RunnerAction> {
        self.see(|seen| seen.worker = WorkerState::LeftToListener)
    }

    fn reaches_its_report(&mut self, ends_badly: bool) -> Vec<RunnerAction> {
        self.see(|seen| seen.job.ends_badly = ends_badly);
        self.hear(JobEvent::ReportLacksAnnotation)
    }
}

fn asked_since(second: u64) -> [RunnerAction; 1] {
    [RunnerAction::AskWitnesses { since: secs(second) }]
}

fn lost(loss: Loss, way: Annotation) -> [RunnerAction; 2] {
    [RunnerAction::Report(Report::LossFound(loss)), RunnerAction::Annotate(way)]
}

#[test]
fn a_failed_step_is_asked_about_once_and_only_for_its_own_time() {
    let mut story = Story::in_second_step();
    assert_eq!(story.step_ends(true), asked_since(2));
    assert_eq!(story.witnesses_say(&[MEMORY, Loss::Docker]), lost(MEMORY, Annotation::InNextStepToEnd));
    assert_eq!(story.see(|seen| seen.job.failed_at = Some(2)), []);
}

#[test]
fn a_step_that_passes_or_may_be_forgiven_raises_no_question_until_the_job_has_failed() {
    assert_eq!(Story::in_second_step().step_ends(false), []);
    let mut story = Story::in_second_step();
    story.see(|seen| seen.steps.running[0].may_fail = true);
    assert_eq!(story.step_ends(true), []);
    assert_eq!(story.see(|seen| (seen.job.failed_at, seen.job.steps_begun) = (Some(2), 4)), asked_since(2));
}

#[test]
fn a_background_step_answers_for_its_own_time_and_widens_no_other_steps() {
    for (process, since) in [(2, 2), (3, 4)] {
        let mut story = Story::in_second_step();
        story.see(|seen| seen.steps.running[0].background = true);
        story.see(|seen| {
            seen.job.steps_begun = 3;
            seen.steps.running.extend(ordinary_step(3).running);
        });
        assert_eq!(story.hear(JobEvent::StepEnded { process, failed: true }), asked_since(since));
    }
}

#[test]
fn a_step_that_was_never_seen_began_after_the_last_snapshot() {
    let mut story = Story::in_second_step();
    assert_eq!(story.see(|seen| (seen.job.failed_at, seen.job.steps_begun) = (Some(3), 4)), asked_since(3));
}

#[test]
fn a_job_that_failed_by_itself_is_never_blamed_on_what_happens_later() {
    let mut story = Story::in_second_step();
    story.step_ends(true);
    assert_eq!(story.witnesses_say(&[]), []);
    assert_eq!(story.see(|seen| seen.job.failed_at = Some(2)), asked_since(2));
    assert_eq!(story.witnesses_say(&[]), [RunnerAction::Report(Report::FailedByItself)]);
    assert_eq!(story.reaches_its_report(true), []);
    assert_eq!(story.worker_dies(), []);
}

#[test]
fn a_dead_worker_is_blamed_on_memory_but_not_on_docker() {
    for (seen, named) in [(MEMORY, MEMORY), (Loss::Docker, Loss::WorkerCrashed)] {
        let mut story = Story::in_second_step();
        assert_eq!(story.worker_dies(), asked_since(2));
        assert_eq!(story.witnesses_say(&[seen]), lost(named, Annotation::ByListener));
    }
}

#[test]
fn a_step_that_dies_of_its_workers_death_may_be_seen_to_end_first() {
    let mut story = Story::in_second_step();
    story.step_ends(true);
    assert_eq!(story.worker_dies(), []);
    assert_eq!(story.witnesses_say(&[]), lost(Loss::WorkerCrashed, Annotation::ByListener));
}

#[test]
fn a_worker_whose_report_may_have_arrived_has_not_crashed() {
    let mut story = Story::in_second_step();
    story.see(|seen| seen.job.may_be_reported = true);
    assert_eq!(story.worker_dies(), []);
}

#[test]
fn an_annotation_that_dies_with_its_worker_is_given_to_the_listener() {
    let mut story = Story::in_second_step();
    story.step_ends(true);
    story.witnesses_say(&[MEMORY]);
    assert_eq!(story.worker_dies(), [RunnerAction::Annotate(Annotation::ByListener)]);
}

#[test]
fn a_worker_is_killed_at_its_report_only_if_the_job_has_failed_and_the_listener_will_report_it() {
    for (ends_badly, is_cancelled, is_killed) in [(true, false, true), (false, false, false), (true, true, false)] {
        let mut story = Story::in_second_step();
        story.step_ends(true);
        story.witnesses_say(&[MEMORY]);
        story.see(|seen| seen.job.told_to_cancel = is_cancelled);
        let by_listener = [RunnerAction::Annotate(Annotation::ByListener), RunnerAction::Signal(Signal::KillWorker)];
        assert_eq!(story.reaches_its_report(ends_badly), &by_listener[..if is_killed { 2 } else { 0 }]);
        assert!(!is_killed || story.worker_dies().is_empty());
    }
}

#[test]
fn a_cancel_is_a_loss_only_if_the_listener_is_quitting() {
    let mut story = Story::in_second_step();
    assert_eq!(story.see(|seen| seen.job.told_to_cancel = true), []);
    assert_eq!(story.step_ends(true), []);

    let mut story = Story::in_second_step();
    assert_eq!(story.see(|seen| (seen.listener_quitting, seen.registration_gone) = (true, true)), []);
    let quit = Loss::ListenerQuit { registration_gone: true };
    assert_eq!(story.see(|seen| seen.job.told_to_cancel = true), lost(quit, Annotation::InCancelledStep));
}

//! Runs a job's steps in order, evaluates their conditions, and works out the job's result.

use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

use super::action::{Execution, Work};
use super::commands::Commands;
use super::context::{Context, Page};
use super::uploads::Uploads;
use super::workspace::Workspace;
use super::{Stop, stop};
use crate::http::client::CANCEL_CHECK;
use crate::http::{items, text};
use crate::standin::exception::Exception;
use crate::standin::host::pause;
use crate::standin::job::{Assignment, Conclusion, Issue, StepResult};
use crate::{jwt, setting};

const SOURCE: &str = "StepsRunner";
/// How long a job that is stopped waits for its background steps.
const BACKGROUND_GRACE: Duration = Duration::from_millis(7500);

#[derive(Clone)]
pub struct Step {
    pub id: String,
    /// The value of `GITHUB_ACTION`. Steps that the runner adds itself have none.
    pub reference: Option<String>,
    pub name: String,
    pub condition: String,
    pub continue_on_error: bool,
    pub background: bool,
    pub work: Work,
}

impl Step {
    pub fn always(name: &str, work: Work) -> Self {
        let (name, condition) = (name.into(), "always()".into());
        Self { id: jwt::guid(), reference: None, name, condition, continue_on_error: false, background: false, work }
    }

    fn from_message(step: &Value) -> Self {
        let name = text(&step["displayNameToken"]);
        let work = match text(&step["reference"]["type"]) {
            "script" => Work::Script(text(&step["inputs"]["map"][0]["Value"]).into()),
            "repository" => Work::Action(text(&step["reference"]["path"]).into()),
            _ => return Self::always(name, Work::WaitAll),
        };
        Self {
            id: text(&step["id"]).into(),
            reference: Some(text(&step["name"]).into()),
            name: name.into(),
            condition: text(&step["condition"]).into(),
            continue_on_error: step["continueOnError"]["bool"] == true,
            background: step["background"] == true,
            work,
        }
    }

    fn hook(variable: &str, name: &str) -> Option<Self> {
        setting(variable).map(|path| Self::always(name, Work::Hook(path)))
    }

    /// Whether the step's condition holds and the Worker is not shutting down. `status` is the result so far of the
    /// job, or of the composite action that the step is in.
    pub fn may_run(&self, status: Conclusion) -> bool {
        stop() != Some(Stop::Shutdown)
            && match self.condition.as_str() {
                "always()" => true,
                "success()" => status == Conclusion::Succeeded,
                "failure()" => status == Conclusion::Failed,
                "cancelled()" => status == Conclusion::Canceled,
                other => panic!("the stand-in cannot evaluate {other}"),
            }
    }
}

/// The state that a job's steps share, including steps that run in the background.
pub struct Shared {
    pub job: &'static Assignment,
    pub workspace: Workspace,
    pub commands: Mutex<Commands>,
    /// The post steps, which run in reverse order.
    pub post_steps: Mutex<Vec<Step>>,
    /// Set if a composite action reaches another of its steps after a stop. The job then ends as cancelled, even after
    /// a shutdown.
    pub cancelled_by_composite: AtomicBool,
    /// The job's own log, which gets every line of every step.
    pub page: Mutex<Page>,
    /// Taken when the job ends. A background step may outlive that.
    uploads: Mutex<Option<Uploads>>,
}

impl Shared {
    fn record(&self, step: StepResult) {
        self.uploads.lock().expect("no panic under the lock").iter_mut().for_each(|uploads| uploads.add(step.clone()));
    }
}

/// Runs the job up to its report, and returns its result and its steps.
pub fn run(job: &'static Assignment) -> (Conclusion, Vec<StepResult>) {
    let (log, mut uploads) = (&job.host.log, Uploads::start(job));
    let mut set_up = Context::new(job, &jwt::guid());
    let prepared = Workspace::prepare(job).and_then(|workspace| Ok((Page::of_job(job)?, workspace)));
    let (page, workspace) = match prepared {
        Ok(prepared) if stop().is_none() => prepared,
        unprepared => {
            let (result, exception, line, caught) = match unprepared {
                Ok(_) => (Conclusion::Canceled, Exception::cancellation(), "Job is cancelled during initialize.", ""),
                Err(exception) => (Conclusion::Failed, exception, "Job initialize failed.", " from InitializeJob"),
            };
            log.error("JobExtension", &format!("Caught exception from JobExtension Initialization: {exception}"));
            set_up.add_issue(&Issue::error(&exception.message), false);
            uploads.add(set_up.complete("Set up job", result));
            log.error("JobRunner", line);
            log.error("JobRunner", &format!("Caught exception{caught}: {exception}"));
            return (result, uploads.drain());
        }
    };
    uploads.add(set_up.complete("Set up job", Conclusion::Succeeded));

    let hook = Step::hook("ACTIONS_RUNNER_HOOK_JOB_COMPLETED", "Complete runner");
    let shared = &*Box::leak(Box::new(Shared {
        job,
        workspace,
        commands: Mutex::default(),
        post_steps: Mutex::new(Vec::from_iter(hook)),
        cancelled_by_composite: AtomicBool::new(false),
        page: Mutex::new(page),
        uploads: Mutex::new(Some(uploads)),
    }));
    let mut progress = Progress { shared, result: Conclusion::Succeeded, action: None, background: Vec::new() };
    progress.run_all(&plan(job));
    shared.workspace.kill_orphans(job.host);
    shared.record(Context::new(job, &jwt::guid()).complete("Complete job", Conclusion::Succeeded));
    log.info("JobRunner", &format!("Job result after all job steps finish: {:?}", progress.result));
    let _ = fs::remove_file(&shared.page.lock().expect("no panic under the lock").path);
    let uploads = shared.uploads.lock().expect("no panic under the lock").take();
    let steps = uploads.expect("they are taken only here").drain();
    shared.workspace.empty_temp();
    (progress.result, steps)
}

fn plan(job: &Assignment) -> Vec<Step> {
    let mut steps = Vec::from_iter(Step::hook("ACTIONS_RUNNER_HOOK_JOB_STARTED", "Set up runner"));
    steps.extend(items(&job.message["steps"]).iter().map(Step::from_message));
    if steps.iter().rev().take_while(|step| !matches!(step.work, Work::WaitAll)).any(|step| step.background) {
        steps.push(Step::always("Wait for all background steps", Work::WaitAll));
    }
    steps
}

struct Progress {
    shared: &'static Shared,
    result: Conclusion,
    /// The value of `GITHUB_ACTION`. It stays as the latest workflow step set it, so a job hook sees that step's value.
    action: Option<String>,
    /// The background steps that nothing has waited for yet.
    background: Vec<JoinHandle<Conclusion>>,
}

impl Progress {
    fn run_all(&mut self, steps: &[Step]) {
        steps.iter().for_each(|step| self.run_step(step));
        self.result = self.wait_for_background().max(self.result);
        let post_steps = std::mem::take(&mut *self.shared.post_steps.lock().expect("no panic under the lock"));
        post_steps.iter().rev().for_each(|step| self.run_step(step));
    }

    fn run_step(&mut self, step: &Step) {
        let (shared, log) = (self.shared, &self.shared.job.host.log);
        log.info(SOURCE, &format!("Processing step: DisplayName='{}'", step.name));
        self.action = step.reference.clone().or(self.action.take());
        self.result = self.status();
        let mut execution = Execution::new(shared, step, self.action.clone());
        if !step.may_run(self.result) {
            log.info(SOURCE, "Skipping step due to condition evaluation.");
            shared.record(execution.complete(step, Conclusion::Skipped));
        } else if step.background {
            self.start_in_background(step.clone(), execution);
        } else {
            log.info(SOURCE, "Starting the step.");
            let conclusion = match step.work {
                Work::WaitAll => execution.set_result(self.wait_for_background()),
                _ => execution.run(step, SOURCE, &|| !step.may_run(self.status())),
            };
            log.info(SOURCE, &execution.result_line(conclusion));
            shared.record(execution.complete(step, conclusion));
            if conclusion == Conclusion::Failed {
                self.result = Conclusion::Failed;
            }
            self.result = self.status();
        }
        let state = if self.result == Conclusion::Succeeded { String::new() } else { format!("{:?}", self.result) };
        log.info(SOURCE, &format!("Current state: job state = '{state}'"));
    }

    /// Starts a background step. Any stop cancels the step, whatever its condition.
    fn start_in_background(&mut self, step: Step, mut execution: Execution) {
        const SOURCE: &str = "BackgroundStepCoordinator";
        let (shared, id) = (self.shared, step.reference.clone().unwrap_or_default());
        let log = &shared.job.host.log;
        log.info(SOURCE, &format!("Background step '{id}' queued (slot will be acquired asynchronously)."));
        self.background.push(thread::spawn(move || {
            let conclusion = execution.run(&step, SOURCE, &|| stop().is_some());
            shared.record(execution.complete(&step, conclusion));
            log.info(SOURCE, &format!("Background step '{id}' completed with result: {conclusion:?}"));
            conclusion
        }));
    }

    /// Waits for the background steps, and returns the worst of their results.
    fn wait_for_background(&mut self) -> Conclusion {
        let steps = std::mem::take(&mut self.background);
        let have_ended = || steps.iter().all(JoinHandle::is_finished);
        while !have_ended() && stop().is_none() {
            thread::sleep(CANCEL_CHECK);
        }
        pause(BACKGROUND_GRACE, &have_ended);
        let result = |step: JoinHandle<_>| step.is_finished().then(|| step.join().expect("a step does not panic"));
        steps.into_iter().map(|step| result(step).unwrap_or(Conclusion::Canceled)).fold(Conclusion::Succeeded, Ord::max)
    }

    fn status(&self) -> Conclusion {
        match stop() {
            Some(Stop::Shutdown) if !self.shared.cancelled_by_composite.load(SeqCst) => Conclusion::Failed,
            Some(_) => Conclusion::Canceled,
            None => self.result,
        }
    }
}

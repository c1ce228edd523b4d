//! Runs one step: a script, a job hook, or a local JavaScript or composite action.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::Value;

use super::commands::Line;
use super::context::Context;
use super::process::{self, Ending};
use super::steps::{Shared, Step};
use super::{stop, yaml};
use crate::http::client::{Cancel, NEVER};
use crate::http::{items, text};
use crate::standin::job::{Conclusion, Issue, StepResult};

const COMPOSITE: &str = "CompositeActionHandler";
const CANCELLED: &str = "The operation was canceled.";

#[derive(Clone)]
pub enum Work {
    Script(String),
    /// A job hook, with the path of its script.
    Hook(String),
    /// A local action, with its path in the workspace.
    Action(String),
    /// A local action's post step, with the action's path in the workspace.
    Post(String),
    WaitAll,
}

/// The state of one of the job's steps while it runs, including the steps of any composite actions within it.
pub struct Execution {
    shared: &'static Shared,
    /// The value of `GITHUB_ACTION`.
    action: Option<String>,
    /// The directories of the composite actions that are running, outermost first.
    action_paths: Vec<PathBuf>,
    /// Whether the latest step's result has been set explicitly. A plain success leaves the result unset, and the log
    /// then shows it as empty.
    result_is_set: bool,
    context: Context,
}

impl Execution {
    pub fn new(shared: &'static Shared, step: &Step, action: Option<String>) -> Self {
        let context = Context::new(shared.job, &step.id);
        Self { shared, action, action_paths: Vec::new(), result_is_set: false, context }
    }

    pub fn complete(self, step: &Step, conclusion: Conclusion) -> StepResult {
        self.context.complete(&step.name, conclusion)
    }

    fn is_embedded(&self) -> bool {
        !self.action_paths.is_empty()
    }

    fn write(&mut self, line: &str) {
        self.shared.page.lock().expect("no panic under the lock").write(&self.context.write(line));
    }

    fn add_issue(&mut self, issue: &Issue) {
        self.context.add_issue(issue, self.is_embedded());
        self.write(&issue.as_logged());
    }

    fn handle_output(&mut self, line: &str) {
        let meaning = self.shared.commands.lock().expect("no panic under the lock").process(line);
        match meaning {
            Line::Text => self.write(line),
            Line::Issue(issue) => self.add_issue(&issue),
            Line::Debug => {}
        }
    }

    /// Begins the step's log.
    fn begin(&mut self, title: &str) -> Result<(), String> {
        self.context.open_page().map_err(|exception| exception.message)?;
        self.write(&format!("##[group]Run {}", title.trim_start().lines().next().unwrap_or_default()));
        self.write("##[endgroup]");
        Ok(())
    }

    pub fn set_result(&mut self, conclusion: Conclusion) -> Conclusion {
        self.result_is_set = true;
        conclusion
    }

    pub fn result_line(&self, conclusion: Conclusion) -> String {
        if self.result_is_set { format!("Step result: {conclusion:?}") } else { "Step result: ".into() }
    }

    /// Runs the step. `source` is the source that the step's log entries name.
    pub fn run(&mut self, step: &Step, source: &str, cancelled: Cancel) -> Conclusion {
        self.run_within(step, source, cancelled, NEVER)
    }

    /// Runs a step that may be embedded in a composite action. When the step is cancelled, `outer_cancelled` is called
    /// afterwards, so that the enclosing step notices the cancellation second.
    fn run_within(&mut self, step: &Step, source: &str, cancelled: Cancel, outer_cancelled: Cancel) -> Conclusion {
        let log = &self.shared.job.host.log;
        let was_cancelled = Cell::new(false);
        let cancelled = || {
            if !was_cancelled.get() && cancelled() {
                was_cancelled.set(true);
                if !step.background {
                    log.info(source, "Cancel current running step.");
                }
                outer_cancelled();
            }
            was_cancelled.get()
        };
        let conclusion = self.perform(step, &cancelled).unwrap_or_else(|error| {
            log.error(source, &format!("Caught exception from step: System.Exception: {error}"));
            self.add_issue(&Issue::error(error));
            Conclusion::Failed
        });
        self.result_is_set = conclusion != Conclusion::Succeeded;
        match conclusion {
            Conclusion::Failed if step.continue_on_error => {
                log.info("ExecutionContext", "Updated step result (continue on error)");
                Conclusion::Succeeded
            }
            other => other,
        }
    }

    fn perform(&mut self, step: &Step, cancelled: Cancel) -> Result<Conclusion, String> {
        let workspace = &self.shared.workspace;
        let mut bash = workspace.command("bash");
        match &step.work {
            Work::Script(script) => {
                self.begin(script)?;
                let path = workspace.write_script(script).map_err(|error| error.to_string())?;
                Ok(self.spawn(bash.arg("-e").arg(path), step, cancelled))
            }
            Work::Hook(path) => {
                self.begin(path)?;
                Ok(self.spawn(bash.args(["-e", "-o", "pipefail", path]), step, cancelled))
            }
            Work::Action(path) => {
                let (dir, runs) = self.load(path)?;
                self.begin(path)?;
                // The actions that a composite action uses are loaded later, so the runner assumes that one of them has
                // a post step.
                let uses_actions = items(&runs["steps"]).iter().any(|step| step["uses"].is_string());
                if (runs["post"].is_string() || uses_actions) && !self.is_embedded() {
                    let post = Step::always(&format!("Post {}", step.name), Work::Post(path.clone()));
                    let mut post_steps = self.shared.post_steps.lock().expect("no panic under the lock");
                    post_steps.push(Step { reference: step.reference.clone(), ..post });
                }
                if runs["using"] == "composite" {
                    self.load(path)?;
                    return Ok(self.run_composite(dir, items(&runs["steps"]), cancelled));
                }
                Ok(self.spawn(workspace.command("node").arg(dir.join(text(&runs["main"]))), step, cancelled))
            }
            Work::Post(path) => {
                let (dir, runs) = self.load(path)?;
                self.begin(path)?;
                let Some(post) = runs["post"].as_str() else { return Ok(Conclusion::Succeeded) };
                Ok(self.spawn(workspace.command("node").arg(dir.join(post)), step, cancelled))
            }
            Work::WaitAll => unreachable!("the job waits by itself"),
        }
    }

    fn load(&self, path: &str) -> Result<(PathBuf, Value), String> {
        let dir = self.shared.workspace.dir.join(path);
        let line = format!("Load action that reference repository from '{}'", dir.display());
        self.shared.job.host.log.info("ActionManager", &line);
        let definition = fs::read_to_string(dir.join("action.yml")).map_err(|_| {
            format!("Can't find 'action.yml', 'action.yaml' or 'Dockerfile' under '{}'.", dir.display())
        })?;
        Ok((dir, yaml::runs(&definition).ok_or("The stand-in reads only `runs: {...}`, in flow style.")?))
    }

    /// Runs a composite action's steps. Each embedded step's own condition decides whether it is cancelled, whatever
    /// the outer step's condition is.
    fn run_composite(&mut self, dir: PathBuf, steps: &[Value], outer_cancelled: Cancel) -> Conclusion {
        let log = &self.shared.job.host.log;
        self.action_paths.push(dir);
        let mut result = Conclusion::Succeeded;
        for step in steps.iter().map(embedded_step) {
            log.info(COMPOSITE, &format!("Processing embedded step: DisplayName='{}'", step.name));
            let status = || if stop().is_some() { Conclusion::Canceled } else { result };
            self.shared.cancelled_by_composite.fetch_or(stop().is_some(), SeqCst);
            if !step.may_run(status()) {
                log.info(COMPOSITE, "Skipping step due to condition evaluation.");
                continue;
            }
            log.info(COMPOSITE, &format!("Starting: {}", step.name));
            let conclusion = self.run_within(&step, COMPOSITE, &|| !step.may_run(status()), outer_cancelled);
            log.info(COMPOSITE, &self.result_line(conclusion));
            if conclusion != Conclusion::Succeeded {
                log.info(COMPOSITE, &format!("Update job result with current composite step result '{conclusion:?}'."));
                result = result.max(conclusion);
            }
        }
        self.action_paths.pop();
        result
    }

    fn spawn(&mut self, command: &mut Command, step: &Step, cancelled: Cancel) -> Conclusion {
        let (host, summary) = (self.shared.job.host, self.shared.workspace.new_summary_file());
        command.env("GITHUB_STEP_SUMMARY", &summary);
        command.envs(self.action.iter().map(|action| ("GITHUB_ACTION", action)));
        command.envs(self.action_paths.last().map(|path| ("GITHUB_ACTION_PATH", path)));
        let ending = process::run(host, command, cancelled, |line| self.handle_output(line));
        let (conclusion, error) = match ending {
            Ending::Exited(0) => (Conclusion::Succeeded, None),
            Ending::Exited(_) if command.get_program() == "node" => (Conclusion::Failed, None),
            Ending::Exited(code) => (Conclusion::Failed, Some(format!("Process completed with exit code {code}."))),
            Ending::Cancelled => (Conclusion::Canceled, Some(CANCELLED.into())),
        };
        if conclusion == Conclusion::Canceled && !step.background {
            let source = if self.is_embedded() { COMPOSITE } else { "StepsRunner" };
            let line =
                format!("Caught cancellation exception from step: System.OperationCanceledException: {CANCELLED}");
            host.log.error(source, &line);
        }
        error.into_iter().for_each(|error| self.add_issue(&Issue::error(error)));
        self.context.summary += &fs::read_to_string(summary).unwrap_or_default();
        conclusion
    }
}

fn embedded_step(step: &Value) -> Step {
    let work =
        step["uses"].as_str().map_or_else(|| Work::Script(text(&step["run"]).into()), |path| Work::Action(path.into()));
    Step {
        condition: step["if"].as_str().unwrap_or("success()").into(),
        continue_on_error: step["continue-on-error"] == "true",
        ..Step::always("run", work)
    }
}

//! `Runner.Worker`: runs one job and reports it, whether or not its Listener still lives.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::commands::Commands;
use super::host::{Host, precise_timestamp};
use super::registration::Fields;
use super::session::call_run_service;
use super::{signals, step};
use crate::http::client::{CANCEL_CHECK, Cancel, NEVER, send};
use crate::http::{items, text};
use crate::{jwt, processes, setting};

/// Lines from the Listener, after the job message.
pub const CANCEL: &str = "CancelRequest";
pub const SHUT_DOWN: &str = "RunnerShutdown";

/// Until the runtime is up, signals have their default action.
pub const NEWBORN: Duration = Duration::from_millis(200);
/// The real one acts on the Listener's word 0.9 to 1.1 s after the Listener's signal.
const CHANNEL_LAG: Duration = Duration::from_secs(1);

/// In `RUNNER_TEMP`.
const FILE_COMMANDS: &str = "_runner_file_commands";

/// Set when the Worker has noticed.
static STOP: OnceLock<Stop> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    /// The server cancelled the job. Steps' conditions still count.
    Cancel,
    /// Every remaining step is skipped, and the job fails.
    Shutdown,
}

/// The values are the Worker's exit codes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion {
    Succeeded = 100,
    Failed = 102,
    Canceled = 103,
    Skipped = 104,
}

impl Conclusion {
    pub fn from_exit_code(code: Option<i32>) -> Option<Self> {
        let all = [Self::Succeeded, Self::Failed, Self::Canceled];
        all.into_iter().find(|result| Some(*result as i32) == code)
    }

    fn on_the_wire(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// An acquired job.
pub struct Assignment {
    pub host: &'static Host,
    pub message: Value,
}

impl Assignment {
    pub fn id(&self) -> &str {
        text(&self.message["jobId"])
    }

    pub fn name(&self) -> &str {
        text(&self.message["jobDisplayName"])
    }

    pub fn call(&self, action: &str, mut body: Value, cancelled: Cancel) -> Result<Value, String> {
        let url = format!("{}{action}", text(&self.endpoint()["url"]));
        body["jobId"] = self.id().into();
        let authorization = format!("Bearer {}", self.token());
        call_run_service(self.host, &url, &authorization, &body, cancelled)
    }

    fn endpoint(&self) -> &Value {
        &self.message["resources"]["endpoints"][0]
    }

    fn token(&self) -> &str {
        text(&self.endpoint()["authorization"]["parameters"]["AccessToken"])
    }

    fn variable(&self, name: &str) -> &str {
        text(&self.message["variables"][name]["value"])
    }

    /// `kind` is `Logs` or `Summary`.
    fn upload(&self, kind: &str, content: &str) -> io::Result<()> {
        let results = self.variable("system.github.results_endpoint");
        let url = format!("{results}twirp/results.services.receiver.Receiver/GetStep{kind}SignedBlobURL");
        let body = json!({"workflow_job_run_backend_id": self.id()}).to_string();
        let place = send("POST", &url, "none", &body, NEVER)?.json();
        send("PUT", text(&place[format!("{}_url", kind.to_lowercase())]), "none", content, NEVER).map(drop)
    }
}

pub fn error_annotations(messages: &[String]) -> Value {
    messages.iter().map(|message| json!({"level": "failure", "message": message})).collect()
}

struct PlannedStep {
    /// For `GITHUB_ACTION`.
    reference: String,
    name: String,
    condition: String,
    continue_on_error: bool,
    bash_arguments: Vec<String>,
}

/// Returns the exit code.
pub fn run() -> i32 {
    thread::sleep(NEWBORN);
    signals::while_working();
    let host = Host::open("Worker");
    let mut line = String::new();
    let _ = io::stdin().read_line(&mut line);
    let Ok(message) = serde_json::from_str(&line) else {
        return 1;
    };
    let job = Assignment { host, message };
    let masked =
        format!("{:#}", job.message).replace(job.token(), "***").replace(job.variable("system.github.token"), "***");
    host.perf("WorkerJobMessageReceived_0");
    host.trace("Worker", &format!("Job message:\n {masked}"));
    host.trace("Worker", "Listening for cancel message from the channel.");
    watch_for_stop(host);

    let (result, steps) = match run_job(&job) {
        Ok(done) => done,
        Err(error) => {
            host.trace("JobRunner", &format!("Job initialize failed. {error}"));
            (Conclusion::Failed, Vec::new())
        }
    };
    host.trace("JobRunner", &format!("Job result after all job steps finish: {result:?}"));
    let report = json!({"conclusion": result.on_the_wire(), "stepResults": steps});
    let _ = job.call("completejob", report, NEVER);
    host.trace("Worker", "Job completed.");
    result as i32
}

fn watch_for_stop(host: &'static Host) {
    // The stop is in force before the line says so: a step that ends after it is never green.
    let notice = move |stop| {
        if STOP.set(stop).is_ok() && stop == Stop::Shutdown {
            host.trace("HostContext", "Runner will be shutdown for UserCancelled");
        }
    };
    thread::spawn(move || {
        if let Some(Ok(line)) = io::stdin().lock().lines().next() {
            thread::sleep(CHANNEL_LAG);
            host.trace("Worker", "Cancellation/Shutdown message received.");
            notice(if line == SHUT_DOWN { Stop::Shutdown } else { Stop::Cancel });
        }
    });
    thread::spawn(move || {
        while !signals::shutting_down() {
            thread::sleep(CANCEL_CHECK);
        }
        notice(Stop::Shutdown);
    });
}

fn run_job(job: &Assignment) -> io::Result<(Conclusion, Vec<Value>)> {
    let host = job.host;
    let settings = Fields::settings(&host.root).ok_or(io::ErrorKind::NotFound)?;
    let work = host.root.join(settings.get("workFolder"));
    let (temp, workspace) = (work.join("_temp"), work.join("repo/repo"));
    empty(&temp);
    fs::create_dir_all(temp.join(FILE_COMMANDS))?;
    fs::create_dir_all(&workspace)?;
    let tracking_id = format!("github_{}", jwt::guid());
    let mut environment = github_variables(job);
    environment.extend(
        [
            ("CI", "true"),
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_JOB", job.variable("system.github.job")),
            ("GITHUB_WORKSPACE", &workspace.to_string_lossy()),
            ("RUNNER_NAME", &settings.get("agentName")),
            ("RUNNER_OS", "Linux"),
            ("RUNNER_TEMP", &temp.to_string_lossy()),
            ("RUNNER_TRACKING_ID", &tracking_id),
        ]
        .map(|(name, value)| (name.into(), value.into())),
    );

    let planned = plan(job, &temp)?;
    let (commands, result) = (Commands::default(), Conclusion::Succeeded);
    let mut progress = Progress { job, workspace, temp, environment, commands, result, steps: Vec::new() };
    if STOP.get().is_some() {
        progress.record("Set up job", Conclusion::Canceled, &[]);
        return Ok((Conclusion::Canceled, progress.steps));
    }
    progress.record("Set up job", Conclusion::Succeeded, &[]);
    for step in &planned {
        progress.take_step(step);
    }
    let mark = format!("RUNNER_TRACKING_ID={tracking_id}");
    for process in processes::all() {
        if process.environment().contains(&mark) {
            process.signal(Signal::SIGKILL);
        }
    }
    progress.record("Complete job", Conclusion::Succeeded, &[]);
    empty(&progress.temp);
    Ok((progress.result, progress.steps))
}

fn empty(dir: &Path) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
    }
}

fn github_variables(job: &Assignment) -> Vec<(String, String)> {
    let pairs = items(&job.message["contextData"]["github"]["d"]).iter();
    pairs
        .filter_map(|pair| {
            let name = format!("GITHUB_{}", text(&pair["k"]).to_uppercase());
            Some((name, pair["v"].as_str()?.into()))
        })
        .collect()
}

fn plan(job: &Assignment, temp: &Path) -> io::Result<Vec<PlannedStep>> {
    let hook = |variable, name: &str| {
        setting(variable).map(|path| PlannedStep {
            reference: String::new(),
            name: name.into(),
            condition: "always()".into(),
            continue_on_error: false,
            bash_arguments: ["-e", "-o", "pipefail", &path].map(String::from).into(),
        })
    };
    let mut steps = Vec::from_iter(hook("ACTIONS_RUNNER_HOOK_JOB_STARTED", "Set up runner"));
    for step in items(&job.message["steps"]) {
        let script = temp.join(format!("{}.sh", jwt::guid()));
        fs::write(&script, text(&step["inputs"]["map"][0]["Value"]))?;
        steps.push(PlannedStep {
            reference: text(&step["name"]).into(),
            name: text(&step["displayNameToken"]).into(),
            condition: text(&step["condition"]).into(),
            continue_on_error: step["continueOnError"] == true,
            bash_arguments: vec!["-e".into(), script.to_string_lossy().into()],
        });
    }
    steps.extend(hook("ACTIONS_RUNNER_HOOK_JOB_COMPLETED", "Complete runner"));
    Ok(steps)
}

struct Progress<'a> {
    job: &'a Assignment,
    workspace: PathBuf,
    temp: PathBuf,
    environment: Vec<(String, String)>,
    commands: Commands,
    result: Conclusion,
    steps: Vec<Value>,
}

impl Progress<'_> {
    fn take_step(&mut self, step: &PlannedStep) {
        let trace = |line: &str| self.job.host.trace("StepsRunner", line);
        trace(&format!("Processing step: DisplayName='{}'", step.name));
        self.result = self.status();
        if !self.allows(step) {
            trace("Skipping step due to condition evaluation.");
            return self.record(&step.name, Conclusion::Skipped, &[]);
        }
        trace("Starting the step.");
        let summary = self.temp.join(FILE_COMMANDS).join(format!("step_summary_{}", jwt::guid()));
        let _ = fs::write(&summary, "");
        let own = [("GITHUB_ACTION", step.reference.as_str()), ("GITHUB_STEP_SUMMARY", &summary.to_string_lossy())]
            .map(|(name, value)| (name.into(), value.into()));
        let environment = [&self.environment[..], &own].concat();
        let (ending, output) =
            step::run(self.job.host, &step.bash_arguments, &self.workspace, &environment, &|| !self.allows(step));
        let (mut conclusion, error) = match ending {
            step::Ending::Exited(0) => (Conclusion::Succeeded, None),
            step::Ending::Exited(code) => {
                let error = format!("Process completed with exit code {code}.");
                (Conclusion::Failed, Some(error))
            }
            step::Ending::Cancelled => (Conclusion::Canceled, Some("The operation was canceled.".into())),
        };
        if conclusion == Conclusion::Failed && step.continue_on_error {
            conclusion = Conclusion::Succeeded;
            self.job.host.trace("ExecutionContext", "Updated step result (continue on error)");
        }
        trace(&format!("Step result: {conclusion:?}"));
        if conclusion == Conclusion::Failed {
            self.result = Conclusion::Failed;
        }
        self.result = self.status();
        let state = if self.result == Conclusion::Succeeded { String::new() } else { format!("{:?}", self.result) };
        trace(&format!("Current state: job state = '{state}'"));
        let stamped = |line| format!("{} {line}\n", precise_timestamp());
        let _ = self.job.upload("Logs", &output.lines().map(stamped).collect::<String>());
        if let Some(summary) = fs::read_to_string(summary).ok().filter(|summary| !summary.is_empty()) {
            let _ = self.job.upload("Summary", &summary);
        }
        let errors = self.commands.errors(&output, error);
        self.record(&step.name, conclusion, &errors);
    }

    fn status(&self) -> Conclusion {
        match STOP.get() {
            Some(Stop::Shutdown) => Conclusion::Failed,
            Some(Stop::Cancel) => Conclusion::Canceled,
            None => self.result,
        }
    }

    /// Asked again while the step runs.
    fn allows(&self, step: &PlannedStep) -> bool {
        STOP.get() != Some(&Stop::Shutdown)
            && match step.condition.as_str() {
                "always()" => true,
                "success()" => self.status() == Conclusion::Succeeded,
                "failure()" => self.status() == Conclusion::Failed,
                "cancelled()" => self.status() == Conclusion::Canceled,
                other => panic!("the stand-in cannot evaluate {other}"),
            }
    }

    fn record(&mut self, name: &str, conclusion: Conclusion, errors: &[String]) {
        let annotations = error_annotations(errors);
        let conclusion = conclusion.on_the_wire();
        self.steps.push(json!({"name": name, "conclusion": conclusion, "annotations": annotations}));
    }
}

//! Trims a runner's output and logs to the lines that are worth recording.

const PERF_COUNTERS: [&str; 4] = ["RunnerProcessStarted", "SessionCreated", "MessageReceived_", "SentJobToWorker_"];

const STATUS_LINES: [&str; 4] =
    ["Listening for Jobs", "Running job: ", " completed with result: ", "Runner reconnected."];

/// For each source of log entries, the substrings that mark an entry to keep. `ERR` and `WARN` entries are kept too.
type Entries = [(&'static str, &'static [&'static str])];

const POLLING: &[&str] = &[
    "Session created.",
    "Received job status event.",
    "Acknowledging runner request",
    "Get messages has been cancelled",
    "Sleeping for ",
];

const LISTENER_ENTRIES: &Entries = &[
    ("Listener", &["Version: ", "Runner execution has finished with return code"]),
    ("BrokerMessageListener", POLLING),
    ("MessageListener", POLLING),
    ("HostContext", &[SHUTDOWN]),
    ("Terminal", &STATUS_LINES),
    ("Runner", &["Received job message of length", "Skipping message Job.", "Skip message deletion for job request"]),
    (
        "JobDispatcher",
        &[
            " for plan ",
            "Unable to renew job request",
            "Send job request message to worker",
            "job is no longer valid",
            "Send job cancellation message",
            "Worker finished for job",
            "Return code ",
            "Mark the job as failed",
            "Finish job with result",
            "finish job request for job",
            DISPATCHER_SHUTS_DOWN,
        ],
    ),
    ("ProcessInvokerWrapper", &["Finished process "]),
];

const WORKER_ENTRIES: &Entries = &[
    ("Worker", &["Version: ", JOB_MESSAGE, "Job completed.", "Cancellation/Shutdown message received."]),
    ("HostContext", &[SHUTDOWN]),
    ("JobRunner", &["Job result after all job steps finish:", "Raising job completed"]),
    (
        "StepsRunner",
        &[
            "Processing step:",
            "Skipping step due to",
            "Starting the step.",
            "Step result:",
            "Current state: job state",
            "Cancel current running step",
        ],
    ),
    (
        "CompositeActionHandler",
        &[
            "Processing embedded step",
            "Skipping step due to",
            "Step result:",
            "Update job result with current composite step result",
            "Cancel current running step",
        ],
    ),
    ("ActionManager", &["Load action that reference repository from"]),
    ("ExecutionContext", &["Updated step result (continue on error)"]),
];

pub(super) const SHUTDOWN: &str = "Runner will be shutdown for";
pub(super) const DISPATCHER_SHUTS_DOWN: &str = "Shutting down JobDispatcher.";
const JOB_MESSAGE: &str = "Job message:";
const STEP_FIELDS: [&str; 8] =
    ["type", "name", "contextName", "displayNameToken", "condition", "continueOnError", "background", "controlType"];
const GITHUB_CONTEXT: [&str; 4] = ["repository", "workflow", "run_id", "run_attempt"];

/// The first line of a log's entry: `[2026-01-31 23:59:59Z INFO Source] text`.
pub(super) struct Entry<'a> {
    pub level: &'a str,
    pub source: &'a str,
    pub text: &'a str,
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (header, text) = line.strip_prefix('[')?.split_once("] ")?;
        let [_, _, level, source] = header.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
        Some(Self { level, source, text })
    }

    fn is_among(&self, entries: &Entries) -> bool {
        let is_listed = |(source, parts): &(&str, &[&str])| {
            *source == self.source && parts.iter().any(|part| self.text.contains(part))
        };
        // The errors of `JobServerQueue`, the thread that uploads logs, are dropped because their timing varies.
        (matches!(self.level, "ERR" | "WARN") && self.source != "JobServerQueue") || entries.iter().any(is_listed)
    }
}

pub fn perf(text: &str) -> Vec<&str> {
    text.lines().filter(|line| PERF_COUNTERS.iter().any(|counter| line.starts_with(counter))).collect()
}

/// The status lines in the stdout of `Runner.Listener run`.
pub fn status_lines(text: &str) -> Vec<&str> {
    text.lines().filter(|line| STATUS_LINES.iter().any(|part| line.contains(part))).collect()
}

pub fn listener_log(text: &str) -> Vec<&str> {
    text.lines().filter(|line| Entry::parse(line).is_some_and(|entry| entry.is_among(LISTENER_ENTRIES))).collect()
}

pub fn worker_log(text: &str) -> Vec<&str> {
    let lines: Vec<_> = text.lines().collect();
    let mut kept = Vec::new();
    for lines in lines.chunk_by(|_, next| Entry::parse(next).is_none()) {
        let Some(entry) = Entry::parse(lines[0]).filter(|entry| entry.is_among(WORKER_ENTRIES)) else { continue };
        kept.push(lines[0]);
        if entry.text == JOB_MESSAGE {
            keep_json(&lines[1..], &[], &mut kept);
        }
    }
    kept
}

/// Appends to `kept` the lines of one JSON value, less the members that [`matters`] rejects. The value is split by
/// indentation, since secret masking may have replaced its brackets. `path` is the value's position in the job message,
/// with `-` for an element of an array.
fn keep_json<'a>(value: &[&'a str], path: &[&'a str], kept: &mut Vec<&'a str>) {
    let [opening, inner @ .., closing] = value else { return kept.extend(value) };
    kept.push(opening);
    let mut rest = inner;
    while let [first, later @ ..] = rest {
        let deeper = later.iter().take_while(|line| indentation(line) > indentation(first)).count();
        let member;
        (member, rest) = rest.split_at(if deeper == 0 { 1 } else { deeper + 2 });
        let key = first.trim_start().strip_prefix('"').and_then(|text| text.split_once("\": "));
        let path = [path, &[key.map_or("-", |(key, _)| key)]].concat();
        if matters(&path, member) {
            keep_json(member, &path, kept);
        }
    }
    kept.push(closing);
}

fn matters(path: &[&str], member: &[&str]) -> bool {
    match path {
        ["jobDisplayName" | "steps" | "variables" | "contextData"] | ["steps", "-"] => true,
        ["steps", "-", field, ..] => STEP_FIELDS.contains(field),
        ["variables", name, ..] => *name == "system.github.job",
        ["contextData", "github", "d", "-"] => {
            GITHUB_CONTEXT.iter().any(|key| member.get(1).is_some_and(|line| line.contains(&format!("\"{key}\""))))
        }
        ["contextData", context, ..] => *context == "github",
        _ => false,
    }
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

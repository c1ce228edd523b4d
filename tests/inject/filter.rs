//! Helpers that run `inject`, and the manifests that the tests begin with.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;

pub use serde_json::{Value, json};

pub const IMAGE: &str = "registry.example.com/runner-supervisor:1";
pub const BINARY: &str = "/opt/runner-supervisor/runner-supervisor";
pub const COPY: &str = "RUNNER_TERMINATION_GRACE_PERIOD";

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn file_with(input: impl AsRef<[u8]>) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).unwrap();
    file.rewind().unwrap();
    file
}

pub fn command(options: &[&str], input: impl AsRef<[u8]>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_runner-supervisor"));
    command.arg("inject").args(options).env_clear().stdin(file_with(input));
    command
}

pub fn run(options: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    outcome_of(&mut command(options, input))
}

pub fn outcome_of(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Runs `inject` on the input, and asserts that a second pass changes nothing.
#[track_caller]
pub fn inject_text(options: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    let options = [&["--image", IMAGE], options].concat();
    let first = run(&options, input);
    assert_eq!(first.code, 0, "{first:?}");
    assert_eq!(run(&options, &first.stdout).stdout, first.stdout, "the second pass");
    first
}

/// Returns the manifest as `inject` changes it, and asserts that `--check` finds nothing wrong with the result.
#[track_caller]
pub fn inject_with(options: &[&str], manifest: &Value) -> Value {
    let result = serde_json::from_str(&inject_text(options, manifest.to_string()).stdout).unwrap();
    assert_eq!(faults(&result), [""; 0]);
    result
}

#[track_caller]
pub fn inject(manifest: &Value) -> Value {
    inject_with(&[], manifest)
}

/// Returns the lines that `--check` prints, without its summary. There are none if it exits 0.
#[track_caller]
pub fn faults(manifest: &Value) -> Vec<String> {
    let outcome = run(&["--check"], manifest.to_string());
    let mut lines: Vec<_> = outcome.stdout.lines().map(str::to_owned).collect();
    lines.pop();
    assert!(outcome.code == 0 || outcome.code == 1 && !lines.is_empty(), "{outcome:?}");
    if outcome.code == 0 { Vec::new() } else { lines }
}

/// Returns the counts in the last line that `--check` prints.
pub fn summary(manifest: impl ToString) -> String {
    let report = run(&["--check"], manifest.to_string()).stdout;
    report.lines().last().unwrap().trim_start_matches("runners: ").to_owned()
}

#[track_caller]
pub fn assert_one_fault(manifest: &Value, parts: &[&str]) {
    let faults = faults(manifest);
    assert_eq!(faults.len(), 1, "{faults:#?}");
    assert_says(&faults[0], parts);
}

#[track_caller]
pub fn assert_refused(input: impl AsRef<[u8]>, parts: &[&str]) {
    let outcome = run(&["--image", IMAGE], input);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""), "{outcome:?}");
    assert_says(&outcome.stderr, parts);
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}

/// A runner's container on the stock command, with these fields added or replaced.
pub fn runner(fields: Value) -> Value {
    with(json!({"name": "runner", "image": "team/ci:7", "command": ["/home/runner/run.sh"]}), fields)
}

pub fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

pub fn workload(kind: &str, spec: Value) -> Value {
    let group = match kind {
        "AutoscalingRunnerSet" => "actions.github.com/v1alpha1",
        "RunnerDeployment" | "RunnerSet" => "actions.summerwind.dev/v1alpha1",
        "Job" => "batch/v1",
        _ => "apps/v1",
    };
    json!({"apiVersion": group, "kind": kind, "metadata": {"name": "ci"}, "spec": {"template": {"spec": spec}}})
}

pub fn scale_set(runner_fields: Value) -> Value {
    workload("AutoscalingRunnerSet", json!({"containers": [runner(runner_fields)]}))
}

pub fn spec(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

pub fn spec_mut(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]
}

pub fn container(workload: &Value, index: usize) -> &Value {
    &spec(workload)["containers"][index]
}

pub fn hook(container: &Value) -> &Value {
    &container["lifecycle"]["preStop"]["exec"]["command"]
}

pub fn pre_stop(handler: Value) -> Value {
    json!({"lifecycle": {"preStop": handler}})
}

pub fn env(pairs: &[(&str, &str)]) -> Value {
    pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

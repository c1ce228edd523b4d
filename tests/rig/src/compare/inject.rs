//! Measures the time and memory that `inject` needs for a large input of each shape, and those of yq for the same edit.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;

use super::{judge_targets, median};
use crate::binaries;

const MANIFEST: &str = include_str!("scale_set.yaml");
const SMALL: usize = 3 << 20;
const LARGE: usize = 60 << 20;
const MOST_MEBIBYTES: f64 = 200.0;
const ADD: [&str; 3] = ["inject", "--image", "registry.example.com/runner-supervisor:0.1.0"];

/// An input: `first`, as many copies of `item` as fit, and `last`.
struct Shape {
    name: &'static str,
    first: String,
    item: String,
    last: &'static str,
    /// What yq needs to make the edit in each copy.
    yq_arguments: [String; 3],
}

pub fn measure(runs: usize, yq: &Path) -> io::Result<()> {
    let command = |program: &Path, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments);
        command
    };
    let inject = || command(&binaries::supervisor(), &ADD);
    let json = output(command(yq, &["eval", "--output-format=json"]), MANIFEST)
        .map_err(|error| io::Error::other(format!("{error}; name mikefarah's yq, of version 4, with --yq")))?;
    let injected: Value = serde_json::from_str(&output(inject(), &json)?)?;
    let edit = edit(&serde_json::from_str(&json)?, &injected);
    let by_yq: Value = serde_json::from_str(&output(command(yq, &["--output-format=json", &edit]), MANIFEST)?)?;
    judge_targets(&[(by_yq != injected, "yq's edit gives another manifest than inject's")])?;

    println!("\n`inject`, and yq making the same edit, median of {runs}\n");
    println!("| Input | Time | CPU time | Peak memory | yq's time | CPU time | Peak memory | Ratio of CPU times |");
    println!("|---|---|---|---|---|---|---|---|");
    let (mut is_slow, mut is_large) = (false, false);
    for (shape, size) in shapes(&json, &edit).iter().flat_map(|shape| [(shape, SMALL), (shape, LARGE)]) {
        let copies = size / shape.item.len();
        let mut input = BufWriter::new(tempfile::tempfile()?);
        let pieces = [&*shape.first].into_iter().chain(vec![&*shape.item; copies - 1]).chain([shape.last]);
        pieces.into_iter().try_for_each(|piece| input.write_all(piece.as_bytes()))?;
        let input = input.into_inner()?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            ours.push(run(inject(), &input)?);
            // yq holds a List as one tree, of several hundred times its size, so a large one would fill the machine.
            if size == SMALL || shape.last.is_empty() {
                theirs.push(run(command(yq, &shape.yq_arguments.each_ref().map(String::as_str)), &input)?);
            }
        }
        let medians = |all: &[[f64; 3]]| [0, 1, 2].map(|at| median(all.iter().map(|one| one[at]).collect()));
        let cells = |[time, cpu, memory]: [f64; 3]| format!("{time:.2} s | {cpu:.2} s | {memory:.0} MiB");
        let (ours, theirs) = (medians(&ours), (!theirs.is_empty()).then(|| medians(&theirs)));
        let peer = theirs.map_or("| | |".into(), |theirs| format!("{} | {:.2}", cells(theirs), ours[1] / theirs[1]));
        println!("| {} MiB: {copies} scale sets {} | {} | {peer} |", size >> 20, shape.name, cells(ours));
        is_slow |= theirs.is_some_and(|theirs| 2.0 * ours[0] > theirs[0] || 2.0 * ours[1] > theirs[1]);
        is_large |= ours[2] >= MOST_MEBIBYTES;
    }
    judge_targets(&[(is_slow, "inject is not twice as fast as yq"), (is_large, "inject needs 200 MiB or more")])
}

fn shapes(json: &str, edit: &str) -> [Shape; 3] {
    let arguments = |format, edit| [format!("--input-format={format}"), format!("--output-format={format}"), edit];
    let documents = Shape {
        name: "as YAML documents",
        first: MANIFEST.into(),
        item: MANIFEST.into(),
        last: "",
        yq_arguments: arguments("yaml", edit.into()),
    };
    let item = format!("- {}\n", MANIFEST.trim_start_matches("---").trim().replace('\n', "\n  "));
    let in_each_item = format!(".items[] |= ({edit})");
    let yaml_list = Shape {
        name: "in a YAML List",
        first: format!("apiVersion: v1\nitems:\n{item}"),
        item,
        last: "kind: List\n",
        yq_arguments: arguments("yaml", in_each_item.clone()),
    };
    let json_list = Shape {
        name: "in a JSON List",
        first: format!("{{\"apiVersion\": \"v1\", \"items\": [\n{}", json.trim()),
        item: format!(",\n{}", json.trim()),
        last: "\n], \"kind\": \"List\"}\n",
        yq_arguments: arguments("json", in_each_item),
    };
    [documents, yaml_list, json_list]
}

/// Returns a yq expression that turns `old` into `new`. It is given the paths and the values, and looks nothing up.
fn edit(old: &Value, new: &Value) -> String {
    let members: Vec<(Value, _, _)> = match (old, new) {
        (Value::Object(_), Value::Object(new)) => {
            new.iter().map(|(key, new)| (key.as_str().into(), &old[key], new)).collect()
        }
        (Value::Array(_), Value::Array(new)) => {
            new.iter().enumerate().map(|(at, new)| (at.into(), &old[at], new)).collect()
        }
        _ => Vec::new(),
    };
    let steps = members.iter().filter(|(_, old, new)| old != new).map(|(key, old, new)| match edit(old, new) {
        inner if inner.is_empty() => format!(".[{key}] = {new}"),
        inner => format!("with(.[{key}]; {inner})"),
    });
    Vec::from_iter(steps).join(" | ")
}

fn output(mut command: Command, input: &str) -> io::Result<String> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input.as_bytes())?;
    file.rewind()?;
    let output = command.stdin(file).output()?;
    match output.status.success() {
        true => String::from_utf8(output.stdout).map_err(io::Error::other),
        false => Err(io::Error::other(format!("{command:?} ended with {}", output.status))),
    }
}

/// Runs the command once, and returns its time and its CPU time in seconds, and the peak of resident memory in MiB.
fn run(mut command: Command, mut input: &File) -> io::Result<[f64; 3]> {
    input.rewind()?;
    command.stdin(input.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
    let (start, mut status) = (Instant::now(), 0);
    let pid = command.spawn()?.id().cast_signed();
    // SAFETY: `rusage` is plain numbers, and the kernel writes only it and `status`.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        nix::errno::Errno::result(libc::wait4(pid, &raw mut status, 0, &raw mut usage))?;
        usage
    };
    if status != 0 {
        return Err(io::Error::other(format!("{:?} did not exit 0: wait status {status}", command.get_program())));
    }
    let cpu = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    Ok([start.elapsed().as_secs_f64(), cpu[0] + cpu[1], usage.ru_maxrss as f64 / 1024.0])
}

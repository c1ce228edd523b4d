//! The two promises: what was written against the first release, commit 2c06168, keeps working, and what it stored
//! opens whole.
//!
//! Each test notes what the binary does, one fact to a line. `tests/first-release` has what the same tests noted of
//! that commit's binary, with `RIG_SUPERVISOR` naming it and `RECORD_FIRST_RELEASE=1`. Facts may only be added to.

mod commands;
mod endings;
mod handshake;
mod saved_registration;
mod variables;
mod views;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::scene::*;

/// The JSON fields whose values come from a fixed list.
const NAMED: [&str; 8] = ["version", "phase", "stop_reason", "event", "reason", "result", "registration", "level"];

#[derive(Default)]
struct Facts(BTreeSet<String>);

impl Facts {
    fn note(&mut self, fact: impl AsRef<str>) {
        self.0.insert(Vec::from_iter(fact.as_ref().split_whitespace()).join(" "));
    }

    /// Each field's name and type. A null may give way to a value, so of that only the name counts.
    fn note_json(&mut self, path: &str, json: &Value) {
        for (name, value) in json.as_object().unwrap_or_else(|| panic!("{path} is {json}")) {
            let path = format!("{path}.{name}");
            self.note(&path);
            match value {
                Value::Null => {}
                _ if NAMED.contains(&name.as_str()) => self.note(format!("{path} = {value}")),
                Value::Object(_) => self.note_json(&path, value),
                Value::String(text) if is_time(text) => self.note(format!("{path} is a time")),
                Value::String(_) => self.note(format!("{path} is a string")),
                Value::Number(_) => self.note(format!("{path} is a number")),
                Value::Bool(_) => self.note(format!("{path} is a flag")),
                Value::Array(_) => self.note(format!("{path} is a list")),
            }
        }
    }

    #[track_caller]
    fn include_those_of(self, name: &str) {
        let recorded = fixture(name, || {
            let follows_from =
                |fact, other: &String| other.strip_prefix(fact).is_some_and(|rest| rest.starts_with([' ', '.']));
            let needed = self.0.iter().filter(|&fact| !self.0.iter().any(|other| follows_from(fact, other)));
            needed.map(|fact| format!("{fact}\n")).collect()
        });
        assert_ne!(recorded, "");
        let lost = Vec::from_iter(recorded.lines().filter(|&fact| !self.0.contains(fact)));
        let new = Vec::from_iter(self.0.iter().filter(|&fact| !recorded.lines().any(|old| old == fact)));
        assert!(lost.is_empty(), "no longer true, of {name}: {lost:#?}\nnew since then: {new:#?}");
    }
}

fn is_time(text: &str) -> bool {
    humantime::parse_rfc3339(text).is_ok()
}

fn recording() -> bool {
    std::env::var_os("RECORD_FIRST_RELEASE").is_some()
}

fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/first-release").join(name)
}

/// A file of the first release's. `record` is called only while they are being made.
#[track_caller]
fn fixture(name: &str, record: impl FnOnce() -> String) -> String {
    let path = fixture_path(name);
    if recording() {
        assert!(std::env::var_os("RIG_SUPERVISOR").is_some(), "RIG_SUPERVISOR must name the first release's binary");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, record()).unwrap();
    }
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The exit code and stdout of a container.
fn outcome(scene: &Scene, spec: rig::Spec) -> (i32, String) {
    let container = scene.pod.start(spec);
    (container.wait().code, String::from_utf8(container.stdout()).unwrap())
}

/// The supervisor with these arguments, in a container beside the runner's.
fn client(scene: &Scene, arguments: &str) -> rig::Spec {
    scene.container("client", [SUPERVISOR].into_iter().chain(arguments.split_whitespace()))
}

fn json_lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
}

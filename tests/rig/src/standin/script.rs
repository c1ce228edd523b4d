//! A test's instructions to the stand-in, kept in a file in the home. They shorten or add pauses, and cause failures that the
//! real runner has only by accident.

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::host::{append_to, write_line};

const SCRIPT_FILE: &str = "standin-script.json";
const LAUNCH_FILE: &str = "standin-launches";

/// What one launch of `Runner.Listener run` does.
#[derive(Clone, Debug)]
pub enum Launch {
    Normal,
    /// Exits before it opens a session.
    Exit(i32),
    /// Dies of the signal before it opens a session.
    Die(Signal),
    /// Takes a job message, writes its line in the perf file, and then hangs. Only SIGKILL ends the process, or SIGTERM
    /// in the way that it ends a real hung Listener.
    FreezeAfterJobMessage,
}

/// A kind of pause that a test can shorten.
#[derive(Clone, Copy, Debug)]
pub enum Before {
    Retry,
    Renewal,
}

pub struct Script(Value);

impl Script {
    pub fn load(root: &Path) -> Self {
        let bytes = fs::read(root.join(SCRIPT_FILE)).unwrap_or_default();
        Self(serde_json::from_slice(&bytes).unwrap_or(json!({})))
    }

    pub fn save(&self, root: &Path) {
        fs::write(root.join(SCRIPT_FILE), self.0.to_string()).expect("the home is writable");
    }

    pub fn hurry(&mut self, pause: Before) {
        self.0["hurry"][format!("{pause:?}")] = true.into();
    }

    pub fn is_hurried(&self, pause: Before) -> bool {
        self.0["hurry"][format!("{pause:?}")] == true
    }

    pub fn start_slowly(&mut self) {
        self.0["slow_start"] = true.into();
    }

    pub fn starts_slowly(&self) -> bool {
        self.0["slow_start"] == true
    }

    pub fn set_launch(&mut self, nth: Option<usize>, launch: &Launch) {
        let key = nth.map_or("*".into(), |nth| nth.to_string());
        self.0["launches"][key] = match launch {
            Launch::Normal => json!(["normal"]),
            Launch::Exit(code) => json!(["exit", code]),
            Launch::Die(signal) => json!(["die", signal.as_str()]),
            Launch::FreezeAfterJobMessage => json!(["freeze"]),
        };
    }

    /// Counts this launch of the Listener, and returns what the launch is to do.
    pub fn begin_launch(&self, root: &Path) -> Launch {
        if let Ok(file) = append_to(&root.join(LAUNCH_FILE)) {
            write_line(file, &std::process::id().to_string());
        }
        self.launch(launches(root)).unwrap_or(Launch::Normal)
    }

    fn launch(&self, nth: usize) -> Option<Launch> {
        let launches = &self.0["launches"];
        let entry = launches.get(nth.to_string()).or(launches.get("*"))?;
        match entry[0].as_str()? {
            "exit" => Some(Launch::Exit(entry[1].as_i64()? as i32)),
            "die" => Some(Launch::Die(entry[1].as_str()?.parse().ok()?)),
            "freeze" => Some(Launch::FreezeAfterJobMessage),
            _ => None,
        }
    }
}

pub fn launches(root: &Path) -> usize {
    fs::read_to_string(root.join(LAUNCH_FILE)).map_or(0, |text| text.lines().count())
}

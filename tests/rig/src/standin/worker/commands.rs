//! Recognises the workflow commands in a step's output that affect the step's log and annotations.

use crate::standin::job::{Issue, Level};

const KNOWN: [&str; 4] = ["error", "warning", "debug", "stop-commands"];

/// What a line of a step's output is.
pub enum Line {
    Text,
    Issue(Issue),
    Debug,
}

/// The state of command processing, which lasts for one job.
#[derive(Default)]
pub struct Commands {
    /// The line that turns commands on again, while `::stop-commands::` has turned them off.
    resume_line: Option<String>,
}

impl Commands {
    pub fn process(&mut self, line: &str) -> Line {
        let command = parse(line).filter(|_| self.resume_line.is_none());
        self.resume_line.take_if(|resume_line| resume_line == line.trim_start());
        match command {
            None => Line::Text,
            Some(("stop-commands", token)) => {
                self.resume_line = Some(format!("::{token}::"));
                Line::Text
            }
            Some(("debug", _)) => Line::Debug,
            Some((name, data)) => Line::Issue(Issue {
                level: if name == "error" { Level::Error } else { Level::Warning },
                message: data.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%"),
            }),
        }
    }
}

/// The name and the data of the command in a line. `::name::` must begin the line. `##[name]` may stand anywhere, and
/// the text before it is dropped.
fn parse(line: &str) -> Option<(&str, &str)> {
    let new = line.trim_start().strip_prefix("::").and_then(|rest| rest.split_once("::"));
    let old = line.split_once("##[").and_then(|(_, rest)| rest.split_once(']'));
    let mut commands = new.into_iter().chain(old).filter_map(|(head, data)| Some((head.split(' ').next()?, data)));
    commands.find(|(name, _)| KNOWN.contains(name))
}

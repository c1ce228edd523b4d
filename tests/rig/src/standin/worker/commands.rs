//! Processes the workflow commands in a step's output that affect the step's log and annotations.

/// The most errors that the runner keeps for one step.
const MOST_ERRORS: usize = 10;
const KNOWN: [&str; 4] = ["error", "warning", "debug", "stop-commands"];

/// The state of command processing, which lasts for one job.
#[derive(Default)]
pub struct Commands {
    /// The line that turns commands on again, while `::stop-commands::` has turned them off.
    resume_line: Option<String>,
}

impl Commands {
    /// Returns the step's log and its errors: the messages of its `::error` lines, followed by `own_error`, the
    /// runner's own error for the step.
    pub fn process(&mut self, output: &str, own_error: Option<String>) -> (String, Vec<String>) {
        let (mut log, mut errors) = (String::new(), Vec::new());
        for line in output.lines() {
            let command = parse(line).filter(|_| self.resume_line.is_none());
            self.resume_line.take_if(|resume_line| resume_line == line.trim_start());
            match command {
                None => log += &format!("{line}\n"),
                Some(("stop-commands", token)) => {
                    self.resume_line = Some(format!("::{token}::"));
                    log += &format!("{line}\n");
                }
                Some(("debug", _)) => {}
                Some((level, message)) => {
                    errors.extend((level == "error").then(|| message.to_owned()));
                    log += &format!("##[{level}]{message}\n");
                }
            }
        }
        (log, errors.into_iter().chain(own_error).take(MOST_ERRORS).collect())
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

//! The workflow commands in a step's output that bear on its log and its annotations.

/// The runner drops any further errors of a step.
const MOST_ERRORS: usize = 10;
const KNOWN: [&str; 4] = ["error", "warning", "debug", "stop-commands"];

/// Lasts for one job.
#[derive(Default)]
pub struct Commands {
    /// Set by `::stop-commands::`.
    resume_line: Option<String>,
}

impl Commands {
    /// Returns the step's log, and the messages of its `::error` lines followed by the runner's own for the step.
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

/// The name and the data. `::name::` must begin the line. `##[name]` may stand anywhere, and what precedes it is lost.
fn parse(line: &str) -> Option<(&str, &str)> {
    let new = line.trim_start().strip_prefix("::").and_then(|rest| rest.split_once("::"));
    let old = line.split_once("##[").and_then(|(_, rest)| rest.split_once(']'));
    let mut commands = new.into_iter().chain(old).filter_map(|(head, data)| Some((head.split(' ').next()?, data)));
    commands.find(|(name, _)| KNOWN.contains(name))
}

//! The workflow commands in a step's output that bear on annotations.

/// The runner drops any further errors of a step.
const MOST_ERRORS: usize = 10;

/// Lasts for one job.
#[derive(Default)]
pub struct Commands {
    /// Set by `::stop-commands::`.
    resume_line: Option<String>,
}

impl Commands {
    /// The messages of the step's `::error` lines, and then the runner's own for the step.
    pub fn errors(&mut self, output: &str, own: Option<String>) -> Vec<String> {
        let mut errors = Vec::new();
        for line in output.lines().map(str::trim_start) {
            if self.resume_line.is_some() {
                self.resume_line.take_if(|resume_line| resume_line == line);
            } else if let Some((command, data)) = line.strip_prefix("::").and_then(|rest| rest.split_once("::")) {
                match command.split(' ').next() {
                    Some("error") => errors.push(data.to_owned()),
                    Some("stop-commands") => self.resume_line = Some(format!("::{data}::")),
                    _ => {}
                }
            }
        }
        errors.into_iter().chain(own).take(MOST_ERRORS).collect()
    }
}

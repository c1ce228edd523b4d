//! Reduces a recording to the lines that any two recordings of the same situation must have in common.

use super::recording::Section;
use super::trim::{DISPATCHER_SHUTS_DOWN, Entry, SHUTDOWN};
use super::{Recording, Version};

/// The recordings of older versions lack the entries about the Listener's own shutdown.
const SHUTDOWN_RECORDED_SINCE: Version = Version([2, 336, 0]);

impl Recording {
    /// The lines by which recordings are compared. They leave out the version, the banner of `configure`, and whatever
    /// differs between two runs of the same runner.
    pub fn essentials(&self, version: Version) -> Vec<String> {
        let has = |text| self.sections.iter().flat_map(|section| &section.lines).any(|line| line.contains(text));
        // After SIGTERM a Worker exits with 143 or with its job's result, depending on which of two threads is first.
        let worker_has = |text| {
            self.sections
                .iter()
                .any(|section| section.name == "worker" && section.lines.iter().any(|line| line.contains(text)))
        };
        let exit_is_by_chance = worker_has(SHUTDOWN) && !has("Cancellation/Shutdown message received.");
        let follows_exit = |line: &&str| line.contains("Finished process") || line.contains("completed with result");
        // A composite action and the job each log a cancellation, but the action's step may end before either does.
        let is_racing = |line: &&str| has("CompositeActionHandler") && line.contains("Cancel current running step");
        let is_unrecorded = |line: &str| {
            version < SHUTDOWN_RECORDED_SINCE && (line.contains(SHUTDOWN) || line.contains(DISPATCHER_SHUTS_DOWN))
        };
        let mut essentials = Vec::new();
        for Section { name, lines } in &self.sections {
            let lines: Vec<_> = lines
                .iter()
                .map(String::as_str)
                .take_while(|line| !(exit_is_by_chance && follows_exit(line)))
                .filter(|line| !is_racing(line))
                .collect();
            let kept = match name.as_str() {
                "stdout" => lines.into_iter().filter(|line| !is_decoration(line)).collect(),
                "listener" => without_races(&lines).into_iter().filter(|line| !is_unrecorded(line)).collect(),
                _ => lines,
            };
            essentials.push(format!("== {name}"));
            // Only a Worker's stderr has the prefix "Unhandled exception.", and its stdout and stderr reach the
            // Listener in either order.
            let plain = |line: &&str| line.replace("] Unhandled exception. ", "] ").replace(&version.to_string(), "*");
            essentials.extend(kept.iter().map(plain));
        }
        essentials
    }
}

fn is_decoration(line: &str) -> bool {
    line.is_empty() || line.starts_with(['|', '-'])
}

/// Drops the lines of a Listener's log that depend on timing. A job's end cancels the current poll, unless the job ends
/// between two polls, so cancelled polls are dropped from a log that has a job. A log with no job keeps them, but not
/// their exceptions, whose inner exceptions depend on how the socket learns of the cancellation.
fn without_races<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let has = |text| lines.iter().any(|line| line.contains(text));
    let (has_job, has_result) = (has("JobState: Busy"), has("finish job request"));
    let from_broker = |line: &&&str| Entry::parse(line).is_some_and(|entry| entry.source == "BrokerServer");
    let (mut kept, mut in_cancelled_poll) = (Vec::new(), false);
    for (at, line) in lines.iter().enumerate() {
        let Some(entry) = Entry::parse(line) else { continue };
        let is_kept = match entry.source {
            "BrokerServer" => {
                let is_first = entry.text == "Catch exception during request";
                if is_first {
                    let exception = lines[at + 1..].iter().find(from_broker);
                    in_cancelled_poll = exception.is_some_and(|line| line.contains("CanceledException"));
                }
                !in_cancelled_poll || (!has_job && (is_first || entry.text.starts_with("Back off")))
            }
            // If the Listener does not wait for its Worker's result, the Worker's exit may be logged at any time.
            "ProcessInvokerWrapper" => has_result,
            _ => !(has_job && entry.text.contains("has been cancelled")),
        };
        kept.extend(is_kept.then_some(line));
    }
    kept
}

//! The job, as the Worker writes it to its log: indented JSON, with secrets masked.
//!
//! It is read line by line, by indentation. It holds the whole event payload, which may be
//! megabytes, and masking can leave it no longer JSON.

use serde::{Deserialize, Serialize};

/// More than a job can have.
const MOST_STEPS: usize = 1000;

/// Every text in it is the workflow author's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobIdentity {
    /// As GitHub shows it.
    pub name: Option<String>,
    /// Its key in the workflow file.
    pub key: Option<String>,
    pub repository: Option<String>,
    pub workflow: Option<String>,
    pub run_id: Option<String>,
    pub run_attempt: Option<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct PlannedStep {
    /// What its processes have in `GITHUB_ACTION`.
    pub name: String,
    /// Its `if` lets it run after a failure.
    pub runs_anyway: bool,
    /// It has `continue-on-error`, as true or as an expression.
    pub may_fail: bool,
}

#[derive(Debug, Default)]
pub struct JobMessage {
    pub identity: JobIdentity,
    pub steps: Vec<PlannedStep>,
    /// The keys last seen at the first three depths.
    path: [String; 3],
    /// The context is a list of `{"k": ..., "v": ...}`.
    context_key: String,
}

impl JobMessage {
    pub fn line(&mut self, line: &str) {
        let text = line.trim_start_matches(' ');
        let depth = (line.len() - text.len()) / 2;
        if depth == 2 && text == "{" && self.path[0] == "steps" && self.steps.len() < MOST_STEPS {
            self.steps.push(PlannedStep::default());
        }
        let Some((key, value)) = text.strip_prefix('"').and_then(|text| text.split_once("\": ")) else { return };
        let value = value.trim_end().trim_end_matches(',');
        let string = || serde_json::from_str::<String>(value).ok();
        if let Some(slot) = depth.checked_sub(1).and_then(|index| self.path.get_mut(index)) {
            key.clone_into(slot);
        }
        match (self.path[0].as_str(), depth, key, self.steps.last_mut()) {
            ("jobDisplayName", 1, ..) => self.identity.name = string(),
            ("variables", 3, "value", _) if self.path[1] == "system.github.job" => self.identity.key = string(),
            ("contextData", 5, "k", _) => self.context_key = string().unwrap_or_default(),
            ("contextData", 5, "v", _) if self.path[1] == "github" => match self.context_key.as_str() {
                "repository" => self.identity.repository = string(),
                "workflow" => self.identity.workflow = string(),
                "run_id" => self.identity.run_id = string(),
                "run_attempt" => self.identity.run_attempt = string(),
                _ => {}
            },
            ("steps", 3, "name", Some(step)) => step.name = string().unwrap_or_default(),
            ("steps", 3, "condition", Some(step)) => {
                step.runs_anyway =
                    ["always(", "failure(", "cancelled("].iter().any(|call| value.to_lowercase().contains(call))
            }
            ("steps", 3, "continueOnError", Some(step)) => step.may_fail = !matches!(value, "false" | "null"),
            ("steps", 4, "bool", Some(step)) if self.path[2] == "continueOnError" => step.may_fail = value != "false",
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn no_text_of_a_workflow_passes_for_a_field(name: String, noise in prop_oneof![any::<String>(), Just("\n  \"jobDisplayName\": \"x\",".to_owned())]) {
            let context = |repository: &str| json!({"t": 2, "d": [{"k": "repository", "v": repository}, {"k": "event", "v": {"t": 2, "d": [{"k": "run_id", "v": noise}]}}]});
            let json = json!({
                "jobDisplayName": name,
                "contextData": {"github": context("o/r"), "matrix": context(&noise)},
                "steps": [
                    {"name": "a", "condition": "success()", "continueOnError": {"type": 5, "bool": false}, "inputs": {"name": noise}},
                    {"name": "b", "condition": "Always()", "continueOnError": {"type": 3, "expr": noise}},
                ],
            });
            let mut message = JobMessage::default();
            format!(" {json:#}").lines().for_each(|line| message.line(line));
            prop_assert_eq!(message.identity, JobIdentity { name: Some(name), repository: Some("o/r".into()), ..JobIdentity::default() });
            let step = |name: &str, yes| PlannedStep { name: name.into(), runs_anyway: yes, may_fail: yes };
            prop_assert_eq!(message.steps, [step("a", false), step("b", true)]);
        }
    }
}

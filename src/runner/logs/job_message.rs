//! Parses the job message that the Worker writes to its log, as indented JSON with secrets masked.
//!
//! The message is read line by line, by indentation, and not with a JSON parser. It holds the whole event payload,
//! which may be megabytes, and masking can make it invalid JSON.

use serde::{Deserialize, Serialize};

use super::entry::may_begin;
use super::texts::{MASK, job};

/// The most steps that are recorded, which is more than a job can have.
const MAX_STEPS: usize = 1000;

/// Identifies a job and its workflow run. Treat every value as text from the workflow's author.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobIdentity {
    /// The job's name, as GitHub displays it.
    pub name: Option<String>,
    /// The job's key in the workflow file.
    pub key: Option<String>,
    pub repository: Option<String>,
    pub workflow: Option<String>,
    pub run_id: Option<String>,
    pub run_attempt: Option<String>,
}

/// One step, as the job message defines it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct PlannedStep {
    /// The value of `GITHUB_ACTION` in the step's processes.
    pub name: String,
    /// The step's `if` lets it run after a failure.
    pub runs_anyway: bool,
    /// The step has `continue-on-error`, as true or as an expression.
    pub may_fail: bool,
    pub background: bool,
    /// Secret masking hides one of the step's fields, so the flags above may be wrong.
    pub obscured: bool,
}

#[derive(Debug, Default)]
pub struct JobMessage {
    pub identity: JobIdentity,
    pub steps: Vec<PlannedStep>,
    /// One of the job's steps may cancel a background step.
    pub cancels_a_step: bool,
    pub keeps_composite_annotations: bool,
    /// The keys last seen at the first three depths.
    path: [String; 3],
    last_depth: usize,
    /// The last `k` that was seen in a context, which is a list of `{"k": ..., "v": ...}`.
    context_key: String,
}

impl JobMessage {
    /// Parses the next line of the message. Braces cannot be relied on: the runner masks each line of a secret
    /// separately, so a secret that is pretty-printed JSON masks every brace.
    pub fn line(&mut self, line: &str) {
        let text = line.trim_start_matches(' ');
        let depth = (line.len() - text.len()) / 2;
        let depth_before = std::mem::replace(&mut self.last_depth, depth);
        // Only a line that closes an object or a list is indented less than the line before it.
        if depth < depth_before {
            return;
        }
        let (key, value) = text.strip_prefix('"').and_then(|text| text.split_once("\": ")).unwrap_or((MASK, MASK));
        let value = value.trim_end().trim_end_matches(',');
        let string = || serde_json::from_str::<String>(value).ok();
        if let Some(slot) = depth.checked_sub(1).and_then(|index| self.path.get_mut(index)) {
            key.clone_into(slot);
        }
        match (self.path[0].as_str(), depth, key) {
            (job::DISPLAY_NAME, 1, _) => self.identity.name = string(),
            (job::VARIABLES, 3, job::VALUE) if self.path[1] == job::KEY_VARIABLE => self.identity.key = string(),
            (job::VARIABLES, 2, job::COMPOSITE_ANNOTATIONS) => self.keeps_composite_annotations = true,
            (job::VARIABLES, 3, job::VALUE) if self.path[1] == job::COMPOSITE_ANNOTATIONS => {
                self.keeps_composite_annotations = !value.eq_ignore_ascii_case("\"false\"")
            }
            (job::CONTEXTS, 5, job::ENTRY_KEY) => self.context_key = string().unwrap_or_default(),
            (job::CONTEXTS, 5, job::ENTRY_VALUE) if self.path[1] == "github" => match self.context_key.as_str() {
                "repository" => self.identity.repository = string(),
                "workflow" => self.identity.workflow = string(),
                "run_id" => self.identity.run_id = string(),
                "run_attempt" => self.identity.run_attempt = string(),
                _ => {}
            },
            (job::STEPS, 2, _) if self.steps.len() < MAX_STEPS => self.steps.push(PlannedStep::default()),
            (job::STEPS, 2, _) => (self.path[0], self.cancels_a_step) = (String::new(), true),
            (job::STEPS, 3, _) => self.step_field(key, value),
            (job::STEPS, 4, job::BOOLEAN) if self.path[2] == job::CONTINUE_ON_ERROR => {
                self.steps.last_mut().into_iter().for_each(|step| step.may_fail = value != "false")
            }
            _ => {}
        }
    }

    fn step_field(&mut self, key: &str, value: &str) {
        let Some(step) = self.steps.last_mut() else { return };
        let whole_string = || serde_json::from_str::<String>(value).ok().filter(|text| !text.contains(MASK));
        match key {
            job::STEP_NAME => step.name = whole_string().unwrap_or_default(),
            job::CONDITION => {
                let condition = whole_string().map(|condition| condition.to_lowercase());
                let calls = |name| condition.as_ref().is_some_and(|condition| condition.contains(name));
                step.runs_anyway = ["always(", "failure(", "cancelled("].into_iter().any(calls);
                step.obscured |= condition.is_none() && value != "null";
            }
            job::CONTINUE_ON_ERROR => step.may_fail = !matches!(value, "false" | "null"),
            job::BACKGROUND => step.background = value != "false",
            job::CONTROL => self.cancels_a_step |= !whole_string().is_some_and(|kind| kind.starts_with(job::WAIT)),
            _ => {
                let may_be = |field| key.contains(MASK) && may_begin(key, field);
                step.obscured |= [job::CONDITION, job::CONTINUE_ON_ERROR, job::BACKGROUND].into_iter().any(may_be);
                self.cancels_a_step |= may_be(job::CONTROL);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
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
            let step = |name: &str, yes| PlannedStep { name: name.into(), runs_anyway: yes, may_fail: yes, ..PlannedStep::default() };
            prop_assert_eq!(message.steps, [step("a", false), step("b", true)]);
        }

        /// Each generated secret is a substring of some line of the message.
        #[test]
        fn no_mask_makes_a_step_pass_for_an_ordinary_one(secrets in proptest::collection::vec(any::<[Index; 3]>(), 0..4)) {
            let json = json!({"steps": [
                {"condition": "success()", "inputs": {"name": "a"}, "name": "ordinary"},
                {"condition": "success()", "continueOnError": {"type": 5, "bool": true}, "name": "forgiven"},
                {"continueOnError": true, "name": "forgiven-too"},
                {"condition": "always()", "environment": {}, "name": "cleanup"},
            ]});
            let whole = format!(" {json:#}");
            let lines = Vec::from_iter(whole.lines().map(str::trim));
            let masked = secrets.iter().fold(whole.clone(), |text, [line, start, length]| {
                let line = line.get(&lines);
                let rest = line[start.index(line.len())..].trim();
                text.replace(rest[..=length.index(rest.len())].trim(), MASK)
            });
            let mut message = JobMessage::default();
            masked.lines().for_each(|line| message.line(line));
            let ordinary = message.steps.iter().filter(|step| !(step.obscured || step.may_fail || step.runs_anyway));
            let names = Vec::from_iter(ordinary.map(|step| step.name.as_str()).filter(|name| !name.is_empty()));
            prop_assert!(names == ["ordinary"] || (names.is_empty() && !secrets.is_empty()), "{names:?} in {masked}");
        }
    }
}

//! Whether this machine can play a plan.

use super::plan::{Belief, Habit, Limit, Plan, Script};
use crate::entrypoints::Kind;
use crate::skip::find_program;
use crate::{pod, real_runner};

impl Plan {
    /// What it needs and this machine lacks.
    pub fn unmet_need(&self) -> Option<String> {
        let has_own_limit = matches!(self.limit, Some(Limit::PodPids | Limit::NoInotify));
        let fills = self.job_does(Habit::FillsWorkDisk) || self.job_does(Habit::FillsLogDisk);
        if (has_own_limit || fills || self.stop.belief == Belief::AsksApi) && !pod::namespaces_allowed() {
            return Some("namespaces".into());
        }
        if self.layer().is_some_and(Kind::starts_as_root) && !pod::root_allowed() {
            return Some("root".into());
        }
        let node = (real_runner() && self.script() == Some(Script::Runsvc)).then(|| "node".into());
        self.layer().map(Kind::name).into_iter().chain(node).find(|program| find_program(program).is_none())
    }
}

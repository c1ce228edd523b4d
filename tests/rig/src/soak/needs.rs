//! Whether this machine can play a plan.

use super::plan::{Belief, Habit, Limit, Plan, Script, Work};
use crate::entrypoints::Kind;
use crate::pod;

impl Plan {
    /// What it needs and this machine lacks.
    pub fn unmet_need(&self) -> Option<String> {
        let has_own_limit = matches!(self.limit, Some(Limit::PodPids | Limit::NoInotify));
        let fills = self.job_does(Habit::FillsWorkDisk) || self.job_does(Habit::FillsLogDisk);
        let needs_own_pids = self.work == Work::SignalsEverything;
        if (has_own_limit || fills || needs_own_pids || self.stop.belief == Belief::AsksApi)
            && !pod::namespaces_allowed()
        {
            return Some("namespaces".into());
        }
        let script = (self.script() == Some(Script::Runsvc)).then_some(Kind::Runsvc);
        self.layer().into_iter().chain(script).find_map(Kind::unmet_need)
    }
}

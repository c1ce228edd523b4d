//! Whether this machine can play a plan.

use super::plan::{Belief, Extra, Habit, Limit, Mishap, Plan, Script, Work};
use crate::launcher::Launcher;
use crate::skip::find_program;
use crate::{pod, real_runner};

impl Plan {
    /// Names something that the plan needs and this machine lacks.
    pub fn unmet_need(&self) -> Option<String> {
        let has_own_limit = matches!(self.limit, Some(Limit::PodPids | Limit::NoInotify));
        let fills = self.fills_its_work_disk() || self.job_does(Habit::FillsLogDisk);
        let needs_own_pids = self.work == Work::SignalsEverything || self.loses_its_docker();
        let has_an_api = self.stop.belief == Belief::AsksApi || self.has(Extra::OverItsStorageLimit);
        if (has_own_limit || fills || needs_own_pids || has_an_api) && !pod::namespaces_allowed() {
            return Some("namespaces".into());
        }
        if self.mishap().is_some_and(Mishap::needs_a_memory_limit) && !pod::cgroup::allowed() {
            return Some("a memory cgroup".into());
        }
        // The real runner's `runsvc.sh` starts a JavaScript program.
        let lacks_node = self.script() == Some(Script::Runsvc) && real_runner() && find_program("node").is_none();
        self.layer().and_then(Launcher::unmet_need).or_else(|| lacks_node.then(|| "node".into()))
    }
}

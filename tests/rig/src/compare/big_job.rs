//! A job of many processes.

pub const PROCESSES: usize = 5_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    BelowStep,
    Orphaned,
}

impl Shape {
    /// The real runner kills at a job's end each process that still has its tracking id.
    pub fn script(self, wait: String) -> String {
        match self {
            Self::BelowStep => format!("RUNNER_TRACKING_ID= exec rig crowd {PROCESSES} {wait}"),
            Self::Orphaned => format!("RUNNER_TRACKING_ID= rig crowd {PROCESSES}; {wait}"),
        }
    }
}

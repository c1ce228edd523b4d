//! The result of checking one runner.

pub struct Review {
    /// The object's kind and name, and where it is in the input.
    pub subject: String,
    pub verdict: Verdict,
    /// The problems that can cost a job or a credential, or keep a pod. Each message ends with the remedy.
    pub faults: Vec<String>,
    /// Possible problems that the input can neither confirm nor rule out.
    pub doubts: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// The runner was checked, and the faults and doubts are what was found.
    Checked,
    /// A runner that `inject` leaves alone, for this reason.
    LeftOut(&'static str),
    /// The runner of another CI system, which has this name.
    Foreign(&'static str),
    /// A scale set whose pod is defined outside the input.
    Unseen,
}

impl Review {
    pub(super) fn new(subject: String, verdict: Verdict) -> Self {
        Self { subject, verdict, faults: Vec::new(), doubts: Vec::new() }
    }
}

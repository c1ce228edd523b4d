//! Decides whether a run is still the newest word on its branch, tag or pull request. A re-run keeps its commit, and
//! joins its concurrency group, so an outdated one could undo or cancel what came after it.

use super::patterns::{Patterns, TAG};
use super::reasons::Skip;
use crate::clients::github::{Conclusion, GitObject, Run, Timestamp};

/// What is known of the runs of a workflow that came after one of its runs.
#[derive(Clone, Copy, Default)]
pub struct NewerRuns {
    /// One that is for the same branch or pull request.
    pub successor: Option<u64>,
    /// One that is for anything.
    any: Option<u64>,
    /// The creation time up to which the workflow's own list has been read, if it has been.
    pub read_until: Option<Timestamp>,
}

impl NewerRuns {
    /// Adds the runs of the workflow's own list, which was read from its newest run on.
    pub fn after_reading(mut self, run: &Run, listed: &[Run]) -> Self {
        self.note(run, listed);
        Self { read_until: listed.iter().map(|other| other.created_at).chain([run.created_at]).max(), ..self }
    }

    /// A run whose jobs were all skipped, as after a label was added, has done nothing and replaces nothing. An older
    /// run that somebody has started again since, as for a rollback, counts as newer.
    pub fn note(&mut self, run: &Run, others: &[Run]) {
        for other in others.iter().filter(|other| other.workflow_id == run.workflow_id && other.id != run.id) {
            let is_newer = (other.created_at, other.id) > (run.created_at, run.id)
                || (other.run_attempt > 1 && other.run_started_at > run.run_started_at);
            if is_newer && other.result() != Some(Conclusion::Skipped) {
                self.any = Some(other.id);
                self.successor = Some(other.id).filter(|_| has_the_same_subject(other, run)).or(self.successor);
            }
        }
    }
}

fn has_the_same_subject(other: &Run, run: &Run) -> bool {
    let is_same_branch = other.head_branch == run.head_branch && other.head_repository == run.head_repository;
    is_same_branch
        && match (run.is_for_a_pull_request(), other.is_for_a_pull_request()) {
            (true, true) => match (run.pull_requests.as_deref(), other.pull_requests.as_deref()) {
                (Some(ours @ [_, ..]), Some(theirs @ [_, ..])) => ours.iter().any(|request| theirs.contains(request)),
                _ => true,
            },
            (false, false) => true,
            // One push starts a run for its branch and another for its pull request. Neither replaces the other.
            (true, false) | (false, true) => other.head_sha != run.head_sha,
        }
}

/// Where the run's pull request or ref stands now.
pub enum Head {
    /// The newest commit of the pull request, or None if it is not open.
    PullRequest(Option<String>),
    /// What the tag and the branch that have the run's name point at.
    Ref { tag: Option<GitObject>, branch: Option<GitObject> },
}

impl Head {
    pub fn check(&self, run: &Run, newer: NewerRuns, events: &Patterns) -> Result<(), Skip> {
        let is_newest = |commit: &str| if commit == run.head_sha { Ok(()) } else { Err(Skip::NewerCommit) };
        // A name can be both a tag and a branch. The run then counts as the tag's, unless the tag is on another commit.
        let may_be_the_tags = |tag: &GitObject| tag.kind != "commit" || tag.sha == run.head_sha;
        match self {
            Self::PullRequest(commit) => is_newest(commit.as_ref().ok_or(Skip::Closed)?),
            Self::Ref { tag: Some(tag), branch } if branch.is_none() || may_be_the_tags(tag) => {
                if run.event == "push" && !events.choose_event(TAG) {
                    return Err(Skip::Event { name: TAG.into() });
                }
                // Each release has a tag of its own, so a newer run for any ref may be a newer release.
                newer.any.map_or(Ok(()), |by| Err(Skip::Superseded { by }))?;
                if may_be_the_tags(tag) { Ok(()) } else { Err(Skip::NewerCommit) }
            }
            Self::Ref { branch: None, .. } => Err(Skip::Closed),
            Self::Ref { .. } if !events.choose_event(&run.event) => Err(Skip::Event { name: run.event.clone() }),
            Self::Ref { branch: Some(branch), .. } => is_newest(&branch.sha),
        }
    }
}

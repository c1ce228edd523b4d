//! The list of situations that are recorded. A situation is a script that drives a runner and the mock, and returns
//! what the runner wrote.

mod commands;
mod messages;
mod reports;
mod steps;

use super::stage::Stage;
use super::{Recording, Version};
use crate::Queue;
use crate::hazards::Disk;

type Play = fn(&Stage) -> Recording;

#[derive(Clone)]
pub struct Situation {
    pub name: &'static str,
    need: Option<fn() -> bool>,
    queue: Queue,
    since: Version,
    play: Play,
}

impl Situation {
    /// Every situation. The situations that take a real runner longest come first.
    pub fn all() -> Vec<Self> {
        vec![
            Self::new("poll-outage", messages::poll_outage),
            Self::new("report-fails", reports::report_fails),
            Self::new("ghes-poll-outage", messages::short_poll_outage).on_ghes(),
            Self::new("ghes-job-ended-by-github", reports::job_ended_by_github).on_ghes(),
            Self::new("session-outage", messages::session_outage),
            Self::new("ghes-report-refused", reports::report_refused).on_ghes(),
            Self::new("ghes-report-fails", reports::report_fails).on_ghes(),
            Self::new("deleted-401", messages::deleted_401),
            Self::new("job-ended-by-github", reports::job_ended_by_github),
            Self::new("worker-killed-unreported", reports::worker_killed_unreported),
            Self::new("acquire-fails", messages::acquire_fails),
            Self::new("report-retried", reports::report_retried),
            Self::new("report-refused", reports::report_refused),
            Self::new("listener-sigint", reports::listener_sigint),
            Self::new("deleted-mid-job", reports::deleted_mid_job).since([2, 321, 0]),
            Self::new("worker-sigterm", reports::worker_sigterm),
            Self::new("worker-killed", reports::worker_killed),
            Self::new("worker-dies-at-once", reports::worker_dies_at_once),
            Self::new("worker-dies-unsent", reports::worker_dies_unsent),
            Self::new("worker-full-disk", reports::worker_full_disk),
            Self::new("job-fills-disk", reports::job_fills_disk).only_if(can_mount),
            Self::new("ghes-job", steps::job).on_ghes(),
            Self::new("ghes-cancelled", reports::cancelled).on_ghes(),
            Self::new("ghes-worker-sigterm", reports::worker_sigterm).on_ghes(),
            Self::new("ghes-worker-killed", reports::worker_killed).on_ghes(),
            Self::new("ghes-worker-killed-unreported", reports::worker_killed_unreported).on_ghes(),
            Self::new("ghes-worker-full-disk", reports::worker_full_disk).on_ghes(),
            Self::new("ghes-idle-stop", messages::idle_stop).on_ghes(),
            Self::new("ghes-first-renewal-refused", messages::first_renewal_refused).on_ghes(),
            Self::new("ghes-message-during-update", messages::message_during_update).on_ghes(),
            Self::new("ghes-deleted-401", messages::deleted_401).on_ghes(),
            Self::new("ghes-deleted-404", messages::deleted_404).on_ghes(),
            Self::new("ghes-deleted-before-start", messages::deleted_before_start).on_ghes(),
            Self::new("cancelled", reports::cancelled),
            Self::new("idle-stop", messages::idle_stop),
            Self::new("acquire-refused", messages::acquire_refused),
            Self::new("first-renewal-refused", messages::first_renewal_refused),
            Self::new("message-during-update", messages::message_during_update),
            Self::new("deleted-404", messages::deleted_404),
            Self::new("deleted-before-start", messages::deleted_before_start),
            Self::new("job", steps::job),
            Self::new("job-fails", steps::job_fails),
            Self::new("set-up-fails", steps::set_up_fails).since([2, 336, 0]),
            Self::new("continue-on-error", steps::continue_on_error),
            Self::new("masked-secret", steps::masked_secret),
            Self::new("background-steps", steps::background_steps).since([2, 335, 0]),
            Self::new("completed-hook", steps::completed_hook),
            Self::new("composite", steps::composite),
            Self::new("composite-sigterm", steps::composite_sigterm),
            Self::new("post-step", steps::post_step).only_if(has_node),
            Self::new("remove", commands::remove),
            Self::new("remove-absent", commands::remove_absent),
            Self::new("remove-unconfigured", commands::remove_unconfigured),
            Self::new("remove-full-disk", commands::remove_full_disk),
            Self::new("remove-service", commands::remove_service),
            Self::new("configure", commands::configure),
            Self::new("configure-bad-token", commands::configure_bad_token),
            Self::new("configure-expired-token", commands::configure_expired_token),
            Self::new("configure-forbidden", commands::configure_forbidden),
            Self::new("configure-rate-limited", commands::configure_rate_limited),
            Self::new("configure-bad-group", commands::configure_bad_group),
            Self::new("configure-invalid", commands::configure_invalid),
            Self::new("configure-full-disk", commands::configure_full_disk),
            Self::new("perf-dir-deleted", messages::perf_dir_deleted),
            Self::new("run-full-disk", messages::run_full_disk),
            Self::new("perf-unwritable", messages::perf_unwritable),
        ]
    }

    pub fn exists_in(&self, version: Version) -> bool {
        version >= self.since
    }

    /// Whether the situation needs something that some machines lack.
    pub fn is_demanding(&self) -> bool {
        self.need.is_some()
    }

    /// Whether this machine can play the situation. If not, the reason is printed.
    pub fn is_possible(&self) -> bool {
        self.need.is_none_or(|is_met| is_met())
    }

    pub fn play(&self) -> Recording {
        (self.play)(&Stage::new(self.queue))
    }

    fn new(name: &'static str, play: Play) -> Self {
        Self { name, need: None, queue: Queue::Broker, since: Version([0; 3]), play }
    }

    fn since(self, version: [u32; 3]) -> Self {
        Self { since: Version(version), ..self }
    }

    fn on_ghes(self) -> Self {
        Self { queue: Queue::Ghes, ..self }
    }

    fn only_if(self, is_met: fn() -> bool) -> Self {
        Self { need: Some(is_met), ..self }
    }
}

fn has_node() -> bool {
    !crate::skip_without_programs(&["node"])
}

fn can_mount() -> bool {
    let dir = tempfile::tempdir().expect("a temporary directory");
    Disk::mount(&dir.path().join("disk")).is_some()
}

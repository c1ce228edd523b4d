//! Every situation that is recorded.

mod commands;
mod messages;
mod reports;
mod steps;

use super::stage::Stage;
use super::{Recording, Version};

type Play = fn(&Stage) -> Recording;

#[derive(Clone)]
pub struct Situation {
    pub name: &'static str,
    /// Its job uses actions, which the stand-in cannot run.
    pub needs_actions: bool,
    since: Version,
    play: Play,
}

impl Situation {
    /// Those that take a real runner longest come first.
    pub fn all() -> Vec<Self> {
        vec![
            Self::new("poll-outage", messages::poll_outage),
            Self::new("report-fails", reports::report_fails),
            Self::new("deleted-401", messages::deleted_401),
            Self::new("job-ended-by-github", reports::job_ended_by_github),
            Self::new("worker-killed-unreported", reports::worker_killed_unreported),
            Self::new("acquire-fails", messages::acquire_fails),
            Self::new("report-retried", reports::report_retried),
            Self::new("report-refused", reports::report_refused),
            Self::new("listener-sigint", reports::listener_sigint),
            Self::new("deleted-mid-job", reports::deleted_mid_job),
            Self::new("worker-sigterm", reports::worker_sigterm),
            Self::new("worker-killed", reports::worker_killed),
            Self::new("worker-dies-at-once", reports::worker_dies_at_once),
            Self::new("cancelled", reports::cancelled),
            Self::new("idle-stop", messages::idle_stop),
            Self::new("acquire-refused", messages::acquire_refused),
            Self::new("first-renewal-refused", messages::first_renewal_refused),
            Self::new("message-during-update", messages::message_during_update),
            Self::new("deleted-404", messages::deleted_404),
            Self::new("deleted-before-start", messages::deleted_before_start),
            Self::new("job", steps::job),
            Self::new("job-fails", steps::job_fails),
            Self::new("continue-on-error", steps::continue_on_error),
            Self::new("masked-secret", steps::masked_secret),
            Self::new("background-steps", steps::background_steps).since([2, 336, 0]),
            Self::new("completed-hook", steps::completed_hook),
            Self::new("composite", steps::composite).with_actions(),
            Self::new("post-step", steps::post_step).with_actions(),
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
            Self::new("run-full-disk", messages::run_full_disk),
            Self::new("perf-unwritable", messages::perf_unwritable),
        ]
    }

    pub fn exists_in(&self, version: Version) -> bool {
        version >= self.since
    }

    pub fn play(&self) -> Recording {
        (self.play)(&Stage::new())
    }

    fn new(name: &'static str, play: Play) -> Self {
        Self { name, needs_actions: false, since: Version([0; 3]), play }
    }

    fn since(self, version: [u32; 3]) -> Self {
        Self { since: Version(version), ..self }
    }

    fn with_actions(self) -> Self {
        Self { needs_actions: true, ..self }
    }
}

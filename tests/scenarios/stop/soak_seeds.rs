//! Replays a soak seed for each kind of fault that once broke a promise. Where a fault needs a rare timing, another
//! test also forces that timing.

use rig::soak::{Breach, Plan};

/// Plays the seed, and asserts that it breaks exactly the `expected` promises. `essence` names the choices that the
/// seed must draw to exercise its fault. It draws no mishap unless they include `Meets`.
#[track_caller]
fn breaks(seed: u64, essence: &[&str], sabotage: Option<(&'static str, &'static str)>, expected: &[Breach]) {
    let only_stops = !essence.contains(&"Meets");
    let plan = Plan { sabotage, ..rig::soak::plan_of(seed, only_stops) };
    let drawn = plan.traits();
    assert!(essence.iter().all(|name| drawn.iter().any(|each| each == name)), "seed {seed} now draws {plan}");
    if let Some(need) = plan.unmet_need() {
        return rig::say_skipped(&format!("it needs {need}"));
    }
    let judgement = rig::soak::play(&plan);
    assert_eq!(judgement.breaches, expected, "{}", judgement.timeline);
}

#[track_caller]
fn keeps_every_promise(seed: u64, essence: &[&str]) {
    breaks(seed, essence, None, &[]);
}

#[test]
fn control_the_judge_sees_a_job_aborted_after_five_seconds() {
    let sabotage = ("RUNNER_GRACEFUL_STOP_TIMEOUT", "5");
    breaks(17069, &["UsesItsTime", "NoCopy"], Some(sabotage), &[Breach::JobWithTimeFailed]);
}

#[test]
fn control_the_judge_sees_a_runner_left_in_a_stop_of_five_seconds() {
    let sabotage = ("RUNNER_DEREGISTER", "false");
    breaks(21732, &["Forgetful", "Idle", "Unwarned"], Some(sabotage), &[Breach::RunnerLeftRegistered]);
}

#[test]
fn control_the_judge_sees_a_token_in_the_containers_log() {
    breaks(22302, &["TermTrap", "Idle"], Some(("SHELLOPTS", "xtrace")), &[Breach::CredentialShown]);
}

#[test]
fn control_the_judge_sees_a_lost_job_with_no_annotation() {
    let sabotage = ("DOCKER_HOST", "unix:///no/such/docker.sock");
    breaks(1803, &["Meets", "DockerDiesBeforeItsUse"], Some(sabotage), &[Breach::WrongAnnotation]);
}

/// Bash expands `BASH_ENV` as it starts each step.
#[test]
fn control_the_judge_sees_a_job_blamed_on_memory_that_failed_by_itself() {
    let sabotage = ("BASH_ENV", "$([[ $GITHUB_ACTION != __run_1 ]] || echo ::error::Out of memory: no limit >&2)");
    let expected = [Breach::WrongAnnotation, Breach::RecordDisagrees];
    breaks(13, &["Meets", "FailsByItself", "Managed"], Some(sabotage), &expected);
}

#[test]
fn with_no_thread_left_a_short_deletion_is_learnt_from_the_api() {
    keeps_every_promise(14, &["NoThreads", "AsksApi", "Endless"]);
}

#[test]
fn with_no_thread_left_a_notice_is_read() {
    keeps_every_promise(102, &["NoThreads", "Aws", "IgnoresSignals"]);
}

#[test]
fn with_no_thread_left_the_kubelets_hook_is_heard() {
    keeps_every_promise(22, &["NoThreads", "KubeletHook", "Wrapped"]);
}

#[test]
fn a_token_removes_an_ephemeral_runner_whose_report_was_refused() {
    if !rig::skip_before_version([2, 323, 0]) {
        keeps_every_promise(8, &["Token", "Ephemeral", "ReportsRefused"]);
    }
}

#[test]
fn a_runner_whose_job_deleted_its_registration_files_is_removed() {
    keeps_every_promise(4639, &["App", "Persistent", "DeletesRegistration"]);
    keeps_every_promise(2162, &["Token", "Persistent", "DeletesRegistration"]);
}

#[test]
fn a_script_that_is_stopped_as_ghes_delivers_its_jobs_deregisters() {
    keeps_every_promise(172, &["Wrapped", "Ghes", "JobArrival"]);
}

#[test]
fn a_script_with_no_trap_that_is_stopped_in_a_self_update_deregisters() {
    keeps_every_promise(444, &["SetE", "SelfUpdate"]);
    keeps_every_promise(1339, &["SetE", "SelfUpdate"]);
}

#[test]
fn a_runner_is_removed_whose_script_is_stopped_as_it_starts() {
    keeps_every_promise(1059, &["Forgetful", "StartUp"]);
}

#[test]
fn the_record_agrees_with_ghes_on_a_job_that_ends_at_its_deadline() {
    keeps_every_promise(452, &["Ghes", "EndsNearDeadline"]);
}

#[test]
fn an_exit_trap_that_is_under_way_at_the_stop_deregisters() {
    keeps_every_promise(2269, &["ExitTrap", "SelfUpdate"]);
}

#[test]
fn a_trap_does_not_run_while_a_self_update_swaps_the_programs() {
    keeps_every_promise(3571, &["TermTrap", "SelfUpdate"]);
}

#[test]
fn with_no_inotify_a_deleted_state_dir_is_back_in_time_for_the_hook() {
    keeps_every_promise(1667, &["NoInotify", "DeletesStateDir", "LastCall"]);
}

#[test]
fn a_deleted_state_dir_whose_status_could_not_be_written_comes_back() {
    keeps_every_promise(8593, &["UnwritableStatus", "DeletesStateDir"]);
}

#[test]
fn a_trap_waits_for_a_job_that_ghes_has_sent_to_a_relaunched_listener() {
    keeps_every_promise(2175, &["TermTrap", "SelfUpdate", "Ghes"]);
}

/// Only the real Worker fails a job after logging a success, when a full disk has ended its uploads.
#[test]
fn a_job_that_its_worker_fails_after_logging_a_success_is_not_called_one() {
    if !rig::skip_on_stand_in("the stand-in has no queue of uploads") {
        keeps_every_promise(12080, &["Ghes", "FillsLogDisk", "EndsNearDeadline"]);
    }
}

#[test]
fn output_that_nobody_reads_is_not_waited_for_until_the_sigkill_that_follows_the_hook() {
    keeps_every_promise(3760, &["StalledOutput", "LastCall", "Idle"]);
}

#[test]
fn a_job_whose_own_report_has_ended_it_is_not_said_to_be_ended_by_github() {
    keeps_every_promise(1583, &["Broker", "EndsNearDeadline"]);
}

#[test]
fn an_aborted_job_whose_every_report_was_refused_is_not_called_reported() {
    if !rig::skip_before_version([2, 323, 0]) {
        keeps_every_promise(2505, &["Ghes", "ReportsRefused", "Timeout"]);
    }
}

#[test]
fn a_jit_runner_that_is_stopped_as_it_starts_is_removed() {
    keeps_every_promise(1966, &["JitAndPat", "StartUp"]);
}

#[test]
fn a_job_that_ends_as_its_cleanup_begins_is_not_both_green_and_annotated() {
    keeps_every_promise(1392, &["Wrapped", "Cleanup", "EndsNearDeadline"]);
    keeps_every_promise(3977, &["Jit", "Cleanup", "Ghes", "EndsNearDeadline"]);
}

#[test]
fn a_listener_that_updates_as_soon_as_it_is_online_leaves_a_record() {
    keeps_every_promise(2327, &["ExitTrap", "SelfUpdate"]);
}

#[test]
fn a_service_that_is_stopped_in_a_self_update_deregisters() {
    keeps_every_promise(5646, &["Runsvc", "SelfUpdate", "NoInotify"]);
}

#[test]
fn a_worker_that_appends_to_the_log_of_the_previous_worker_gets_its_cleanup() {
    keeps_every_promise(41865, &["EarlierJob", "NoInotify", "Cleanup", "Endless"]);
}

#[test]
fn an_abort_shows_no_more_of_a_secret_than_run_sh_does() {
    keeps_every_promise(59, &["PrintsSecrets", "FlushesAtTheEnd", "Timeout", "Endless"]);
    keeps_every_promise(86, &["PrintsSecrets", "Timeout", "IgnoresSignals"]);
}

#[test]
fn a_job_whose_last_step_ends_just_before_the_last_call_is_green() {
    keeps_every_promise(129, &["EndsJustInTime", "LastCall"]);
}

#[test]
fn a_job_is_reported_under_docker_stop() {
    keeps_every_promise(15030, &["DockerStop", "MidJob", "Endless"]);
}

#[test]
fn an_images_own_stop_signal_is_the_last_call() {
    keeps_every_promise(3356, &["SIGINT", "LastCall", "MidJob", "Endless"]);
    keeps_every_promise(54, &["SIGHUP", "LastCall", "UsesItsTime"]);
}

#[test]
fn a_job_outlasts_a_false_alarm() {
    keeps_every_promise(263, &["HookRunsTwice"]);
    keeps_every_promise(291, &["NoticeWithdrawn"]);
}

#[test]
fn a_kill_in_the_step_before_is_not_blamed_for_a_failure_beside_a_background_step() {
    if !rig::skip_before_version([2, 335, 0]) {
        keeps_every_promise(217, &["Meets", "FailsLongAfterAKill", "StepsSideBySide"]);
    }
}

#[test]
fn a_secret_that_masks_brackets_does_not_bring_a_second_annotation() {
    keeps_every_promise(109, &["Meets", "OneProcessOutgrows", "MultiLineSecret", "HasNoLaterStep", "Ghes"]);
}

//! Fixed scenarios in wrap mode. The Listeners start at 1 s and listen at 2 s.

use super::plan::*;
use super::world::{Harm, Outcome};
use super::wrap_driver::wrapped;
use crate::lifecycle::*;

const PLAIN: Shell = Shell { trap: false, job_control: false, forgetful: false, then: Then::Exits };
const TRAPPING: Shell = Shell { trap: true, ..PLAIN };

fn evicted_at_10s(programs: &[Program]) -> Plan {
    let mut plan = Plan { requests: vec![(secs(10), Request::Terminate)], ..Plan::default() };
    plan.command.programs = programs.to_vec();
    plan
}

#[test]
fn control_a_stopped_listener_hangs_sudo_and_gives_a_shell_147() {
    let job_control = Program::Shell(Shell { job_control: true, ..PLAIN });
    for (program, harm) in
        [(Program::Sudo, Harm::LeftStopped), (Program::Su, Harm::LeftStopped), (job_control, Harm::Status147)]
    {
        let harms = |gate| {
            let mut plan = evicted_at_10s(&[program]);
            plan.command.gate = gate;
            wrapped(plan).world.harms()
        };
        assert_eq!((harms(Gate::Sigstop), harms(Gate::Lease)), (vec![harm], vec![]));
    }
}

#[test]
fn an_idle_stop_takes_no_longer_than_the_script_does() {
    use Program::*;
    for outer in [Tini, DumbInit, Sudo, Su, Supervisord] {
        for shell in [PLAIN, TRAPPING] {
            let life = wrapped(evicted_at_10s(&[outer, Shell(shell)]));
            assert!(life.exit_code == Some(0) && life.world.now < millis(10_500), "{outer:?}{}", life.history());
        }
    }
}

#[test]
fn a_starting_listener_is_interrupted_only_once_it_would_exit_0() {
    for stop in (1010..1400).step_by(30) {
        let plan = evicted_at_10s(&[Program::Shell(PLAIN)]);
        let life = wrapped(Plan { requests: vec![(millis(stop), Request::Terminate)], ..plan });
        assert!(!life.world.runners[0].died_of_interrupt, "{stop} ms{}", life.history());
        assert!(life.world.registered == 0 && life.world.now < secs(2), "{stop} ms{}", life.history());
    }
}

#[test]
fn a_listener_that_never_starts_leaves_the_script_time_to_deregister() {
    let life = wrapped(Plan { start_takes: secs(9999), ..evicted_at_10s(&[Program::Shell(PLAIN)]) });
    assert!(life.world.runners[0].died_of_interrupt);
    assert_eq!((life.exit_code, life.world.registered), (Some(0), 0), "{}", life.history());
}

#[test]
fn after_a_relaunch_the_script_has_its_time_from_the_exit_of_the_new_listener() {
    // With no settings the stop ends after 28.75 s. These pauses put the new Listener's exit just before half of that.
    for pause in (13_800..14_100).step_by(50) {
        let mut plan = evicted_at_10s(&[Program::Shell(PLAIN)]);
        plan.command.relaunch_after = Some(millis(pause));
        let life = wrapped(plan);
        assert_eq!((life.world.runners.len(), life.world.registered), (2, 0), "{pause} ms{}", life.history());
    }
}

#[test]
fn two_listeners_both_finish_their_jobs_and_take_no_other() {
    // In the first case the two jobs end far apart. In the other cases the second job ends while the first Listener is
    // being interrupted.
    for second in [12_000, 8005, 8030] {
        let mut plan = evicted_at_10s(&[Program::Shell(TRAPPING)]);
        plan.command.listeners = 2;
        plan.jobs =
            [8000, second, 1000].map(|length| job(secs(5), millis(length), AbortResponse::StepNeedsKill)).into();
        let life = wrapped(plan);
        assert_eq!(life.world.outcomes, [Outcome::Succeeded, Outcome::Succeeded, Outcome::Queued], "{second} ms");
        assert!(life.world.processes[0].trap_ran && life.world.harms().is_empty());
    }
}

#[test]
fn a_retirement_kills_a_script_that_never_ends() {
    let mut plan =
        Plan { requests: Vec::new(), ..evicted_at_10s(&[Program::Shell(Shell { then: Then::Hangs, ..PLAIN })]) };
    plan.policy.idle_timeout = Some(secs(1));
    let life = wrapped(plan);
    assert_eq!((life.world.now.as_secs(), life.ending.unwrap().reason), (62, Reason::Idle));
}

#[test]
fn a_script_that_loops_over_ephemeral_runners_is_left_to_it_until_a_stop() {
    let mut plan = evicted_at_10s(&[Program::Shell(Shell { then: Then::StartsAgain, ..PLAIN })]);
    plan.registration.ephemeral = true;
    plan.jobs = vec![job(secs(2), secs(1), AbortResponse::StepNeedsKill); 2];
    let life = wrapped(Plan { requests: Vec::new(), ..plan.clone() });
    assert_eq!(life.world.outcomes, [Outcome::Succeeded; 2]);
    assert_eq!((life.lifecycle.phase(), life.lifecycle.wake_at()), (Phase::Idle, None));
    assert_eq!(wrapped(plan).exit_code, Some(0));
}

#[test]
fn before_any_listener_the_command_has_its_signal_at_once_and_its_own_status() {
    let mut plan = evicted_at_10s(&[Program::Shell(PLAIN)]);
    plan.command.configure_takes = secs(15);
    let life = wrapped(plan.clone());
    assert_eq!((life.world.now, life.exit_code, life.world.registered), (secs(10), Some(143), 1));
    plan.command.deregister = true;
    let life = wrapped(plan);
    assert_eq!((life.exit_code, life.world.registered), (Some(0), 0));
}

#[test]
fn a_retirement_does_not_wait_for_ever_for_a_listener_that_hangs_as_it_starts() {
    let mut plan = Plan { listener_hangs: true, requests: vec![(HOUR, Request::Abort)], ..Plan::default() };
    let looping = Program::Shell(Shell { then: Then::StartsAgain, ..Shell::default() });
    (plan.policy.max_age, plan.command.programs) = (Some(secs(2)), vec![Program::DumbInit, looping]);
    let life = wrapped(plan);
    assert!(life.exit_code.is_some() && life.world.now < secs(200), "{}", life.history());
}

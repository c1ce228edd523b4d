//! Wrap mode in front of each real launcher and each shape of script, stopped while idle, in mid-job and as a job
//! arrives.
//!
//! The soak draws most of these at random moments, but it only sees whether the runner was deregistered. Here each
//! script writes to a file, so the test also sees that a trap, or the line after the runner, ran exactly once.

use std::time::{Duration, Instant};
use std::{fs, thread};

use rig::launcher::Launcher;
use rig::{GitHub, Job, Outcome, Spec};

use crate::scene::*;

const LISTENER: &str = "bin/Runner.Listener run";
const TRAP_AND_WAIT: &str = "trap 'echo ran >>marks; exit 143' TERM\n./run.sh &\nwait $!\necho waited $? >>marks";
const NEXT_LINE: &str = "echo ran $? >>marks";
/// A shell gives this status to a child that SIGSTOP has stopped.
const STOPPED: &str = " 147";
/// This is less than the 30 s after which wrap mode gives up on a script, so that giving up fails the test.
const HANG: Duration = Duration::from_secs(20);
/// The time between a job's arrival and the stop, when they race.
const GAP: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
enum Moment {
    Idle,
    MidJob,
    JustBeforeAJob,
    JustAfterAJob,
}

/// Each stop must end the container with exit 0, lose no job and leave no session open. The entrypoint's scripts must
/// write "ran" to the file `marks` as many times as `marks` says, and must never see their runner as stopped.
fn stops_cleanly(title: &str, marks: usize, entrypoint: impl Fn(&Scene) -> Spec) {
    for moment in [Moment::Idle, Moment::MidJob, Moment::JustBeforeAJob, Moment::JustAfterAJob] {
        let scene = Scene::new();
        let runner = scene.pod.start(entrypoint(&scene));
        scene.github.wait_until_listening();
        let allowed: &[Outcome] = match moment {
            Moment::Idle => {
                scene.pod.evict();
                &[]
            }
            Moment::MidJob => {
                let step = scene.github.latch("step");
                scene.github.queue(Job::new(JOB).run(step.command()));
                step.wait_until_held();
                scene.drain(&runner);
                step.open();
                scene.github.wait_for_result(JOB);
                &[Outcome::Succeeded]
            }
            Moment::JustBeforeAJob => {
                scene.pod.evict();
                thread::sleep(GAP);
                scene.github.queue(Job::new(JOB).run("true"));
                &[Outcome::Succeeded, Outcome::Queued]
            }
            Moment::JustAfterAJob => {
                scene.github.queue(Job::new(JOB).run("true"));
                thread::sleep(GAP);
                scene.pod.evict();
                &[Outcome::Succeeded, Outcome::Queued]
            }
        };
        let has_exited = runner.exits_by(Instant::now() + HANG);
        let (written, verdict) =
            (fs::read_to_string(scene.home.join("marks")).unwrap_or_default(), scene.github.verdict());
        let context = format!("{title}, stopped at {moment:?}, wrote {written:?}\n{}", scene.github.timeline());
        assert!(has_exited, "it hangs: {context}");
        assert_eq!(runner.wait().code, 0, "{context}");
        assert_eq!(written.matches("ran").count(), marks, "{context}");
        assert!(!written.contains(STOPPED) && !runner.log().contains(&format!("error code:{STOPPED}")), "{context}");
        assert!(verdict.jobs.iter().all(|job| allowed.contains(&job.outcome)), "the job is lost: {context}");
        assert!(!verdict.runner(NAME).is_online(), "the session is still open: {context}");
    }
}

/// Returns a container that runs `command` in wrap mode, in the runner's home. The supervisor is not told where the
/// home is, and must find the runner itself.
fn wrapping(scene: &Scene, command: &[String]) -> Spec {
    let words = [SUPERVISOR, "--"].into_iter().chain(command.iter().map(String::as_str));
    scene.runner(words).without_env("RUNNER_HOME").cwd(scene.home.path())
}

/// Registers a persistent runner in the home, and then returns the same container as [`wrapping`].
fn registered(scene: &Scene, command: &[String]) -> Spec {
    let (url, token) = (GitHub::REPO_URL, scene.github.registration_token());
    let configure = format!("bin/Runner.Listener configure --unattended --url {url} --name {NAME} --token {token}");
    exits(&scene.pod.start(Spec::shell("configure", &configure).cwd(scene.home.path())), 0);
    wrapping(scene, command)
}

/// Writes a script to the home, and returns the command that runs it.
fn script(scene: &Scene, lines: &[&str]) -> Vec<String> {
    scene.home.write("entry.sh", &(lines.join("\n") + "\n"));
    vec!["bash".into(), "entry.sh".into()]
}

fn stops_cleanly_above_and_below_a_script(launcher: Launcher) {
    if let Some(need) = launcher.unmet_need() {
        return rig::say_skipped(&format!("it needs {need}"));
    }
    let as_its_user = |spec: Spec| if launcher.starts_as_root() { spec.as_root() } else { spec };
    for (title, lines) in [("above a trap", &[TRAP_AND_WAIT][..]), ("above a next line", &["./run.sh", NEXT_LINE])] {
        stops_cleanly(title, 1, |scene| {
            as_its_user(registered(scene, &launcher.command(&script(scene, lines).join(" "), &scene.home)))
        });
    }
    stops_cleanly("below a next line", 1, |scene| {
        let line = format!("'{}'", launcher.command(LISTENER, &scene.home).join("' '"));
        as_its_user(registered(scene, &script(scene, &[&line, NEXT_LINE])))
    });
}

#[test]
fn sudo() {
    stops_cleanly_above_and_below_a_script(Launcher::Sudo);
}

#[test]
fn su() {
    stops_cleanly_above_and_below_a_script(Launcher::Su);
}

#[test]
fn gosu() {
    stops_cleanly_above_and_below_a_script(Launcher::Gosu);
}

#[test]
fn tini() {
    stops_cleanly_above_and_below_a_script(Launcher::Tini);
}

#[test]
fn dumb_init() {
    stops_cleanly_above_and_below_a_script(Launcher::DumbInit);
}

#[test]
fn supervisord() {
    stops_cleanly_above_and_below_a_script(Launcher::Supervisord);
}

#[test]
fn supervisord_above_a_runner_that_ends_by_itself_after_its_job() {
    if rig::skip_without_programs(&["supervisord"]) {
        return;
    }
    stops_cleanly("above a JIT runner", 0, |scene| {
        wrapping(scene, &Launcher::Supervisord.command("./run.sh", &scene.home)).env(JIT, scene.github.jit_config(NAME))
    });
}

#[test]
fn the_runners_service_script() {
    if rig::real_runner() && rig::skip_without_programs(&["node"]) {
        return;
    }
    stops_cleanly("alone", 0, |scene| registered(scene, &["bash".into(), "bin/runsvc.sh".into()]));
    stops_cleanly("below a next line", 1, |scene| {
        registered(scene, &script(scene, &["bash bin/runsvc.sh", NEXT_LINE]))
    });
}

/// A Listener that has only just started dies of SIGINT. `runsvc.sh` would then launch it again, and `set -e` would end
/// the script before its next line.
#[test]
fn a_stop_that_meets_a_starting_listener_lets_it_exit_0() {
    if rig::real_runner() && rig::skip_without_programs(&["node"]) {
        return;
    }
    for line in ["bash bin/runsvc.sh", LISTENER, "RUNNER_MANUALLY_TRAP_SIG=1 ./run.sh"] {
        let scene = Scene::new();
        scene.home.start_slowly();
        let runner = scene.pod.start(registered(&scene, &script(&scene, &["set -e", line, NEXT_LINE])));
        runner.process("Runner.Listener");
        scene.pod.evict();
        exits(&runner, 0);
        let marks = fs::read_to_string(scene.home.join("marks")).unwrap_or_default();
        assert_eq!((marks.as_str(), scene.home.launches()), ("ran 0\n", 1), "{line}: {}", runner.log());
        assert!(!runner.log().contains("unknown error code"), "{line}: {}", runner.log());
    }
}

#[test]
fn run_sh_under_set_e_with_and_without_its_trap() {
    let lines = ["set -e", "trap 'echo failed $? >>marks' ERR", "./run.sh", NEXT_LINE];
    stops_cleanly("without its trap", 1, |scene| registered(scene, &script(scene, &lines)));
    stops_cleanly("with its trap", 1, |scene| {
        registered(scene, &script(scene, &lines)).env("RUNNER_MANUALLY_TRAP_SIG", "1")
    });
}

#[test]
fn a_shell_with_job_control_directly_above_the_listener() {
    stops_cleanly("set -m", 1, |scene| registered(scene, &script(scene, &["set -m", LISTENER, NEXT_LINE])));
}

//! Each way in which a runner ends: its exit code, and the names in its last event and its counters.

use rig::{Container, Fault, GitHub, Job, Launch, Signal, Spec, skip_on_real_runner};

use super::views::{RECORD_EVENTS, get};
use super::*;
use crate::fixtures::{by_pat, contents, put};
use crate::probes::ADDR;

/// Starts a container with the hook and the port that the test reads.
type Start<'a> = &'a dyn Fn(Spec) -> Container;
type Ending = fn(&Scene, Start) -> Container;

fn idle(scene: &Scene, runner: Container) -> Container {
    scene.status_in(&runner, "idle");
    scene.github.wait_until_listening();
    runner
}

fn signalled(runner: Container, signal: Signal) -> Container {
    runner.signal(signal);
    runner
}

fn exiting(scene: &Scene, start: Start, code: i32) -> Container {
    scene.home.on_every_launch(Launch::Exit(code));
    start(scene.token())
}

fn with_job(scene: &Scene, start: Start, script: &str) -> Container {
    scene.github.queue(Job::new(JOB).run(script));
    start(scene.jit())
}

/// Returns once the job is in a step that lasts until the latch opens.
fn busy(scene: &Scene, start: Start) -> (Container, rig::Latch) {
    let step = scene.github.latch("step");
    let runner = with_job(scene, start, &format!("exec {}", step.command()));
    step.wait_until_held();
    scene.status_in(&runner, "busy");
    (runner, step)
}

const ENDINGS: [(&str, Ending); 21] = [
    ("SIGTERM", |scene, start| signalled(idle(scene, start(by_pat(scene))), Signal::SIGTERM)),
    ("SIGINT", |scene, start| signalled(idle(scene, start(scene.jit())), Signal::SIGINT)),
    ("SIGQUIT", |scene, start| signalled(busy(scene, start).0, Signal::SIGQUIT)),
    ("prestop", |scene, start| {
        let (runner, step) = busy(scene, start);
        runner.exec([SUPERVISOR, "prestop", "--no-wait"]);
        scene.status_in(&runner, "draining");
        step.open();
        runner
    }),
    ("a notice", |scene, start| {
        let runner = idle(scene, start(scene.jit().env("RUNNER_STOP_NOTICE", "file:notice")));
        put(scene, "notice", "");
        runner
    }),
    ("an idle timeout", |scene, start| start(scene.jit().env("RUNNER_IDLE_TIMEOUT", "1"))),
    ("old age", |scene, start| start(scene.jit().env("RUNNER_MAX_AGE", "5"))),
    ("a job that never starts", |scene, start| {
        scene.home.on_launch(1, Launch::FreezeAfterJobMessage);
        scene.github.queue(Job::new(JOB).run("true"));
        start(scene.jit().env("RUNNER_PICKUP_TIMEOUT", "1"))
    }),
    ("a job that passes", |scene, start| with_job(scene, start, "true")),
    ("a job that fails", |scene, start| with_job(scene, start, "false")),
    ("a job that is cancelled", |scene, start| {
        let (runner, _step) = busy(scene, start);
        scene.github.cancel(JOB);
        runner
    }),
    ("the loss of docker", |scene, start| {
        let docker = scene.start_docker(scene.dockerd(&[]));
        let spec = scene.jit().env("DOCKER_HOST", format!("unix://{}", scene.docker_socket().display()));
        let runner = idle(scene, start(spec.env("DOCKER_ENABLED", "true")));
        docker.signal(Signal::SIGTERM);
        runner
    }),
    ("a deleted registration", |scene, start| {
        let runner = idle(scene, start(scene.token()));
        scene.github.delete_runner(NAME);
        runner
    }),
    ("a removal that is tried again", |scene, start| {
        scene.github.inject("DELETE", "/runners/", Fault::status(500).header("Retry-After", 0).times(1));
        signalled(idle(scene, start(by_pat(scene))), Signal::SIGTERM)
    }),
    ("an expired token", |scene, start| {
        let runner = idle(scene, start(scene.token()));
        scene.github.expire_tokens();
        signalled(runner, Signal::SIGTERM)
    }),
    ("a retryable error, then a fatal one", |scene, start| {
        scene.home.on_launch(1, Launch::Exit(2));
        exiting(scene, start, 1)
    }),
    ("a session conflict", |scene, start| exiting(scene, start, 5)),
    ("an outdated runner", |scene, start| exiting(scene, start, 7)),
    ("the command's exit", |scene, start| {
        scene.github.queue(Job::new(JOB).run("true"));
        let spec = scene.runner([SUPERVISOR, "--", "sh", "-c", "runner/run.sh; exit 3"]);
        start(spec.env(JIT, scene.github.jit_config(NAME)))
    }),
    ("a failed start", |scene, start| {
        let never_ready = format!("{}/never-ready", scene.github.direct_url());
        start(scene.jit().env("RUNNER_READY_URL", never_ready).env("RUNNER_READY_TIMEOUT", "1"))
    }),
    ("a rejected credential", |scene, start| start(by_pat(scene).env("GITHUB_PAT", format!("not-{}", GitHub::PAT)))),
];

fn facts_of(title: &str, ending: Ending) -> Facts {
    let (scene, mut facts) = (Scene::new(), Facts::default());
    let (last_event, record) = (scene.github.latch("stopped"), put(&scene, "termination-log", ""));
    let hook = format!("{RECORD_EVENTS}; [ $RUNNER_EVENT != stopped ] || {}", last_event.command());
    let runner = ending(&scene, &|spec| {
        let spec = spec.env("RUNNER_EVENT_HOOK", &hook).env("RUNNER_EVENT_HOOK_TIMEOUT", "10m");
        scene.pod.start(spec.env(ADDR, "127.0.0.1:0"))
    });
    last_event.wait_until_held();
    for (series, value) in get(&runner, "/metrics").1.lines().filter_map(|line| line.rsplit_once(' ')) {
        if series.starts_with("runner_supervisor_") && series.contains("_total") && value != "0" {
            facts.note(format!("{title}: counts {series}"));
        }
    }
    last_event.open();
    facts.note(format!("{title}: exit {}", runner.wait().code));
    facts.note(format!("{title}: the record begins {:?}", fs::read_to_string(record).unwrap().split(':').next()));
    for event in json_lines(&contents(&scene, "home/events")) {
        for field in ["reason", "exit_code", "registration", "result", "reported", "attempt"] {
            event.get(field).inspect(|value| facts.note(format!("{title}: {} has {field} = {value}", event["event"])));
        }
    }
    facts
}

#[test]
fn each_ending_has_its_exit_code_and_its_names() {
    if skip_on_real_runner("only the stand-in exits on order") {
        return;
    }
    // A few at a time, since most of them wait.
    let facts = std::thread::scope(|scope| {
        let play = |some: &[(&str, Ending)]| Vec::from_iter(some.iter().flat_map(|each| facts_of(each.0, each.1).0));
        let threads = Vec::from_iter(ENDINGS.chunks(6).map(|some| scope.spawn(move || play(some))));
        Facts(threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect())
    });
    facts.include_those_of("endings.txt");
}

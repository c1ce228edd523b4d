//! Situations in which a job runs each kind of step.

use std::fs;

use crate::recordings::Recording;
use crate::recordings::stage::{JOB, Stage};
use crate::{Job, Signal, Step};

pub fn job(stage: &Stage) -> Recording {
    let runner = stage.start_persistent();
    stage.github.wait_until_listening();
    stage.github.queue(Job::new(JOB).run("true"));
    stage.wait_for_idle_poll(2);
    stage.interrupt_and_record(&runner)
}

pub fn job_fails(stage: &Stage) -> Recording {
    stage.run_job(Job::new(JOB).run("false").run("true").step(always()))
}

/// A file stands where the Worker wants to make the workspace.
pub fn set_up_fails(stage: &Stage) -> Recording {
    fs::create_dir(stage.home.join("_work")).expect("the home is writable");
    stage.home.write("_work/repo", "");
    stage.run_job(Job::new(JOB).run("true"))
}

pub fn continue_on_error(stage: &Stage) -> Recording {
    stage.run_job(Job::new(JOB).step(forgiven()).run("true"))
}

pub fn masked_secret(stage: &Stage) -> Recording {
    let secret = "{\n  \"account\": \"deployer\",\n  \"scopes\": [\n    \"write\"\n  ]\n}";
    stage.run_job(Job::new(JOB).secret(secret).run("true").step(forgiven()).step(always()))
}

/// The background step `server` runs beside `client`, and a wait step waits for it. The background step `late` fails,
/// and only the runner's implicit wait at the end of the job waits for it.
pub fn background_steps(stage: &Stage) -> Recording {
    let after = |file| format!("until [ -e {file} ]; do sleep 0.05; done");
    let job = Job::new(JOB)
        .step(Step::new("server", after("served")).background())
        .step(Step::new("client", "touch served"))
        .step(Step::wait_all("wait"))
        .step(Step::new("late", format!("{}; false", after("tidied"))).background())
        .step(Step::new("tidy", "touch tidied").when("always()"));
    stage.run_job(job)
}

pub fn completed_hook(stage: &Stage) -> Recording {
    stage.home.write("hook.sh", "true");
    stage.home.write(".env", &format!("ACTIONS_RUNNER_HOOK_JOB_COMPLETED={}\n", stage.home.join("hook.sh").display()));
    stage.run_job(Job::new(JOB).run("true"))
}

pub fn composite(stage: &Stage) -> Recording {
    let composite = |first: &str| {
        let later = "{shell: bash, run: echo skipped}, {shell: bash, if: always(), run: echo tidied}";
        format!("runs: {{using: composite, steps: [{first}, {later}]}}")
    };
    let files = [
        ("outer/action.yml", &*composite("{uses: ./inner}")),
        ("inner/action.yml", &composite("{shell: bash, run: exit 1}")),
    ];
    stage.run_job(checkout(&files).step(Step::uses("outer", "./outer")).step(always()))
}

pub fn composite_sigterm(stage: &Stage) -> Recording {
    let (runner, step) = (stage.start_ephemeral(), stage.github.latch("step"));
    // A step that died at once could be over before the job, which cancels it second, has logged that.
    let script = format!("die() {{ sleep 0.5; exit 1; }}; trap die INT; {} &>/dev/null & wait", step.command());
    let steps = format!(r#"{{shell: bash, run: "{script}"}}, {{shell: bash, run: echo skipped}}"#);
    let files = [("action/action.yml", &*format!("runs: {{using: composite, steps: [{steps}]}}"))];
    stage.github.queue(checkout(&files).step(Step::uses("action", "./action")).step(always()));
    step.wait_until_held();
    runner.process("Runner.Worker").signal(Signal::SIGTERM);
    stage.record(&runner)
}

pub fn post_step(stage: &Stage) -> Recording {
    let files = [("js/action.yml", "runs: {using: node20, main: main.js, post: main.js}"), ("js/main.js", "")];
    stage.run_job(checkout(&files).step(Step::uses("js", "./js")))
}

fn always() -> Step {
    Step::new("tidy", "true").when("always()")
}

fn forgiven() -> Step {
    Step::new("forgiven", "false").continue_on_error()
}

/// A job whose first step writes these files to the workspace.
fn checkout(files: &[(&str, &str)]) -> Job {
    let write = |(path, content): &(&str, &str)| format!("mkdir -p $(dirname {path}); echo '{content}' >{path}\n");
    Job::new(JOB).step(Step::new("checkout", files.iter().map(write).collect::<String>()))
}

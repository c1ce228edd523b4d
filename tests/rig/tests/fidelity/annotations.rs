//! What reaches GitHub as an annotation.

use rig::{Job, Outcome};

use crate::bench::*;

#[test]
fn a_steps_errors_become_annotations_up_to_ten_and_not_while_commands_are_stopped() {
    let bench = Bench::new();
    let _runner = bench.pod.start(bench.jit_listener());
    let job = Job::new("build")
        .run("echo '::error title=A title::first' >&2; echo summed up >>\"$GITHUB_STEP_SUMMARY\"")
        .run("echo ::stop-commands::a-token; echo ::error::unheard; echo ::a-token::")
        .run("seq -f '::error::%g' 11");
    bench.github.queue(job);
    bench.github.wait_for_result("build");
    let verdict = bench.github.verdict();
    let errors = verdict.job("build").annotations.iter().filter(|annotation| annotation.is_error);
    assert_eq!(errors.map(|error| error.message.as_str()).collect::<Vec<_>>().join(" "), "first 1 2 3 4 5 6 7 8 9 10");
    assert_eq!(verdict.job("build").summary, "summed up\n");
}

#[test]
fn a_killed_workers_stderr_becomes_the_only_annotation() {
    let bench = Bench::new();
    let _runner = bench.pod.start(bench.jit_listener());
    let last_words = "echo last words >/proc/$PPID/fd/2; kill -KILL $PPID";
    bench.github.queue(Job::new("build").run("echo ::error::lost").run(last_words));
    assert_eq!(bench.github.wait_for_result("build"), Outcome::Failed);
    let verdict = bench.github.verdict();
    assert_eq!(
        verdict.job("build").annotations,
        [rig::github::Annotation { is_error: true, message: "last words".into() }]
    );
    assert_eq!(verdict.job("build").steps, []);
}

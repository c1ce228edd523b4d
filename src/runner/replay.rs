//! Tests that replay the output of real runners, recorded in `tests/data/recordings`, through the parsers.
//!
//! Only the recordings from 2.336.0 on keep the Listener's entries about its own shutdown. That older versions write
//! them too is taken from the runner's source.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::ExitStatus;

use super::home::{Refusal, refusal};
use super::logs::proof::{self, Proof};
use super::logs::texts::{self, OLDEST_SUPPORTED, command, worker};
use super::logs::{Entry, ListenerTrace, WorkerTrace};
use super::watch::{PendingMessages, PerfLine};
use crate::lifecycle::Cancellation;
use crate::os::Captured;

/// The summary that each recorded situation must produce, in every runner version. A `ghes-` situation that is not
/// listed must match the situation of the same name without that prefix.
const EXPECTED: &[(&str, &str)] = &[
    ("idle-stop", ""),
    ("perf-unwritable", "no perf"),
    ("run-full-disk", "no log, no perf, no session"),
    ("perf-dir-deleted", "no perf, dropped"),
    ("session-outage", ""),
    ("poll-outage", "disconnected, reconnected, succeeded"),
    ("deleted-before-start", "no session, deleted"),
    ("deleted-404", "deleted"),
    // This version logs a bare 404, which a proxy may also answer during an outage.
    ("2.319.1/deleted-404", "disconnected"),
    ("deleted-401", "disconnected, deleted"),
    // The recording ends after the first refusal, and only a series of refusals shows a deletion.
    ("ghes-deleted-401", "disconnected"),
    ("deleted-mid-job", "deleted, told, a step failed, canceled"),
    ("acquire-refused", "dropped"),
    ("acquire-fails", "dropped"),
    ("first-renewal-refused", "dropped"),
    ("message-during-update", "dropped"),
    ("job", "succeeded"),
    ("job-fails", "a step failed, failed"),
    ("set-up-fails", "failed"),
    ("continue-on-error", "forgiven, succeeded"),
    ("masked-secret", "forgiven, succeeded"),
    ("background-steps", "a step failed, failed"),
    ("composite", "a step failed, failed"),
    ("composite-sigterm", "shut down, a step failed, canceled"),
    ("post-step", "succeeded"),
    ("completed-hook", "succeeded"),
    ("cancelled", "told, a step failed, canceled"),
    ("listener-sigint", "told, shut down, a step failed, failed"),
    ("worker-sigterm", "shut down, a step failed, failed"),
    ("worker-killed", "reported by the Listener"),
    ("worker-dies-at-once", "reported by the Listener"),
    ("worker-full-disk", "reported by the Listener"),
    ("job-fills-disk", "reported by the Listener"),
    // No perf line shows what became of the job message, so the message stays pending until the pickup timeout.
    ("worker-dies-unsent", "pending, unreported"),
    ("worker-killed-unreported", "unreported"),
    ("report-retried", "succeeded"),
    ("report-refused", "unreported"),
    ("report-fails", "unreported"),
    ("job-ended-by-github", "dismissed, told, a step failed, unreported"),
];

/// The texts that no recording shows.
const UNRECORDED: &[&str] = &[
    // Recordings have no step's log. The scenario tests have a real Worker write it.
    texts::page::ERROR,
    // Recordings are trimmed of this line. The scenario tests have a real Listener write it.
    texts::listener::INTERRUPTED,
    // Taken from the runner's source.
    worker::SET_UP_CANCELLED,
    // Taken from the runner's source. The step exists only in a job with containers.
    worker::STOP_CONTAINERS,
    // Taken from the runner's source. One seed of the soak test makes a real Worker write this text.
    worker::UPLOAD_FAILED,
    // Recordings are trimmed of this variable. The scenario tests have a real Worker log it.
    texts::job::COMPOSITE_ANNOTATIONS,
    // This prefix begins every line when the whole log is copied to stdout. The scenario tests set the variable that
    // turns the copy on.
    command::TRACE,
];

struct Recording {
    version: String,
    situation: String,
    text: String,
}

impl Recording {
    fn section(&self, name: &str) -> impl Iterator<Item = &str> {
        let header = format!("== {name}");
        self.text.lines().skip_while(move |line| *line != header).skip(1).take_while(|line| !line.starts_with("== "))
    }

    fn listener(&self, mut after_each_line: impl FnMut(&ListenerTrace)) -> ListenerTrace {
        let mut trace = ListenerTrace::default();
        for line in self.section("listener") {
            trace.log_line(line);
            after_each_line(&trace);
        }
        trace
    }

    fn worker(&self, mut after_each_line: impl FnMut(&str, &WorkerTrace)) -> WorkerTrace {
        let mut trace = WorkerTrace::default();
        for line in self.section("worker") {
            trace.log_line(line);
            after_each_line(line, &trace);
        }
        trace
    }

    fn is_of_a_command(&self) -> bool {
        ["configure", "remove"].iter().any(|verb| self.situation.starts_with(verb))
    }

    fn summary(&self) -> String {
        let (mut disconnected, mut announced) = (false, false);
        let listener = self.listener(|trace| {
            disconnected |= trace.polls.failure().is_some();
            announced |= trace.message_pending;
            assert!(announced || trace.handovers == 0, "{self}: a Worker came unannounced");
        });
        let (worker, handover) = (self.worker(|_, _| {}), listener.handover(1));
        let perf = Vec::from_iter(self.section("perf").filter_map(PerfLine::parse));
        let mut pending_messages = PendingMessages::default();
        pending_messages.update(&perf, listener.dropped, 1);
        let report = handover.map(|handover| match proof::of_report(&worker, handover) {
            Some(Proof::ByWorker(result)) => result.unwrap_or_default(),
            Some(Proof::ByListener) => "reported by the Listener".into(),
            None => "unreported".into(),
        });
        let failure = listener.polls.failure();
        let findings = [
            (listener.version.is_none(), "no log"),
            (perf.is_empty(), "no perf"),
            (!listener.listening, "no session"),
            (listener.listening && listener.uses_broker == self.situation.starts_with("ghes-"), "wrong flow"),
            (disconnected, "disconnected"),
            (disconnected && failure.is_none(), "reconnected"),
            (listener.registration_gone || failure.is_some_and(|failure| failure.registration_unknown), "deleted"),
            (listener.message_pending || pending_messages.count > 0, "pending"),
            (listener.dropped > 0, "dropped"),
            (handover.is_some_and(|handover| !handover.finished), "unfinished"),
            (handover.is_some_and(|handover| handover.dismissed), "dismissed"),
            (worker.told_to_cancel, "told"),
            (worker.cancellation() == Cancellation::Underway, "shut down"),
            (worker.forgiven > 0, "forgiven"),
            (worker.failed, "a step failed"),
        ];
        let found = findings.into_iter().filter(|(found, _)| *found).map(|(_, finding)| finding);
        Vec::from_iter(found.chain(report.as_deref())).join(", ")
    }
}

impl std::fmt::Display for Recording {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{}", self.version, self.situation)
    }
}

fn recordings() -> Vec<Recording> {
    let list = |dir: &Path| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let name = |name: Option<&std::ffi::OsStr>| name.unwrap().to_str().unwrap().to_owned();
    let versions =
        list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/recordings")).filter(|path| path.is_dir());
    let read = |path: std::path::PathBuf| Recording {
        version: name(path.parent().unwrap().file_name()),
        situation: name(path.file_stem()),
        text: fs::read_to_string(path).unwrap(),
    };
    versions.flat_map(|dir| list(&dir)).map(read).collect()
}

fn of_situation(situation: &str) -> Vec<Recording> {
    let found = Vec::from_iter(recordings().into_iter().filter(|recording| recording.situation == situation));
    assert!(!found.is_empty(), "{situation} is not recorded");
    found
}

fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map(|number| number.parse().unwrap()).collect()
}

#[test]
fn three_versions_are_recorded_from_the_oldest_supported_on() {
    let versions = BTreeSet::from_iter(recordings().iter().map(|recording| numbers(&recording.version)));
    assert!(versions.len() >= 3 && *versions.first().unwrap() == OLDEST_SUPPORTED, "{versions:?}");
    for recording in of_situation("idle-stop") {
        assert_eq!(recording.listener(|_| {}).version.unwrap()[..], numbers(&recording.version));
    }
}

#[test]
fn each_situation_is_seen_for_what_it_was() {
    let expected =
        |situation: &str| EXPECTED.iter().find(|(listed, _)| *listed == situation).map(|&(_, summary)| summary);
    let wrong = recordings().into_iter().filter(|recording| !recording.is_of_a_command()).filter_map(|recording| {
        let expected = expected(&recording.to_string())
            .or(expected(&recording.situation))
            .or(expected(recording.situation.trim_start_matches("ghes-")));
        let found = recording.summary();
        (Some(found.as_str()) != expected).then(|| format!("{recording}: {found:?}, not {expected:?}\n"))
    });
    assert_eq!(String::from_iter(wrong), "");
}

/// A log may be missing, or end at any line on a full disk.
#[test]
fn no_beginning_of_the_listeners_log_proves_a_report_that_was_not_made() {
    let unreported = Vec::from_iter(recordings().into_iter().filter(|each| each.summary().ends_with("unreported")));
    assert!(unreported.len() >= 4);
    for recording in unreported {
        for worker in [recording.worker(|_, _| {}), WorkerTrace::default()] {
            recording.listener(|trace| {
                assert_eq!(proof::of_report(&worker, trace.handover(1).unwrap_or_default()), None, "{recording}");
            });
        }
    }
}

#[test]
fn either_log_alone_proves_an_ordinary_report() {
    for recording in of_situation("job-fails") {
        let failed = Some(Proof::ByWorker(Some("failed".into())));
        assert_eq!(proof::of_report(&recording.worker(|_, _| {}), Default::default()), failed);
        assert_eq!(proof::of_report(&WorkerTrace::default(), recording.listener(|_| {}).handover(1).unwrap()), failed);
    }
}

#[test]
fn each_kind_of_step_is_read_from_the_job_message() {
    for (situation, expected) in [
        ("masked-secret", "plain, may fail, runs anyway"),
        ("continue-on-error", "may fail, plain"),
        ("background-steps", "background, plain, plain, background, runs anyway"),
    ] {
        for recording in of_situation(situation) {
            let message = recording.worker(|_, _| {}).message;
            let kinds = message.steps.iter().map(|step| match step {
                _ if step.obscured || step.name.is_empty() => "unknown",
                _ if step.may_fail => "may fail",
                _ if step.runs_anyway => "runs anyway",
                _ if step.background => "background",
                _ => "plain",
            });
            assert_eq!(
                (Vec::from_iter(kinds).join(", "), message.cancels_a_step),
                (expected.into(), false),
                "{recording}"
            );
            let job = message.identity;
            let identity = [job.name, job.key, job.repository, job.workflow, job.run_id, job.run_attempt];
            assert_eq!(identity.map(Option::unwrap), ["build", "job", "org/repo", "rig", "1", "1"], "{recording}");
        }
    }
}

#[test]
fn post_steps_and_the_completed_hook_are_no_main_steps() {
    for (situation, expected) in [("post-step", &[true, true, false][..]), ("completed-hook", &[true, false])] {
        for recording in of_situation(situation) {
            let mut main = Vec::new();
            recording
                .worker(|line, trace| main.extend(line.contains(worker::STEP_BEGINS).then_some(trace.in_main_step)));
            assert_eq!(main, expected, "{recording}");
        }
    }
}

#[test]
fn a_nested_composite_action_is_known_with_the_one_round_it() {
    for recording in of_situation("composite") {
        let mut at_failure = None;
        recording.worker(|_, trace| {
            at_failure = at_failure.take().or(trace.composite_failed.then(|| trace.actions.clone()));
        });
        let loaded = at_failure
            .unwrap()
            .into_iter()
            .map(|(dir, present)| (dir.unwrap().file_name().unwrap().to_owned(), present));
        assert_eq!(Vec::from_iter(loaded), [("outer".into(), true), ("inner".into(), true)], "{recording}");
    }
}

#[test]
fn each_ending_of_configure_is_told_apart() {
    for recording in recordings().iter().filter(|each| each.situation.starts_with("configure-")) {
        let output = Vec::from_iter(recording.section("stdout").chain(recording.section("stderr"))).join("\n");
        let found = refusal(&Captured { status: ExitStatus::default(), output });
        let right = match (recording.situation.as_str(), &found) {
            ("configure-full-disk", Refusal::Other(cause)) => {
                cause.contains("No space left on device") && !cause.contains(" at ")
            }
            ("configure-bad-token" | "configure-expired-token" | "configure-forbidden", Refusal::TokenRejected(_))
            | ("configure-bad-group" | "configure-invalid", Refusal::Invalid(_)) => true,
            ("configure-rate-limited", Refusal::Other(cause)) => cause.contains(command::RATE_LIMIT),
            _ => false,
        };
        assert!(right, "{recording}: {found:?}");
    }
}

#[test]
fn each_text_is_in_a_recording_and_in_none_before_its_first_version() {
    let recordings = recordings();
    let shows = |recording: &Recording, group, words: &str| match group {
        "source" => recording.text.lines().filter_map(Entry::parse).any(|entry| entry.source == words),
        "job" => recording.section("worker").any(|line| line.contains(&format!("\"{words}"))),
        "perf" | "listener" | "worker" => recording.section(group).any(|line| line.contains(words)),
        "poll" => recording.section("listener").any(|line| line.contains(words)),
        _ => recording.text.contains(words),
    };
    let mut unrecorded = Vec::new();
    // The names of programs and files are skipped, since every test with a real runner checks them.
    for &(group, since, words) in texts::ALL.iter().filter(|(group, ..)| *group != "name") {
        let showing = recordings.iter().filter(|recording| shows(recording, group, words));
        match showing.map(|recording| numbers(&recording.version)).min() {
            Some(oldest) => assert!(oldest >= numbers(since), "{words:?} is older than {since}"),
            None => unrecorded.push(words),
        }
    }
    assert_eq!(unrecorded, UNRECORDED);
}

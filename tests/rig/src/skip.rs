//! How a test says that it cannot run.
//!
//! Cargo runs each test binary through `.cargo/count-skips`, which then reports the test as ignored and not as passed.
//! With `RIG_STRICT=1` the test fails instead. With `RIG_STRICT=machine` it fails if the machine lacks something, and
//! is still skipped if it is meant for the other kind of runner, or the other message flow.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs, thread};

use crate::recordings::Version;
use crate::{Queue, pod, real_runner, setting};

/// Why a test is skipped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Machine,
    /// The test is meant for other settings of the rig, such as the other kind of runner.
    Selection,
}

/// Panics if `RIG_STRICT` forbids skipping for something that the machine lacks. This is for callers that count their
/// own skips, such as the soak.
#[track_caller]
pub(crate) fn refuse_if_strict(why: &str) {
    assert_allowed(Cause::Machine, why);
}

#[track_caller]
fn assert_allowed(cause: Cause, why: &str) {
    let is_allowed = match setting("RIG_STRICT").as_deref() {
        None | Some("0") => true,
        Some("machine") => cause == Cause::Selection,
        Some("1") => false,
        Some(other) => panic!("RIG_STRICT is 0, 1 or machine, not {other}"),
    };
    assert!(is_allowed, "RIG_STRICT forbids this skip: {why}");
}

#[track_caller]
fn skip(cause: Cause, why: &str) {
    assert_allowed(cause, why);
    let thread = thread::current();
    match setting("RIG_SKIPS") {
        Some(path) => {
            // The harness names each thread after its test.
            let test = thread.name().expect("a test skips on its own thread");
            let line = format!("{test}\t{}\n", why.replace('\n', " "));
            let file = fs::File::options().append(true).open(path);
            file.and_then(|mut file| file.write_all(line.as_bytes())).expect("RIG_SKIPS is writable");
        }
        // The test harness captures `eprintln!`, but not a direct write to stderr.
        None => _ = writeln!(io::stderr(), "SKIPPED {}: {why}", thread.name().unwrap_or("a test")),
    }
}

#[track_caller]
fn skip_if(condition: bool, cause: Cause, why: &str) -> bool {
    if condition {
        skip(cause, why);
    }
    condition
}

/// Records that the calling test, or a part of it, cannot run on this machine.
#[track_caller]
pub fn say_skipped(why: &str) {
    skip(Cause::Machine, why);
}

/// Records a skip and returns true if the real runner is in use. Call it as `if skip_on_real_runner(..) { return; }`.
#[must_use]
#[track_caller]
pub fn skip_on_real_runner(why: &str) -> bool {
    skip_if(real_runner(), Cause::Selection, &format!("on the real runner, {why}"))
}

/// Records a skip and returns true if the stand-in is in use, and not the [`real_runner`].
#[must_use]
#[track_caller]
pub fn skip_on_stand_in(why: &str) -> bool {
    skip_if(!real_runner(), Cause::Selection, why)
}

/// Records a skip and returns true if the real runner is older than `first`, the first version that has what the test
/// needs.
#[must_use]
#[track_caller]
pub fn skip_before_version(first: [u32; 3]) -> bool {
    let first = Version(first);
    skip_if(Version::under_test() < first, Cause::Selection, &format!("it needs runner {first}"))
}

/// Records a skip and returns true if `RIG_QUEUE` is `ghes`.
#[must_use]
#[track_caller]
pub fn skip_on_ghes(why: &str) -> bool {
    skip_if(Queue::from_environment() == Queue::Ghes, Cause::Selection, &format!("on GHES, {why}"))
}

/// Records a skip and returns true unless [`pod::root_allowed`].
#[must_use]
#[track_caller]
pub fn skip_without_root() -> bool {
    skip_if(!pod::root_allowed(), Cause::Machine, "it needs root and namespaces")
}

/// Records a skip and returns true unless [`pod::cgroup::allowed`].
#[must_use]
#[track_caller]
pub fn skip_without_memory_limits() -> bool {
    skip_if(!pod::cgroup::allowed(), Cause::Machine, "it needs root, and a memory cgroup of its own")
}

/// Records a skip and returns true unless a container can have a memory limit under cgroup v2.
#[must_use]
#[track_caller]
pub fn skip_without_cgroup_v2() -> bool {
    skip_if(!pod::cgroup::is_v2(), Cause::Selection, "it needs cgroup v2, which `.ci/run cgroup-v2` boots")
        || skip_without_memory_limits()
}

/// Records a skip and returns true if any of these programs is not on a container's PATH.
#[must_use]
#[track_caller]
pub fn skip_without_programs(names: &[&str]) -> bool {
    let missing = Vec::from_iter(names.iter().copied().filter(|name| find_program(name).is_none()));
    skip_if(!missing.is_empty(), Cause::Machine, &format!("it needs {} to be installed", missing.join(" and ")))
}

pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(pod::SYSTEM_PATH).map(|dir| dir.join(name)).find(|path| path.is_file())
}

//! How a test says that it cannot run.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, thread};

use crate::{pod, real_runner};

/// Says that the calling test, or a part of it, cannot run here.
pub fn say_skipped(why: &str) {
    let thread = thread::current();
    let test = thread.name().unwrap_or("a test");
    // The test harness captures `eprintln!`, but not this.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: {why}");
}

/// True, after saying so on stderr, if the calling test cannot run: `if skip_on_real_runner(..) { return; }`.
#[must_use]
pub fn skip_on_real_runner(why: &str) -> bool {
    if real_runner() {
        say_skipped(&format!("on the real runner, {why}"));
    }
    real_runner()
}

/// True, after saying so, unless [`pod::root_allowed`].
#[must_use]
pub fn skip_without_root() -> bool {
    if !pod::root_allowed() {
        say_skipped("it needs root and namespaces");
    }
    !pod::root_allowed()
}

/// True, after saying so, if one of these programs is not on a container's PATH.
#[must_use]
pub fn skip_without_programs(names: &[&str]) -> bool {
    let missing = names.iter().find(|name| find_program(name).is_none());
    missing.inspect(|name| say_skipped(&format!("{name} is not installed"))).is_some()
}

pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    env::split_paths(pod::SYSTEM_PATH).map(|dir| dir.join(name)).find(|path| path.is_file())
}

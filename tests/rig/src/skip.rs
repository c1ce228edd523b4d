//! How a test says that it cannot run.

use std::io::{self, Write};
use std::thread;

use crate::real_runner;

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

//! One record of what the mock, the kubelet and the containers did, in order.

use std::fmt::{self, Display};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// A log of timed lines that a mock GitHub and its pods share. Each line names its source: `github`, `http`, `kubelet`,
/// or `NAME.out`, `NAME.err` and `NAME.exec` for each container.
#[derive(Clone)]
pub struct Timeline(Arc<Mutex<Record>>);

struct Record {
    start: Instant,
    lines: Vec<String>,
    followed: fn(&str) -> bool,
    shown: bool,
}

impl Timeline {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(Record {
            start: Instant::now(),
            lines: Vec::new(),
            followed: |_| false,
            shown: false,
        })))
    }

    pub fn note(&self, source: &str, text: impl Display) {
        let mut record = self.lock();
        let seconds = record.start.elapsed().as_secs_f64();
        let line = format!("{seconds:8.3}  {source:<11} {text}");
        if (record.followed)(source) {
            println!("{line}");
        }
        record.lines.push(line);
    }

    /// Starts the clock anew, and from now on prints the lines of the chosen sources as they come.
    pub fn follow(&self, sources: fn(&str) -> bool) {
        let mut record = self.lock();
        (record.start, record.followed) = (Instant::now(), sources);
    }

    #[track_caller]
    pub(crate) fn give_up(&self, what: &str) -> ! {
        self.lock().shown = true;
        panic!("gave up waiting for {what}\n{self}");
    }

    pub(crate) fn show_if_panicking(&self) {
        if std::thread::panicking() && !std::mem::replace(&mut self.lock().shown, true) {
            eprintln!("{self}");
        }
    }

    fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "timeline:\n{}", self.lock().lines.join("\n"))
    }
}

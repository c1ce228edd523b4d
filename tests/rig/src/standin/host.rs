//! What the Listener and the Worker both have: the runner's home (`root`), terminal output, the log in `_diag` and the
//! perf file. Also their helpers for pauses, timestamps and the environment.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use super::exception::Exception;
use super::log::Log;
use super::{Before, Script};
use crate::http::client::{CANCEL_CHECK, Cancel};
use crate::setting;

pub struct Host {
    pub root: PathBuf,
    pub script: Script,
    pub log: Log,
    pub started: Instant,
    /// The perf file's path. The lock lets one thread write at a time, so a write that blocks holds up the other
    /// threads.
    perf_log: Option<Mutex<PathBuf>>,
}

impl Host {
    /// Opens the process's log and loads the test's script. `kind` is `Runner` or `Worker`. The perf file's directory
    /// is created here, and is not created again if it is deleted.
    pub fn open(kind: &'static str) -> Result<&'static Self, Exception> {
        let root = root();
        let log = Log::open(&root, kind)?;
        let perf_dir = setting("RUNNER_PERFLOG").map(PathBuf::from).filter(|dir| {
            let created = if dir.is_dir() { Ok(()) } else { fs::create_dir_all(dir) };
            created.inspect_err(|error| log.exception("HostContext", &Exception::of_file(error, dir))).is_ok()
        });
        let perf_log = perf_dir.map(|dir| Mutex::new(dir.join(format!("{kind}.perf"))));
        Ok(Box::leak(Box::new(Self { script: Script::load(&root), root, log, started: Instant::now(), perf_log })))
    }

    /// Logs a line and prints it on stdout. Blocks if stdout is full, and ignores a closed stdout.
    pub fn print_line(&self, line: &str) {
        self.log.info("Terminal", &format!("WRITE LINE: {line}"));
        write_line(io::stdout(), line);
    }

    pub fn print_with_time(&self, line: &str) {
        self.print_line(&format!("{}: {line}", timestamp()));
    }

    pub fn print_error(&self, line: &str) {
        self.log.error("Terminal", &format!("WRITE ERROR: {line}"));
        write_line(io::stderr(), line);
    }

    /// Appends a line to the perf file, which is opened and closed each time. Blocks if the open or the write blocks. A
    /// failure is only logged.
    pub fn perf(&self, counter: &str) {
        let Some(Ok(path)) = self.perf_log.as_ref().map(Mutex::lock) else { return };
        let line = format!("{counter}:{}\n", precise_timestamp());
        let file = File::options().create(true).append(true).open(&*path);
        if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
            self.log.exception("HostContext", &Exception::of_file(&error, &path));
        }
    }

    /// Pauses before a retry.
    pub fn delay(&self, seconds: f64, cancelled: Cancel) -> Result<(), Exception> {
        self.wait(Before::Retry, seconds, cancelled)
    }

    /// Pauses for `seconds`, or for a hundredth of that if the test has hurried this kind of pause.
    pub fn wait(&self, before: Before, seconds: f64, cancelled: Cancel) -> Result<(), Exception> {
        let divisor = if self.script.is_hurried(before) { 100 } else { 1 };
        pause(Duration::from_secs_f64(seconds) / divisor, cancelled).then_some(()).ok_or_else(Exception::cancellation)
    }
}

/// A random pause in seconds, in whole milliseconds as in the real runner.
pub fn random_seconds(least: u32, most: u32) -> f64 {
    f64::from(fastrand::u32(least * 1000..most * 1000)) / 1000.0
}

/// Sleeps for `length`. Returns false if the sleep was cancelled.
pub fn pause(length: Duration, cancelled: Cancel) -> bool {
    let end = Instant::now() + length;
    while !cancelled() {
        match end.checked_duration_since(Instant::now()) {
            Some(left) => thread::sleep(left.min(CANCEL_CHECK)),
            None => return true,
        }
    }
    false
}

/// The current time, in the form `2026-01-31 23:59:59Z`.
pub fn timestamp() -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    now.to_string().replace('T', " ")
}

/// The current time in RFC 3339, with .NET's seven decimals.
pub fn precise_timestamp() -> String {
    let now = humantime::format_rfc3339_nanos(SystemTime::now()).to_string();
    format!("{}Z", &now[..now.len() - "00Z".len()])
}

pub fn is_enabled(variable: &str) -> bool {
    setting(variable).is_some_and(|value| ["1", "true", "$true"].contains(&&*value.to_lowercase()))
}

/// Loads the home's `.env`, which overrides the inherited environment. The file has no quoting or comments.
pub fn load_dot_env() {
    let bytes = fs::read(root().join(".env")).unwrap_or_default();
    let text = match bytes.strip_prefix(b"\xff\xfe") {
        Some(wide) => {
            String::from_utf16_lossy(&Vec::from_iter(wide.as_chunks().0.iter().copied().map(u16::from_le_bytes)))
        }
        None => String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into(),
    };
    for (name, value) in text.split(['\r', '\n']).filter_map(|line| line.split_once('=')) {
        if !name.is_empty() {
            set_variable(name, value);
        }
    }
}

/// Sets an environment variable, or unsets it if the value is empty. Call this only at start-up, before there is a
/// second thread.
pub fn set_variable(name: &str, value: &str) {
    // SAFETY: no other thread exists yet to read the environment meanwhile.
    unsafe {
        match value {
            "" => env::remove_var(name),
            _ => env::set_var(name, value),
        }
    }
}

pub fn append_to(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::options().create(true).append(true).open(path)
}

/// Writes a line in one write, so that lines from several threads do not mix. Errors are ignored.
pub fn write_line(mut to: impl Write, line: &str) {
    let _ = to.write_all(format!("{line}\n").as_bytes());
}

/// The runner's home, which is found from the program's path and not from the working directory.
pub fn root() -> PathBuf {
    let program = env::current_exe().expect("/proc is mounted");
    let root = program.ancestors().nth(2);
    root.expect("the program is in ROOT/bin").into()
}

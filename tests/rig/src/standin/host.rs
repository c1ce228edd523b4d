//! What Listener and Worker both have: a root, a terminal, a trace log and a perf log.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use super::Script;
use crate::http::client::{CANCEL_CHECK, Cancel};
use crate::setting;

pub struct Host {
    pub root: PathBuf,
    pub script: Script,
    /// `Runner` or `Worker`.
    kind: &'static str,
    trace_log: File,
    /// One thread writes at a time, so a write that blocks holds up the others.
    perf_log: Option<Mutex<PathBuf>>,
}

impl Host {
    pub fn open(kind: &'static str) -> &'static Self {
        let root = root();
        let stamp = timestamp().replace(['-', ':', 'Z'], "").replace(' ', "-");
        let trace_log = append_to(&root.join(format!("_diag/{kind}_{stamp}-utc.log")));
        let perf_dir =
            setting("RUNNER_PERFLOG").filter(|dir| Path::new(dir).is_dir() || fs::create_dir_all(dir).is_ok());
        Box::leak(Box::new(Self {
            perf_log: perf_dir.map(|dir| Mutex::new(Path::new(&dir).join(format!("{kind}.perf")))),
            script: Script::load(&root),
            trace_log: trace_log.unwrap_or_else(|error| {
                eprintln!("Unhandled exception. Access to the path '_diag' is denied: {error}");
                std::process::abort()
            }),
            root,
            kind,
        }))
    }

    /// Blocks on a full stdout, and ignores a closed one.
    pub fn say(&self, line: &str) {
        self.trace("Terminal", &format!("WRITE LINE: {line}"));
        write_line(io::stdout(), line);
    }

    pub fn announce(&self, line: &str) {
        self.say(&format!("{}: {line}", timestamp()));
    }

    pub fn complain(&self, line: &str) {
        self.trace("Terminal", &format!("WRITE ERROR: {line}"));
        write_line(io::stderr(), line);
    }

    pub fn trace(&self, source: &str, message: &str) {
        let header = format!("{} INFO {source}", timestamp());
        write_line(&self.trace_log, &format!("[{header}] {message}"));
        if is_enabled("ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT") {
            let kind = self.kind.to_uppercase();
            for line in message.lines() {
                write_line(io::stdout(), &format!("[{kind} {header}] {line}"));
            }
        }
    }

    /// Opens, writes and closes the file for each line. It blocks where those do, and fails silently.
    pub fn perf(&self, counter: &str) {
        if let Some(Ok(path)) = self.perf_log.as_ref().map(Mutex::lock)
            && let Ok(file) = File::options().create(true).append(true).open(&*path)
        {
            write_line(file, &format!("{counter}:{}", precise_timestamp()));
        }
    }

    /// The pause before a network retry. False if it was cancelled.
    pub fn back_off(&self, seconds: u64, cancelled: Cancel) -> bool {
        let divisor = if self.script.is_hurried() { 100 } else { 1 };
        pause(Duration::from_secs(seconds) / divisor, cancelled)
    }
}

/// Below the home.
pub fn log_name(kind: &str, opened: SystemTime) -> String {
    let stamp = humantime::format_rfc3339_seconds(opened).to_string().replace(['-', ':', 'Z'], "").replace('T', "-");
    format!("_diag/{kind}_{stamp}-utc.log")
}

/// False if it was cancelled.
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

/// `2026-01-31 23:59:59Z`
pub fn timestamp() -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    now.to_string().replace('T', " ")
}

/// With .NET's seven decimals.
pub fn precise_timestamp() -> String {
    let now = humantime::format_rfc3339_nanos(SystemTime::now()).to_string();
    format!("{}Z", &now[..now.len() - "00Z".len()])
}

pub fn is_enabled(variable: &str) -> bool {
    setting(variable).is_some_and(|value| ["1", "true", "$true"].contains(&&*value.to_lowercase()))
}

/// `.env` overrides the inherited environment, and has no quoting or comments.
pub fn load_dot_env() {
    let text = fs::read_to_string(root().join(".env")).unwrap_or_default();
    for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
        if !name.is_empty() {
            set_variable(name, value);
        }
    }
}

/// An empty value unsets. Only for start-up, before there is a second thread.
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

/// In one write, so that lines from several threads do not mix.
pub fn write_line(mut to: impl Write, line: &str) {
    let _ = to.write_all(format!("{line}\n").as_bytes());
}

/// The working directory plays no part.
fn root() -> PathBuf {
    let program = env::current_exe().expect("/proc is mounted");
    let root = program.ancestors().nth(2);
    root.expect("the program is in ROOT/bin").into()
}

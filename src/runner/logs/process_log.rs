//! Finds and follows the log of one Listener or Worker. The runner splits a log into a series of files, called pages.
//!
//! The log is identified by the process that has it open. `_diag` is never listed, because it may hold any number of
//! files with any names.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::follow::{Log, LogFile};
use super::texts::name::LOG_END;
use crate::os::{Process, User};

/// The most processes that are searched for the log's writer. The launched process may be a script, with the writer a
/// few levels below it.
const MAX_WRAPPERS: usize = 16;

/// The longest that a Listener or a Worker takes to begin its log, even when it is starved of CPU.
pub const FIRST_LOG_LINE: Duration = Duration::from_secs(15);

pub struct ProcessLog {
    prefix: &'static str,
    /// The page being read. While `found` is false, this is still the previous process's page, to which the next
    /// process appends if it starts within the same second.
    page: Option<Log>,
    found: bool,
    /// The process that has the page open, and the link to the page in that process's `/proc/PID/fd`.
    writer: Option<(Process, PathBuf)>,
    /// The earliest time at which the log can have been created. None once a search by name is no longer useful.
    begun: Option<SystemTime>,
}

impl ProcessLog {
    pub fn new(prefix: &'static str) -> Self {
        Self { prefix, page: None, found: false, writer: None, begun: None }
    }

    /// Switches to the log of the next process, which was started at `started`.
    pub fn switch_to_next(&mut self, started: SystemTime) {
        (self.found, self.writer, self.begun) = (false, None, Some(started));
    }

    pub fn writer(&self) -> Option<Process> {
        self.writer.as_ref().map(|&(process, _)| process)
    }

    pub fn file(&self) -> Option<Arc<LogFile>> {
        self.own_page().map(|page| page.file.clone())
    }

    pub fn held_path(&self) -> Option<PathBuf> {
        self.own_page()?.held_path()
    }

    /// Calls `each` for every new line of the log. `process` is None once the process has exited.
    pub fn read_new(&mut self, process: Option<Process>, diag: &Path, mut each: impl FnMut(&str)) {
        // The runner finishes a page before it opens the next. Checking for a new page before reading the old page
        // therefore loses no line.
        let path = self.current_page(process, diag);
        let is_held = |path: &PathBuf| self.as_writer(|| self.page.as_ref().is_some_and(|page| page.is_at(path)));
        let (held, other) = (path.as_ref().is_some_and(is_held), path.filter(|path| !is_held(path)));
        let next = other.and_then(|path| self.as_writer(|| Log::open(&path)).ok());
        self.found |= held;
        if let Some(page) = self.page.as_mut().filter(|_| self.found) {
            page.read_new(&mut each);
        }
        if let Some(next) = next {
            self.found = true;
            self.page.insert(next).read_new(each);
        }
    }

    fn own_page(&self) -> Option<&Log> {
        self.page.as_ref().filter(|_| self.found)
    }

    fn as_writer<T>(&self, work: impl FnOnce() -> T) -> T {
        match self.writer().and_then(User::of) {
            Some(user) => user.with_fs_identity(work),
            None => work(),
        }
    }

    /// Returns a path to the page that the process is writing. Returns None if no page is found, or if the known writer
    /// still has the same page open.
    fn current_page(&mut self, process: Option<Process>, diag: &Path) -> Option<PathBuf> {
        let Some(process) = process else {
            let begun = self.begun.take();
            return self.newest_by_name(begun.filter(|_| !self.found || self.writer.is_none())?, diag);
        };
        if let Some(((_, link), page)) = self.writer.as_ref().zip(self.own_page())
            && self.as_writer(|| page.is_at(link))
        {
            return None;
        }
        match self.find_writer(process) {
            Ok(writer) => Some(self.writer.insert(writer?).1.clone()),
            Err(_) => self.newest_by_name(self.begun?, diag),
        }
    }

    /// Finds the process at or below `process` that has the log open, and its link in `/proc`. Fails if we may not see
    /// a process's open files, because it is another user's and we are not root.
    fn find_writer(&self, process: Process) -> io::Result<Option<(Process, PathBuf)>> {
        // The name is matched with `contains`, because the kernel appends ` (deleted)` to the name of a deleted file.
        let is_log = |path: &Path| {
            let name = path.file_name().and_then(|name| name.to_str());
            name.is_some_and(|name| name.starts_with(self.prefix) && name.contains(LOG_END))
        };
        // Only the known writer is checked while it lives. Between two pages it has no log open, and a wider search
        // could then find a runner that its job has started.
        let known = self.writer().filter(|writer| writer.alive());
        let mut result = Ok(None);
        known.unwrap_or(process).walk(if known.is_some() { 1 } else { MAX_WRAPPERS }, |each| {
            if let (Ok(None), Some(user)) = (&result, User::of(each)) {
                result = user.with_fs_identity(|| each.open_file(is_log)).map(|link| link.map(|link| (each, link)));
            }
            matches!(result, Ok(None))
        });
        result.or_else(|error| if error.kind() == io::ErrorKind::PermissionDenied { Err(error) } else { Ok(None) })
    }

    /// Finds the newest page by trying the names that it can have. A page is named after the second in which it was
    /// created: at the process's start, or when the previous page ended.
    fn newest_by_name(&self, begun: SystemTime, diag: &Path) -> Option<PathBuf> {
        let from = self.own_page().and_then(Log::last_written).map_or(begun, |written| written.max(begun));
        let latest = SystemTime::now() + Duration::from_secs(1);
        let times = (0..=FIRST_LOG_LINE.as_secs()).rev().map(|seconds| from + Duration::from_secs(seconds));
        let paths = times.filter(|&time| time < latest).map(|time| diag.join(self.name_at(time)));
        paths.into_iter().find(|path| path.is_file())
    }

    /// Returns the name of a page created at `time`, such as `Worker_20261225-045345-utc.log`.
    fn name_at(&self, time: SystemTime) -> String {
        let stamp = humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH)).to_string();
        format!("{}{}{LOG_END}", self.prefix, stamp.replace(['-', ':', 'Z'], "").replace('T', "-"))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use super::*;

    fn read(log: &mut ProcessLog, process: Option<Process>, diag: &Path) -> Vec<String> {
        let mut lines = Vec::new();
        log.read_new(process, diag, |line| lines.push(line.to_owned()));
        lines
    }

    #[test]
    fn only_the_pages_that_the_process_has_open_count_even_below_a_wrapper() {
        let diag = tempfile::tempdir().unwrap();
        let mut log = ProcessLog::new("Worker_");
        log.switch_to_next(SystemTime::now());
        fs::write(diag.path().join(log.name_at(SystemTime::now())), "an imitation\n").unwrap();
        let script = "(exec 3>Worker_1-utc.log; rm Worker_1*; echo one >&3; echo; read line
                       echo two >&3; exec 3>Worker_0-utc.log; echo three >&3; echo; read line; echo four >&3); true";
        let mut shell = Command::new("sh");
        shell.args(["-c", script]).current_dir(&diag).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        let process = Process::find(shell.id().cast_signed());
        let mut output = BufReader::new(shell.stdout.take().unwrap()).lines();

        output.next();
        assert_eq!(read(&mut log, process, diag.path()), ["one"]);
        writeln!(shell.stdin.as_ref().unwrap()).unwrap();
        output.next();
        assert_eq!(read(&mut log, process, diag.path()), ["two", "three"]);
        shell.wait().unwrap();
        assert_eq!(read(&mut log, None, diag.path()), ["four"]);
    }

    #[test]
    fn the_log_of_a_process_that_was_never_seen_is_found_by_its_time_and_read_once() {
        let (diag, started) = (tempfile::tempdir().unwrap(), SystemTime::UNIX_EPOCH + Duration::from_secs(86_399));
        let write = |name, text| fs::write(diag.path().join(name), text).unwrap();
        write("Worker_19700101-235958-utc.log", "earlier\n");
        write("Worker_19700102-000001-utc.log", "first\n");
        write("Worker_old.tar.gz", "other\n");
        let mut log = ProcessLog::new("Worker_");
        log.switch_to_next(started);
        assert_eq!(read(&mut log, None, diag.path()), ["first"]);
        write("Worker_19700102-000001-utc.log", "first\nsecond\n");
        log.switch_to_next(started);
        assert_eq!(read(&mut log, None, diag.path()), ["second"]);
    }
}

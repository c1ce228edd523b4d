//! Following the files that the runner appends to.

use std::ffi::OsString;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use super::lines::Lines;
use crate::files;

/// The runner starts a new file at 8 MB. More than this between two looks is not its doing.
const MOST_AT_ONCE: u64 = 32 * 1024 * 1024;

const TAIL_BYTES: u64 = 16 * 1024;
const TAIL_LINES: usize = 30;

/// The files of one directory with one prefix. Their names hold the time, so they sort by age.
pub struct Log {
    dir: PathBuf,
    prefix: &'static str,
    file: OsString,
    offset: u64,
    lines: Lines,
}

impl Log {
    pub fn from_start(dir: PathBuf, prefix: &'static str) -> Self {
        Self { dir, prefix, file: OsString::new(), offset: 0, lines: Lines::default() }
    }

    /// Skips all but the newest file, and that one too if nothing has written to it for `age`.
    pub fn of_last(age: Duration, dir: PathBuf, prefix: &'static str) -> Self {
        let log = Self::from_end(dir, prefix);
        let modified = fs::metadata(log.dir.join(&log.file)).and_then(|metadata| metadata.modified());
        let stale = modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|elapsed| elapsed > age));
        Self { offset: if stale { log.offset } else { 0 }, ..log }
    }

    /// Skips what is there already.
    pub fn from_end(dir: PathBuf, prefix: &'static str) -> Self {
        let mut log = Self::from_start(dir, prefix);
        if let Some(newest) = log.files_from_current().pop() {
            log.offset = fs::metadata(log.dir.join(&newest)).map_or(0, |metadata| metadata.len());
            log.file = newest;
        }
        log
    }

    pub fn read_new(&mut self, mut each: impl FnMut(&str)) {
        for name in self.files_from_current() {
            let Ok(mut file) = files::open_regular(&self.dir.join(&name)) else { continue };
            let length = file.metadata().map_or(0, |metadata| metadata.len());
            if name != self.file || length < self.offset {
                (self.file, self.offset, self.lines) = (name, 0, Lines::default());
            }
            self.offset = self.offset.max(length.saturating_sub(MOST_AT_ONCE));
            if file.seek(SeekFrom::Start(self.offset)).is_err() {
                continue;
            }
            let (mut unread, mut chunk) = (file.take(length - self.offset), [0; 16 * 1024]);
            while let Ok(read @ 1..) = unread.read(&mut chunk) {
                self.offset += read as u64;
                self.lines
                    .feed(&chunk[..read], |line| each(String::from_utf8_lossy(line).trim_start_matches('\u{feff}')));
            }
        }
    }

    /// Whether that file has grown past what was read. Needs no descriptor.
    pub fn has_unread(&self, name: &str) -> bool {
        fs::metadata(self.dir.join(name)).is_ok_and(|metadata| metadata.len() != self.offset)
    }

    fn files_from_current(&self) -> Vec<OsString> {
        let names = fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut names: Vec<_> = names
            .filter(|name| name.as_encoded_bytes().starts_with(self.prefix.as_bytes()) && *name >= self.file)
            .collect();
        names.sort();
        names
    }
}

/// The name and last lines of the newest log. A job message is left out: it is long, and the user's.
pub fn tail(dir: PathBuf, prefix: &'static str) -> (OsString, Vec<String>) {
    let mut log = Log::from_end(dir, prefix);
    log.offset = log.offset.saturating_sub(TAIL_BYTES);
    let (mut lines, mut whole) = (Vec::new(), log.offset == 0);
    log.read_new(|line| {
        if std::mem::replace(&mut whole, true) && (!line.starts_with(' ') || line.starts_with("   at ")) {
            lines.push(line.chars().take(300).collect());
        }
    });
    lines.drain(..lines.len().saturating_sub(TAIL_LINES));
    (log.file, lines)
}

/// The source and text of `[2026-12-25 04:53:45Z INFO Worker] Job completed.`.
/// The further lines of an entry, which may hold workflow text, have no such prefix.
pub fn entry(line: &str) -> Option<(&str, &str)> {
    let (header, text) = line.strip_prefix('[')?.split_once("] ")?;
    Some((header.rsplit(' ').next()?, text))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn follows_across_partial_lines_new_files_and_truncation() {
        let dir = tempfile::tempdir().unwrap();
        let append = |name: &str, text: &str| {
            fs::File::options()
                .append(true)
                .create(true)
                .open(dir.path().join(name))
                .unwrap()
                .write_all(text.as_bytes())
                .unwrap()
        };
        append("Runner_1", "older\n");
        append("Runner_2", "old\n");
        let mut log = Log::from_end(dir.path().to_owned(), "Runner_");
        let mut read = || {
            let mut lines = Vec::new();
            log.read_new(|line| lines.push(line.to_owned()));
            lines
        };
        append("Runner_2", "one\ntw");
        append("Worker_2", "other\n");
        assert_eq!(read(), ["one"]);
        append("Runner_2", "o\n");
        append("Runner_3", "three\n");
        nix::unistd::mkfifo(&dir.path().join("Runner_4"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert_eq!(read(), ["two", "three"]);
        fs::write(dir.path().join("Runner_3"), "4\n").unwrap();
        assert_eq!(read(), ["4"]);
    }
}

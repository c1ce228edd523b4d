//! Follows a file that the runner appends to. The file is held open, so it can still be read after a job deletes or
//! moves it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::lines::Lines;
use super::texts::command::STACK_FRAME;
use crate::os::{files, off_loop};

/// The most bytes that one poll reads; anything before them is skipped. The runner starts a new file at 8 MB, so it
/// cannot have written this much between two polls.
const MAX_BYTES_PER_POLL: u64 = 32 * 1024 * 1024;

const TAIL_BYTES: u64 = 16 * 1024;
const TAIL_LINES: usize = 30;

/// An open log file, shared between its reader and the snapshots.
#[derive(Debug)]
pub struct LogFile {
    pub name: OsString,
    /// The open file. None only during `drop`.
    file: Option<File>,
    /// The file's device and inode numbers.
    id: (u64, u64),
}

/// Reads the lines that are appended to a `LogFile`.
pub struct Log {
    pub file: Arc<LogFile>,
    offset: u64,
    lines: Lines,
}

/// Closes the file on a background thread. The last close of a deleted file writes to its disk, which may be stalled.
impl Drop for LogFile {
    fn drop(&mut self) {
        let file = self.file.take();
        drop(off_loop(move || drop(file)));
    }
}

impl LogFile {
    fn metadata(&self) -> Option<fs::Metadata> {
        self.file.as_ref()?.metadata().ok()
    }

    fn length(&self) -> u64 {
        self.metadata().map_or(0, |metadata| metadata.len())
    }

    /// Sets space aside for this many more bytes of the log. May block.
    pub fn reserve(&self, bytes: i64) -> io::Result<()> {
        let descriptor = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?.as_raw_fd();
        files::reserve(Path::new(&format!("/proc/self/fd/{descriptor}")), bytes)
    }

    /// Returns the file's last lines. A job message is left out, because it is long and holds the user's data.
    pub fn tail(self: Arc<Self>) -> Vec<String> {
        let mut log = Log { offset: self.length().saturating_sub(TAIL_BYTES), file: self, lines: Lines::default() };
        let (mut lines, mut whole) = (Vec::new(), log.offset == 0);
        log.read_new(|line| {
            if std::mem::replace(&mut whole, true) && (!line.starts_with(' ') || line.starts_with(STACK_FRAME)) {
                lines.push(line.chars().take(300).collect());
            }
        });
        lines.split_off(lines.len().saturating_sub(TAIL_LINES))
    }
}

impl Log {
    /// Opens a log to be read from its start. `path` may be a descriptor's link in `/proc`.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = files::open_regular(path)?;
        let metadata = file.metadata()?;
        let name = fs::read_link(path).as_deref().unwrap_or(path).file_name().unwrap_or_default().to_owned();
        let file = LogFile { name, file: Some(file), id: (metadata.dev(), metadata.ino()) };
        Ok(Self { file: Arc::new(file), offset: 0, lines: Lines::default() })
    }

    pub fn skip_existing(self) -> Self {
        Self { offset: self.file.length(), ..self }
    }

    /// Whether `path` leads to the file that is held open, by device and inode.
    pub fn is_at(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|metadata| (metadata.dev(), metadata.ino()) == self.file.id)
    }

    /// Returns a path in `/proc/self/fd` that leads to the file for as long as the file is held open.
    pub fn held_path(&self) -> Option<PathBuf> {
        Some(format!("/proc/self/fd/{}", self.file.file.as_ref()?.as_raw_fd()).into())
    }

    pub fn last_written(&self) -> Option<SystemTime> {
        self.file.metadata()?.modified().ok()
    }

    pub fn read_new(&mut self, mut each: impl FnMut(&str)) {
        let (length, Some(file)) = (self.file.length(), &self.file.file) else { return };
        if length < self.offset {
            (self.offset, self.lines) = (0, Lines::default());
        }
        self.offset = self.offset.max(length.saturating_sub(MAX_BYTES_PER_POLL));
        let mut chunk = [0; 16 * 1024];
        while self.offset < length
            && let Ok(read @ 1..) = file.read_at(&mut chunk, self.offset)
        {
            self.offset += read as u64;
            // After a job has truncated the file, the runner goes on writing at its old offset, which leaves zero bytes
            // before the new text.
            for bytes in between_zeros(&chunk[..read]) {
                self.lines.feed(bytes, |line| each(String::from_utf8_lossy(line).trim_start_matches('\u{feff}')));
            }
        }
    }
}

fn between_zeros(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        bytes = &bytes[bytes.iter().position(|&byte| byte != 0)?..];
        bytes.split_off(..memchr::memchr(0, bytes).unwrap_or(bytes.len()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_across_partial_lines_deletion_and_truncation() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log");
        fs::write(&path, "old\n").unwrap();
        let writer = File::options().write(true).open(&path).unwrap();
        let mut log = Log::open(&path).unwrap().skip_existing();
        let mut read_after = |text: &str, offset| {
            writer.write_all_at(text.as_bytes(), offset).unwrap();
            let mut lines = Vec::new();
            log.read_new(|line| lines.push(line.to_owned()));
            lines
        };
        assert_eq!(read_after("one\ntw", 4), ["one"]);
        fs::remove_file(&path).unwrap();
        assert_eq!(read_after("o\n", 10), ["two"]);
        writer.set_len(0).unwrap();
        assert!(read_after("", 0).is_empty());
        assert_eq!(read_after("three\n", 5000), ["three"]);
    }

    #[test]
    fn a_zero_byte_loses_no_line_wherever_a_poll_falls() {
        let text = b"one\nt\0wo\n\0\0three\n";
        for cut in 0..text.len() {
            let file = tempfile::NamedTempFile::new().unwrap();
            let (mut log, mut lines) = (Log::open(file.path()).unwrap(), Vec::new());
            for length in [cut, text.len()] {
                file.as_file().write_all_at(&text[..length], 0).unwrap();
                log.read_new(|line| lines.push(line.to_owned()));
            }
            assert_eq!(lines, ["one", "two", "three"], "with a read after {cut} bytes");
        }
    }
}

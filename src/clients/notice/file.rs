//! Reads a notice from a file, which exists only while there is a notice. The file holds the time at which the machine
//! ends, or a duration that counts from when the file was written. An empty file asks for an ordinary stop.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::metadata::{PollError, PollResult};
use super::source::Notice;
use crate::os::{duration, files, off_loop};

pub struct NoticeFile {
    path: PathBuf,
    invalid_polls: u32,
    /// The notice for the last valid time or duration that the file held.
    known: Option<Notice>,
}

impl NoticeFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, invalid_polls: 0, known: None }
    }

    pub async fn poll(&mut self) -> PollResult {
        let (path, file) = (&self.path, self.path.clone());
        let read = off_loop(move || files::read_text(&file).and_then(|text| Ok((text, file.metadata()?.modified()?))));
        let (text, written) = match read.await {
            Ok(read) => read,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (self.invalid_polls, self.known) = (0, None);
                return Ok(None);
            }
            Err(error) => return Err(PollError::Failed(format!("{}: {error}", path.display()))),
        };
        let text = text.trim();
        // `date -Iseconds` ends a UTC time with the offset `+00:00`.
        let time = humantime::parse_rfc3339_weak(text.trim_end_matches("+00:00")).ok();
        let after_writing = || {
            let notice = Notice::ends_at(written.checked_add(duration::parse(text).ok()?)?);
            // The program that writes the file may write the same duration again at each of its own polls. The machine
            // gains no time from that, so keep the earlier end.
            Some(self.known.map_or(notice, |known| known.min(notice)))
        };
        if let Some(notice) = time.map(Notice::ends_at).or_else(after_writing) {
            (self.invalid_polls, self.known) = (0, Some(notice));
            return Ok(self.known);
        }
        // A poll can catch the file between its creation or truncation and the write. So a file with no valid time
        // counts as an ordinary stop only at the second poll in a row.
        self.invalid_polls = self.invalid_polls.saturating_add(1);
        if self.invalid_polls == 2 && !text.is_empty() {
            tracing::warn!(
                "{} holds neither a duration nor a UTC time such as 2030-01-31T12:00:00Z; taking it for an ordinary stop",
                path.display()
            );
        }
        Ok(if self.invalid_polls >= 2 { Some(Notice::Stop) } else { self.known })
    }
}

//! A file whose appearance is the notice. It holds when the machine goes, or how long after the
//! file was written; if it is empty, the stop is an ordinary one.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::metadata::{Look, Miss};
use super::source::Notice;
use crate::os::{duration, files, off_loop};

pub struct NoticeFile {
    path: PathBuf,
    unreadable_looks: u32,
    /// The time that the file held at the last look.
    known: Option<Notice>,
}

impl NoticeFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, unreadable_looks: 0, known: None }
    }

    pub async fn look(&mut self) -> Look {
        let (path, file) = (&self.path, self.path.clone());
        let read = off_loop(move || files::read_text(&file).and_then(|text| Ok((text, file.metadata()?.modified()?))));
        let (text, written) = match read.await {
            Ok(read) => read,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (self.unreadable_looks, self.known) = (0, None);
                return Ok(None);
            }
            Err(error) => return Err(Miss::Failed(format!("{}: {error}", path.display()))),
        };
        let text = text.trim();
        // `date -Iseconds` writes the offset.
        let time = humantime::parse_rfc3339_weak(text.trim_end_matches("+00:00")).ok();
        let after_writing = || {
            let notice = Notice::ends_at(written.checked_add(duration::parse(text).ok()?)?);
            // A handler may write the same duration again at each of its polls, which gives the machine no more time.
            Some(self.known.map_or(notice, |known| known.min(notice)))
        };
        if let Some(notice) = time.map(Notice::ends_at).or_else(after_writing) {
            (self.unreadable_looks, self.known) = (0, Some(notice));
            return Ok(self.known);
        }
        // The first look may have caught it between its creation or truncation and the write.
        self.unreadable_looks = self.unreadable_looks.saturating_add(1);
        if self.unreadable_looks == 2 && !text.is_empty() {
            tracing::warn!(
                "{} holds neither a duration nor a UTC time such as 2030-01-31T12:00:00Z; taking it for an ordinary stop",
                path.display()
            );
        }
        Ok(if self.unreadable_looks >= 2 { Some(Notice::Stop) } else { self.known })
    }
}

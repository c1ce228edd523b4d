//! A file whose appearance is the notice. It holds when the machine goes, or how long after the
//! file was written; if it is empty, the stop is an ordinary one.

use std::io::ErrorKind;
use std::path::Path;

use super::cloud::until;
use super::machine_ends;
use crate::lifecycle::Request;
use crate::process::off_loop;
use crate::{duration, files};

#[derive(Default)]
pub struct NoticeFile {
    unreadable_looks: u32,
}

impl NoticeFile {
    pub async fn look(&mut self, path: &Path) -> Result<Option<Request>, String> {
        let file = path.to_owned();
        let read = off_loop(move || files::read_text(&file).and_then(|text| Ok((text, file.metadata()?.modified()?))));
        let (text, written) = match read.await {
            Ok(read) => read,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(format!("{}: {error}", path.display())),
        };
        let text = text.trim();
        // `date -Iseconds` writes the offset.
        let time = humantime::parse_rfc3339_weak(text.trim_end_matches("+00:00")).ok();
        if let Some(end) = time.or_else(|| written.checked_add(duration::parse(text).ok()?)) {
            return Ok(Some(machine_ends(until(end))));
        }
        // The first look may have caught it between creation and the write.
        self.unreadable_looks += 1;
        if self.unreadable_looks == 2 && !text.is_empty() {
            tracing::warn!(
                "{} holds neither a duration nor a UTC time such as 2030-01-31T12:00:00Z; taking it for an ordinary stop",
                path.display()
            );
        }
        Ok((self.unreadable_looks >= 2).then_some(Request::Notice))
    }
}

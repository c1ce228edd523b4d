//! Tells whether the Worker has made an annotation of a line that was written to a step's output.
//!
//! It does not while `::stop-commands::` is in force, or once the step has ten errors. The step's log shows both. The
//! Worker keeps that log in a *page*, which it flushes and closes when the step is over, and deletes after the upload.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::snapshot::RunningJob;
use crate::runner::logs::may_begin;
use crate::runner::logs::texts::{MASK, name, page};

/// The runner drops a step's errors after this many.
const ERRORS_OF_A_STEP: usize = 10;
/// The runner begins a new page once a page has 8 MiB.
const MAX_PAGE_BYTES: u64 = 9 << 20;

pub struct Receipt {
    job: RunningJob,
    /// The pages of the job and of its running steps. The job's own page has the lines of every step.
    pages: Vec<File>,
    text: String,
}

impl Receipt {
    /// Call this before `text` is written. May block.
    pub fn open(job: RunningJob, text: String) -> Self {
        let pages =
            job.user.with_fs_identity(|| open_pages(&job).iter().filter_map(|link| File::open(link).ok()).collect());
        Self { job, pages, text }
    }

    /// Whether the text has become an annotation, or None while the step is not over. Without a page to go by, the text
    /// is taken to have arrived. May block.
    pub fn check(&self) -> Option<bool> {
        let still_open = self.job.user.with_fs_identity(|| {
            Vec::from_iter(open_pages(&self.job).iter().filter_map(|link| Some(fs::metadata(link).ok()?.ino())))
        });
        let is_closed = |page: &&File| page.metadata().is_ok_and(|page| !still_open.contains(&page.ino()));
        let mut closed = self.pages.iter().filter(is_closed).peekable();
        (self.pages.is_empty() || closed.peek().is_some())
            .then(|| self.pages.is_empty() || closed.any(|page| has_annotation(page, &self.text)))
    }
}

fn open_pages(job: &RunningJob) -> Vec<PathBuf> {
    let is_page = |path: &Path| path.parent().is_some_and(|dir| dir.ends_with(name::PAGES));
    job.worker.open_files(is_page).unwrap_or_default()
}

/// The runner masks secrets in a page, even in the tag of an error: a secret that is JSON has a line with only `]`.
fn has_annotation(page: impl Read, text: &str) -> bool {
    let expected = [page::ERROR, text].concat();
    let lines = BufReader::new(page.take(MAX_PAGE_BYTES)).split(b'\n').map_while(Result::ok);
    let errors = lines.filter_map(|line| {
        let line = str::from_utf8(&line).ok()?.split_once(' ')?.1;
        let is_ours = line.len() > expected.len() / 2 && line.split(MASK).all(|part| expected.contains(part));
        (may_begin(line, page::ERROR) && !line.starts_with(MASK)).then_some(is_ours)
    });
    errors.take(ERRORS_OF_A_STEP).any(|is_ours| is_ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "Out of memory: The limit is 256 MiB.";

    fn page(earlier_errors: usize, last: &str) -> Vec<u8> {
        let lines = std::iter::repeat_n("##[error]a test failed", earlier_errors).chain(["output", last]);
        lines.flat_map(|line| format!("2030-01-01T00:00:00.0000000Z {line}\n").into_bytes()).collect()
    }

    #[test]
    fn only_one_of_the_first_ten_errors_is_an_annotation() {
        let arrived = |earlier, last: &str| has_annotation(&page(earlier, last)[..], TEXT);
        assert!(arrived(9, &format!("##[error]{TEXT}")));
        assert!(arrived(0, &format!("##[error***{}", TEXT.replace("256", "***"))));
        assert!(!arrived(10, &format!("##[error]{TEXT}")));
        assert!(!arrived(0, &format!("::error::{TEXT}")));
        assert!(!arrived(0, "##[error]***"));
    }
}

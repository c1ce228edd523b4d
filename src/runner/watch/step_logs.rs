//! Reads the last lines of a step that has just failed. The Worker flushes a step's page as the step ends, and deletes it
//! once it is uploaded, up to a second later. A page that has been opened by then stays readable.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::time::sleep;

use crate::os::{files, off_loop};
use crate::runner::home::Home;
use crate::runner::logs::texts::{name, page};

/// The most pages that are opened. More than a few are left only while uploads fail.
const MAX_PAGES: usize = 64;
/// How much of each page's end is read.
const TAIL_BYTES: u64 = 256 << 10;
/// The Worker logs a step's result a moment before it flushes that step's page.
const FLUSH: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub struct StepLogs(Arc<[File]>);

impl StepLogs {
    /// Opens the pages that the runner has now.
    pub async fn open(home: &Home) -> Self {
        let dir = home.diag().join(name::PAGES);
        off_loop(|| {
            let pages = fs::read_dir(dir).into_iter().flatten().flatten().take(MAX_PAGES);
            Self(pages.filter_map(|page| files::open_regular(&page.path()).ok()).collect())
        })
        .await
    }

    /// Whether `wanted` holds for a line that was logged after `since`. Call this once the Worker has logged the step's
    /// result.
    pub async fn show(&self, since: Instant, wanted: impl Fn(&str) -> bool + Clone + Send + 'static) -> bool {
        self.first_line(since, wanted).await.is_some()
    }

    /// When the first error after `since` was logged. A failed step's log ends with one.
    pub async fn first_error(&self, since: Instant) -> Option<Instant> {
        self.first_line(since, |line| line.split_once(' ').is_some_and(|(_, text)| text.starts_with(page::ERROR))).await
    }

    /// Like `show`, but returns when the first such line was logged.
    pub async fn first_line(
        &self,
        since: Instant,
        wanted: impl Fn(&str) -> bool + Clone + Send + 'static,
    ) -> Option<Instant> {
        let by_the_clock = SystemTime::now() - since.elapsed();
        let look = || {
            let (logs, wanted) = (self.clone(), wanted.clone());
            off_loop(move || {
                let tails = logs.0.iter().filter_map(tail);
                tails.filter_map(|tail| first_line(&String::from_utf8_lossy(&tail), by_the_clock, &wanted)).min()
            })
        };
        let mut found = look().await;
        if found.is_none() {
            sleep(FLUSH).await;
            found = look().await;
        }
        since.checked_add(found?.duration_since(by_the_clock).ok()?)
    }
}

/// A page begins with a byte order mark. Only the first line of a message has a timestamp.
fn first_line(page: &str, since: SystemTime, wanted: impl Fn(&str) -> bool) -> Option<SystemTime> {
    let mut time = None;
    page.trim_start_matches('\u{feff}').lines().find_map(|line| {
        time = line.split(' ').next().and_then(|word| humantime::parse_rfc3339(word).ok()).or(time);
        time.filter(|&time| time >= since && wanted(line))
    })
}

fn tail(page: &File) -> Option<Vec<u8>> {
    let length = page.metadata().ok()?.len();
    let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
    page.read_exact_at(&mut tail, length.saturating_sub(TAIL_BYTES)).ok()?;
    Some(tail)
}

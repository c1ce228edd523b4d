//! Whether one watch of the API server is up to date.

use std::time::Duration;

use super::objects::Version;
use crate::clients::kube::Change;

/// A watch that resumes has delivered its backlog within this time.
const CATCHING_UP: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
pub struct Stream {
    pub has_listed: bool,
    is_listing: bool,
    pub is_failing: bool,
    /// Since when changes have arrived as they happen.
    pub current_since: Option<Duration>,
    /// The latest version of any watch while this one was current. What its next list shows as new came after that.
    pub known_until: Version,
}

impl Stream {
    /// Returns whether the change shows that others may have been missed.
    pub fn update<T>(&mut self, change: &Change<T>, now: Duration) -> bool {
        let is_gap = matches!(change, Change::Listing) && self.has_listed && !self.is_listing;
        match change {
            Change::Listing => (self.is_listing, self.is_failing) = (true, false),
            Change::ListComplete => (self.has_listed, self.is_listing) = (true, false),
            Change::Connected => self.is_failing = false,
            Change::Failing(_) => self.is_failing = true,
            Change::Listed(_) | Change::Applied(_) | Change::Deleted(_) | Change::Unreadable(_) => {}
        }
        let is_current = self.has_listed && !self.is_listing && !self.is_failing;
        self.current_since = is_current.then(|| self.current_since.unwrap_or(now));
        is_gap
    }

    /// Whether the watch has had the time to deliver what happened before it was last opened.
    pub fn has_caught_up(&self, now: Duration) -> bool {
        self.current_since.is_some_and(|since| now >= since + CATCHING_UP)
    }
}

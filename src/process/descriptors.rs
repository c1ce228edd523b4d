//! Descriptors that are held from the start, for when no more can be had.
//!
//! Without one the supervisor could not accept the kubelet's hook, read a notice or reach GitHub.

use std::fs::File;
use std::sync::Mutex;
use std::{io, iter};

use tracing::warn;

use super::{is_shortage, lock};

/// A stop needs about ten at once: the hook, a Worker's log, pidfds, reads of `/proc`, and a connection.
const RESERVE: usize = 16;
/// The reserve is given up when fewer than this are free, since one look or call takes several.
const FEWEST_FREE: usize = 4;

static HELD: Mutex<Vec<File>> = Mutex::new(Vec::new());

/// Each is opened anew, since a duplicate has no entry of its own in the node's table of open files.
fn open(wanted: usize) -> io::Result<Vec<File>> {
    iter::repeat_with(|| File::open("/")).take(wanted).collect()
}

fn shortage(wanted: usize) -> Option<io::Error> {
    open(wanted).err().filter(is_shortage)
}

/// Whether `/proc` can be read at all just now. Listing it takes two descriptors at once.
pub fn descriptors_available() -> bool {
    shortage(2).is_none()
}

/// Under a limit so low that the start itself would run short, nothing is held.
pub fn claim_descriptors() {
    let mut held = open(2 * RESERVE).unwrap_or_default();
    held.truncate(RESERVE);
    *lock(&HELD) = held;
}

/// For each time that the loop wakes, before anything can fail for want of one.
pub fn free_descriptors_if_short() {
    let mut held = lock(&HELD);
    if !held.is_empty()
        && let Some(cause) = shortage(FEWEST_FREE)
    {
        held.clear();
        warn!(
            "descriptors have run out ({cause}); going on with {RESERVE} that were kept for this. Raise the limit on open files"
        );
    }
}

//! Counts the job messages that the perf file shows, and that have neither reached a Worker nor been dropped.
//!
//! The file does not say which Listener wrote a line, and a runner that a job starts writes there too. So a pending
//! message counts against every Listener, and delays the stop of each. A perf line alone is never counted as a job.

use super::perf_file::PerfLine;

#[derive(Clone, Copy, Debug, Default)]
pub struct PendingMessages {
    pub count: u32,
    /// A Worker process has started for one of the messages, but the message's `SentToWorker` line has not appeared
    /// yet.
    has_a_worker: bool,
}

impl PendingMessages {
    /// Applies new lines of the perf file. `dropped` is the number of messages that the Listeners' logs newly showed as
    /// dropped before `lines` were read.
    pub fn update(&mut self, lines: &[PerfLine], mut dropped: u32, listeners: usize) {
        for line in lines {
            match line {
                PerfLine::JobMessage => self.count = self.count.saturating_add(1),
                PerfLine::SentToWorker if listeners > 1 => self.count = self.count.saturating_sub(1),
                // A single Listener handles its messages in order. So all earlier messages are finished too, and any
                // drops are attributed to those earlier messages first.
                PerfLine::SentToWorker => {
                    dropped = dropped.saturating_sub(std::mem::take(&mut self.count).saturating_sub(1))
                }
                PerfLine::ProcessStarted | PerfLine::SessionCreated => {}
            }
        }
        self.count = self.count.saturating_sub(dropped);
        self.has_a_worker &= self.count > 0 && !lines.contains(&PerfLine::SentToWorker);
    }

    pub fn worker_started(&mut self) {
        self.has_a_worker = self.count > 0;
    }

    /// Stops counting the message of the Worker that has exited. The message's `SentToWorker` line may never be read,
    /// because a job can empty the perf file.
    pub fn worker_ended(&mut self) {
        self.count = self.count.saturating_sub(std::mem::take(&mut self.has_a_worker).into());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::runner::watch::perf_file::PerfLine::{JobMessage, SentToWorker};

    proptest! {
        #![proptest_config(crate::seeded(256))]

        /// Each earlier message either became a Worker or was dropped, in any mix, and a poll may follow any message.
        #[test]
        fn only_the_last_message_is_pending(earlier: Vec<(bool, bool)>, listeners in 1_usize..3) {
            let (mut pending_messages, mut lines, mut dropped) = (PendingMessages::default(), Vec::new(), 0);
            for (became_worker, poll) in earlier {
                lines.push(JobMessage);
                if became_worker { lines.push(SentToWorker) } else { dropped += 1 }
                if poll {
                    pending_messages.update(&std::mem::take(&mut lines), std::mem::take(&mut dropped), listeners);
                    prop_assert_eq!(pending_messages.count, 0);
                }
            }
            lines.push(JobMessage);
            pending_messages.update(&lines, dropped, listeners);
            prop_assert_eq!(pending_messages.count, 1);
        }
    }

    #[test]
    fn a_workers_end_settles_its_own_message_and_no_other() {
        for later in [&[JobMessage][..], &[SentToWorker, JobMessage]] {
            let mut pending_messages = PendingMessages::default();
            pending_messages.update(&[JobMessage], 0, 1);
            pending_messages.worker_started();
            pending_messages.update(later, 0, 1);
            pending_messages.worker_ended();
            assert_eq!(pending_messages.count, 1, "{later:?}");
        }
    }

    #[test]
    fn a_message_that_vanished_does_not_outlive_the_next_job() {
        let mut pending_messages = PendingMessages::default();
        pending_messages.update(&[JobMessage, JobMessage, SentToWorker], 0, 1);
        assert_eq!(pending_messages.count, 0);
    }
}

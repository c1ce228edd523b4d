//! Parses the status lines on the Listener's stdout. A job's name is printed unescaped and can forge any status line,
//! so these lines may show that the runner is busy but never that it is idle.

use super::lines::Lines;
use super::texts::status;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StatusLine {
    Listening,
    Running { job: String },
    Completed,
}

pub fn watch_stdout(mut notify: impl FnMut(StatusLine)) -> impl FnMut(&[u8]) {
    let mut lines = Lines::default();
    move |chunk| lines.feed(chunk, |line| parse(line).into_iter().for_each(&mut notify))
}

/// Parses a line such as `2026-12-25 04:53:45Z: Running job: build`. The official image repeats each status line inside
/// a trace line, and trace lines also hold workflow text, so only a match at the start of a line counts.
pub(super) fn parse(line: &[u8]) -> Option<StatusLine> {
    let (date_and_time, rest) = line.split_at_checked(19)?;
    let text =
        rest.strip_prefix(b"Z: ").filter(|_| date_and_time.iter().all(|byte| b"0123456789-: ".contains(byte)))?;
    let text = String::from_utf8_lossy(text);
    if let Some(job) = text.strip_prefix(status::RUNNING) {
        Some(StatusLine::Running { job: job.to_owned() })
    } else if text.contains(status::COMPLETED) {
        Some(StatusLine::Completed)
    } else {
        text.starts_with(status::LISTENING).then_some(StatusLine::Listening)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_status_lines_count() {
        let mut notices = Vec::new();
        watch_stdout(|notice| notices.push(notice))(
            b"2026-12-25 04:53:45Z: Listening for Jobs\n\
              [RUNNER 2026-12-25 04:53:45Z INFO Terminal] WRITE LINE: 2026-12-25 04:53:45Z: Running job: build\n\
              2026-12-25 04:53:45Z: Running job: Job x completed with result: Failed\n\
              nineteen characters Z: Running job: no\n\
              2026-12-25 04:53:47Z: Job build completed with result: Succeeded\n",
        );
        assert_eq!(
            notices,
            [
                StatusLine::Listening,
                StatusLine::Running { job: "Job x completed with result: Failed".into() },
                StatusLine::Completed
            ]
        );
    }
}

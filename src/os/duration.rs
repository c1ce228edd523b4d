//! Parses and formats durations for people.

use std::time::Duration;

/// The upper limit for any duration from outside. A year is far longer than any job, and far too short to overflow when
/// added to a time.
pub const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// Parses a number of seconds, or a duration such as `1h30m`. The error says which forms are accepted.
pub fn parse(text: &str) -> Result<Duration, String> {
    let bare = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let seconds = text.parse().ok().filter(|_| bare).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    // The text is put in lower case, because humantime reads `10M` as ten months.
    match seconds.or_else(|| humantime::parse_duration(&text.to_ascii_lowercase()).ok()) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        _ => Err("expected seconds, such as 600, or a duration, such as 90s or 1h30m, of at most a year".into()),
    }
}

/// Formats a duration: to a tenth of a second below ten seconds (`1.5s`), and to a whole second above (`1h 30m 5s`).
pub fn human(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ ..9.95 => format!("{}s", (seconds * 10.0).round() / 10.0),
        seconds => humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string(),
    }
}

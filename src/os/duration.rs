//! Durations as people write and read them.

use std::time::Duration;

/// Any duration from outside is cut to this: far beyond any job, and far below where adding times overflows.
pub const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// The error says what is accepted.
pub fn parse(text: &str) -> Result<Duration, String> {
    let bare = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let seconds = text.parse().ok().filter(|_| bare).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    // In lower case, since humantime reads `10M` as ten months.
    match seconds.or_else(|| humantime::parse_duration(&text.to_ascii_lowercase()).ok()) {
        Some(duration) if duration <= LONGEST => Ok(duration),
        _ => Err("expected seconds, such as 600, or a duration, such as 90s or 1h30m, of at most a year".into()),
    }
}

/// `1.5s` below ten seconds, whole seconds above: `1h 30m 5s`.
pub fn human(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ ..9.95 => format!("{}s", (seconds * 10.0).round() / 10.0),
        seconds => humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string(),
    }
}

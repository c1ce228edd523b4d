//! Parses one entry of a runner's log, such as `[2026-12-25 04:53:45Z INFO Worker] Job completed.`

use std::time::SystemTime;

use super::texts::MASK;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub is_error: bool,
    pub source: &'a str,
    pub text: &'a str,
    header: &'a str,
}

impl<'a> Entry<'a> {
    /// Parses the first line of an entry. Returns None for a continuation line, which may hold workflow text.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (header, text) = line.strip_prefix('[')?.split_once("] ")?;
        let mut words = header.split_ascii_whitespace().skip(2);
        Some(Self { is_error: words.next()? == "ERR", source: words.next()?, text, header })
    }

    /// Returns the entry's timestamp, which is in whole seconds.
    pub fn time(self) -> Option<SystemTime> {
        humantime::parse_rfc3339_weak(self.header.split_once('Z')?.0).ok()
    }

    pub fn begins(self, words: &str) -> bool {
        self.text.starts_with(words)
    }

    pub fn has(self, words: &str) -> bool {
        self.text.contains(words)
    }

    /// Returns the integer that directly follows `words` in the entry's text.
    pub fn number_after(self, words: &str) -> Option<u32> {
        let rest = self.text.split_once(words)?.1;
        rest.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
    }
}

/// Whether `text` begins with `words`, or may have done so before a secret in `text` was masked.
pub fn may_begin(text: &str, words: &str) -> bool {
    text.starts_with(words) || text.split_once(MASK).is_some_and(|(visible, _)| words.starts_with(visible))
}

//! Turns JSON into events. serde_json checks the text first, but cannot say where each value is.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::event::{Event, Fragment, What};
use crate::fleet::manifest::node::{Place, Style};

/// Checks the JSON value at the start of `text`, and returns where it ends.
pub(super) fn length(text: &str) -> serde_json::Result<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next().unwrap_or_else(|| IgnoredAny::deserialize(&mut serde_json::Deserializer::from_str("")))?;
    Ok(values.byte_offset())
}

pub(super) struct Events<'a> {
    text: &'a str,
    at: usize,
    line: u32,
}

impl<'a> Events<'a> {
    /// The fragment must have passed `length`.
    pub fn new(fragment: &Fragment<'a>) -> Self {
        Self { text: &fragment.text[..fragment.range.end], at: fragment.range.start, line: fragment.line }
    }

    pub fn next(&mut self) -> Event {
        while let Some(byte @ (b' ' | b'\t' | b'\r' | b'\n' | b',' | b':')) = self.text.as_bytes().get(self.at) {
            (self.at, self.line) = (self.at + 1, self.line + u32::from(*byte == b'\n'));
        }
        let rest = &self.text[self.at..];
        let (what, style, length) = match rest.as_bytes().first() {
            Some(b'{') => (What::Map, Style::Flow, 1),
            Some(b'[') => (What::List, Style::Flow, 1),
            Some(b'}' | b']') | None => (What::End, Style::Flow, 1),
            Some(b'"') => {
                let (text, length) = string(rest);
                (What::Scalar(text), Style::DoubleQuoted, length)
            }
            Some(_) => {
                let length = rest.find([' ', '\t', '\r', '\n', ',', '}', ']']).unwrap_or(rest.len());
                (What::Scalar(rest[..length].into()), Style::Plain, length)
            }
        };
        let start = self.at as u32;
        self.at += length;
        let place = Place { line: self.line, start, body: start, end: self.at as u32, style, has_anchor: false };
        Event { what, place, anchor: None, tag: None }
    }
}

/// Returns the value and the length of the string at the start of `text`.
fn string(text: &str) -> (Box<str>, usize) {
    let plain = memchr::memchr2(b'"', b'\\', &text.as_bytes()[1..]).map_or(1, |at| at + 1);
    if text[plain..].starts_with('"') {
        return (text[1..plain].into(), plain + 1);
    }
    let text = &text[..length(text).unwrap_or(text.len())];
    // kubectl accepts half of a surrogate pair, and serde_json does not. Such a string keeps its escapes.
    (serde_json::from_str(text).unwrap_or_else(|_| text.trim_matches('"').into()), text.len())
}

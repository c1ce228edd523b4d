//! Replaces what differs from one run or machine to the next with fixed values of the same form.

use std::path::Path;

/// Patterns and their replacements. In a pattern `9` is a digit, `#` is a number, and `%` is a run of hexadecimal
/// digits.
const FIXED: [(&str, &str); 12] = [
    ("9999-99-99T99:99:99.9999999Z", "2026-01-01T00:00:00.0000000Z"),
    ("9999-99-99 99:99:99Z", "2026-01-01 00:00:00Z"),
    ("_99999999-999999-utc", "_20260101-000000-utc"),
    ("127.0.0.1:#", "127.0.0.1:8080"),
    ("retried in # seconds", "retried in 10.5 seconds"),
    ("Back off # seconds", "Back off 10.5 seconds"),
    ("Sleeping for # seconds", "Sleeping for 20.5 seconds"),
    ("Finished process # ", "Finished process 100 "),
    ("elapsed time 99:99:#", "elapsed time 00:00:01.0000000"),
    ("message of length # ", "message of length 2000 "),
    ("request message '#'", "request message '1'"),
    ("with hash '%'", "with hash '0000000000000000000000000000000000000000000000000000000000000000'"),
];
const GUID: &str = "%-%-%-%-%";
const GUID_LENGTH: usize = 36;

pub fn scrub(text: &str, home: &Path) -> String {
    let text = String::from_iter(text.split_inclusive('\n').flat_map(without_source_position));
    let mut text = text.replace(&*home.to_string_lossy(), "/runner");
    for (pattern, fixed) in FIXED {
        text = replace(&text, pattern, |_| Some(fixed.into()));
    }
    let mut ids = Vec::new();
    replace(&text, GUID, |id| {
        if id.len() == GUID_LENGTH && !ids.contains(&id) {
            ids.push(id);
        }
        let number = ids.iter().position(|seen| *seen == id)? + 1;
        Some(format!("00000000-0000-4000-8000-{number:012}"))
    })
}

/// Returns the parts of a line before and after ` in FILE:line N`, which .NET appends to a stack frame if it finds
/// debug symbols.
fn without_source_position(line: &str) -> [&str; 2] {
    let position = line.rsplit_once(":line ").filter(|_| line.contains("   at "));
    match position.and_then(|(start, number)| Some((start.rfind(") in ")?, number))) {
        Some((bracket, number)) => {
            [&line[..=bracket], number.trim_start_matches(|letter: char| letter.is_ascii_digit())]
        }
        None => [line, ""],
    }
}

/// Replaces each match of `pattern` with the result of `with`. A match for which `with` returns `None` is kept.
fn replace<'a>(text: &'a str, pattern: &str, mut with: impl FnMut(&'a str) -> Option<String>) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some(first) = rest.chars().next() {
        let replaced = match_length(rest, pattern).and_then(|length| Some((length, with(&rest[..length])?)));
        let (length, replacement) = replaced.unwrap_or_else(|| (first.len_utf8(), first.into()));
        result += &replacement;
        rest = &rest[length..];
    }
    result
}

fn match_length(text: &str, pattern: &str) -> Option<usize> {
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    pattern.bytes().try_fold(0, |at, wanted| {
        let rest = &text.as_bytes()[at..];
        let length = match wanted {
            b'9' => digits(rest).min(1),
            b'%' => rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count(),
            b'#' => match rest.split_at(digits(rest)) {
                (whole @ [_, ..], [b'.', fraction @ ..]) if digits(fraction) > 0 => whole.len() + 1 + digits(fraction),
                (whole, _) => whole.len(),
            },
            _ => usize::from(rest.first() == Some(&wanted)),
        };
        (length > 0).then_some(at + length)
    })
}

//! Finds lines, indentation and comments in YAML text, by byte offset.

pub(super) const BOM: &str = "\u{feff}";
const BLANKS: [char; 2] = [' ', '\t'];

pub(super) fn count(text: &str) -> u32 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u32
}

/// Returns where the line begins, after the byte order mark that `cat` leaves at the start of a later document.
pub(super) fn start(text: &str, at: usize) -> usize {
    let start = memchr::memrchr2(b'\r', b'\n', &text.as_bytes()[..at]).map_or(0, |end| end + 1);
    if text[start..at].starts_with(BOM) { start + BOM.len() } else { start }
}

pub(super) fn column(text: &str, at: usize) -> usize {
    at - start(text, at)
}

/// Returns where the next line begins.
pub(super) fn next(text: &str, at: usize) -> usize {
    let end = end(text, at);
    if text[end..].starts_with("\r\n") { end + 2 } else { text.len().min(end + 1) }
}

/// Returns where the line ends, before its line end.
pub(super) fn end(text: &str, at: usize) -> usize {
    memchr::memchr2(b'\r', b'\n', &text.as_bytes()[at..]).map_or(text.len(), |end| at + end)
}

/// Returns the blanks before `at`, if the line has nothing else before it.
pub(super) fn margin(text: &str, at: usize) -> Option<&str> {
    let before = text[..at].trim_end_matches(BLANKS);
    (before.is_empty() || before.ends_with(['\r', '\n']) || before.ends_with(BOM)).then(|| &text[before.len()..at])
}

pub(super) fn indent(line: &str) -> usize {
    line.bytes().take_while(|byte| *byte == b' ').count()
}

pub(super) fn after_blanks(text: &str, at: usize) -> usize {
    text.len() - text[at..].trim_start_matches(BLANKS).len()
}

/// Whether the line has nothing but a comment from `at` on.
pub(super) fn is_last(text: &str, at: usize) -> bool {
    text[after_blanks(text, at)..].starts_with(['#', '\r', '\n'])
}

/// Returns where the next token begins, past white space and comments.
pub(super) fn token(text: &str, mut at: usize) -> usize {
    while is_last(text, at) {
        at = next(text, at);
    }
    after_blanks(text, at)
}

/// Returns the offset after `sign`, if that is the next token.
pub(super) fn past(text: &str, at: usize, sign: char) -> Option<usize> {
    let at = token(text, at);
    text[at..].starts_with(sign).then_some(at + 1)
}

/// Returns where the anchor and the tag end, of a node that begins at `at`.
pub(super) fn past_properties(text: &str, mut at: usize, body: usize) -> usize {
    while let Some(name) = past(text, at, '&').or_else(|| past(text, at, '!')).filter(|name| *name <= body) {
        at = name + text[name..body].find([' ', '\t', '\r', '\n']).unwrap_or(body - name);
    }
    at
}

/// Returns the start of the line after `at`, past the comments that are indented beyond `column`. Those belong to what
/// is above them, and any others to what follows.
pub(super) fn below(text: &str, at: usize, column: usize) -> usize {
    let mut at = next(text, at);
    while indent(&text[at..]) > column && text[after_blanks(text, at)..].starts_with('#') {
        at = next(text, at);
    }
    at
}

/// Returns the start of the line of `at`, or of the comments right above it that do not begin before `floor`.
pub(super) fn above(text: &str, at: usize, floor: usize) -> usize {
    let mut at = start(text, at);
    while let Some(line) = text[..at].strip_suffix('\n').map(|before| start(text, before.trim_end_matches('\r').len()))
        && line >= floor
        && text[after_blanks(text, line)..].starts_with('#')
    {
        at = line;
    }
    at
}

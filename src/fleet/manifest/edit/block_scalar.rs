//! Edits a `|` or `>` scalar line by line.

use std::borrow::Cow;
use std::ops::Range;

use super::align::{Pairing, SAME, align};
use super::diff::{Editor, Slot};
use super::look::Look;
use super::spell::{fits_a_block, indented};
use crate::fleet::manifest::lines;
use crate::fleet::manifest::node::{Node, Style, Value};

/// A line without the scalar's indentation, and where it is in the text. Lines that `>` folds into one count as one.
type Line<'a> = (Cow<'a, str>, Range<usize>);

impl Editor<'_> {
    /// Returns false, with nothing edited, if the new value cannot be such a scalar.
    pub fn block_scalar(&mut self, old: &Node, new: &Node, slot: Slot, look: Look) -> bool {
        let (text, header) = (self.text, old.place.body as usize);
        let (Value::Text(value), Slot::Block { column, .. }) = (&new.value, slot) else { return false };
        let body = value.trim_end_matches('\n');
        if body.trim().is_empty() || !fits_a_block(value) || look.is_wary && value.ends_with("\n\n") {
            return false;
        }
        let range = lines::next(text, header)..lines::next(text, old.place.end as usize);
        let indent = match (first_indent(&text[range.clone()]), first_indent(old.text())) {
            (Some(written), Some(own)) => written.saturating_sub(own),
            _ => column + 2,
        };

        let signs = text[header + 1..].split(|sign: char| !matches!(sign, '+' | '-' | '1'..='9')).next().unwrap_or("");
        let starts_with_a_blank = body.trim_start_matches('\n').starts_with([' ', '\t']);
        let needs_a_digit = starts_with_a_blank || signs.contains(|sign: char| sign.is_ascii_digit());
        let digit = if needs_a_digit { indent.saturating_sub(column).to_string() } else { String::new() };
        let chomping = match value.len() - body.len() {
            0 => "-",
            1 if !signs.contains('+') => "",
            _ => "+",
        };
        if signs != format!("{chomping}{digit}") && signs != format!("{digit}{chomping}") {
            self.replace(header + 1..header + 1 + signs.len(), &(digit + chomping));
        }

        let is_folded = old.place.style == Style::Folded;
        let (old, new) = (written(text, range.clone(), indent, is_folded), wanted(value, is_folded));
        let mut at = range.start;
        for pairing in align(&old, &new, |old, new| if old.0 == new.0 { SAME } else { 0 }) {
            match pairing {
                Pairing::Both(i, _) => at = old[i].1.end,
                Pairing::Old(i) => {
                    self.replace(old[i].1.clone(), "");
                    at = old[i].1.end;
                }
                Pairing::New(j) => self.insert(at, &indented(&new[j].0, indent)),
            }
        }
        true
    }
}

fn first_indent(text: &str) -> Option<usize> {
    text.lines().find(|line| lines::indent(line) < line.len()).map(lines::indent)
}

/// Whether `>` joins this line to another such line above it.
fn folds(line: &str) -> bool {
    !line.is_empty() && !line.starts_with([' ', '\t'])
}

fn written(text: &str, range: Range<usize>, indent: usize, is_folded: bool) -> Vec<Line<'_>> {
    let (mut all, mut at) = (Vec::<Line>::new(), range.start);
    while at < range.end {
        let (line, next) = (text[at..lines::end(text, at)].get(indent..).unwrap_or(""), lines::next(text, at));
        match all.last_mut().filter(|(above, _)| is_folded && folds(above) && folds(line)) {
            Some((above, range)) => {
                above.to_mut().extend([" ", line]);
                range.end = next;
            }
            None => all.push((line.into(), at..next)),
        }
        at = next;
    }
    all
}

fn wanted(value: &str, is_folded: bool) -> Vec<Line<'_>> {
    let (mut all, mut above) = (Vec::new(), "");
    for line in value.split_terminator('\n') {
        if is_folded && folds(above) && folds(line) {
            all.push(("".into(), 0..0));
        }
        all.push((line.into(), 0..0));
        above = if line.is_empty() { above } else { line };
    }
    all
}

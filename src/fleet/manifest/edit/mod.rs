//! Turns the difference between two trees into edits of the text, and reads the result back before it trusts them.

mod align;
mod block;
mod block_scalar;
mod diff;
mod flow;
mod look;
mod spell;

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use super::node::{Node, Remark, Style};
use super::{Part, Source, lines};

/// The edits for one part.
#[derive(Debug, Default)]
pub struct Patch {
    /// In the order of the text.
    edits: Box<[Edit]>,
    /// Each writes out an alias whose anchor has changed, and may be in another item of the List. It is dropped if an
    /// edit replaces that alias.
    aliases: Box<[Edit]>,
}

#[derive(Debug)]
struct Edit {
    start: u32,
    end: u32,
    text: Rc<str>,
}

/// The texts of a source's edits. Most runners get the same lines, which are thus kept once.
#[derive(Default)]
pub(super) struct Snippets(RefCell<HashSet<Rc<str>>>);

impl Snippets {
    fn share(&self, text: &str) -> Rc<str> {
        let mut all = self.0.borrow_mut();
        let shared = all.get(text).cloned().unwrap_or_else(|| text.into());
        all.insert(shared.clone());
        shared
    }
}

impl Edit {
    fn new(range: Range<usize>, text: Rc<str>) -> Self {
        Self { start: range.start as u32, end: range.end as u32, text }
    }
}

impl Patch {
    pub(super) fn new(source: &Source, part: &Part, changed: &Node) -> Result<Self, Remark> {
        if part.node == *changed {
            return Ok(Self::default());
        }
        if part.is_fixed || !(part.node.is_map() || part.node.is_list()) {
            return Err(part.node.remark("this cannot be changed alone; give it as a document of its own"));
        }
        let extent = extent(&source.text, &part.node);
        // The text after a block may begin with what the parser takes for one more blank line.
        let next = source.text.ceil_char_boundary(lines::after_blanks(&source.text, extent.end) + 1);
        if !part.is_json && has_odd_line_end(source.text[extent.start..next].trim_end_matches('\r')) {
            let text =
                "this has a lone CR, U+0085, U+2028 or U+2029, which YAML reads as a line end; remove or escape it";
            return Err(part.node.remark(text));
        }
        let mut patches = [false, true].into_iter().map(|is_wary| diff::patch(source, part, changed, is_wary));
        patches.find(|patch| patch.result(&source.text, part, &extent).as_ref() == Some(changed)).ok_or_else(|| {
            part.node.remark("this is laid out in a way that cannot be changed safely; reformat it, as `yq -P` does")
        })
    }

    /// Returns what the part reads as, once it is patched.
    fn result(&self, text: &str, part: &Part, extent: &Range<usize>) -> Option<Node> {
        let is_inside = |edit: &&Edit| {
            extent.start <= edit.start as usize && edit.start <= edit.end && edit.end as usize <= extent.end
        };
        if !self.edits.iter().all(|edit| is_inside(&edit)) || !self.edits.is_sorted_by(|a, b| a.end <= b.start) {
            return None;
        }
        let is_block = part.node.place.style == Style::Block;
        let mut patched = " ".repeat(if is_block { lines::column(text, extent.start) } else { 0 });
        patched.extend(apply(text, extent.clone(), self.edits.iter(), self.aliases.iter().filter(is_inside)));
        part.read_in_place(&patched)
    }
}

/// Returns the text that a part's edits may touch. For a block that is its whole lines, and the comments and blank
/// lines below it.
fn extent(text: &str, root: &Node) -> Range<usize> {
    let Range { mut start, mut end } = root.place.range();
    if root.place.style == Style::Block {
        start -= lines::margin(text, start).map_or(0, str::len);
        end = lines::next(text, end);
        while lines::is_last(text, end) {
            end = lines::next(text, end);
        }
    }
    start..end
}

fn has_odd_line_end(text: &str) -> bool {
    memchr::memchr_iter(b'\r', text.as_bytes()).any(|at| !text[at..].starts_with("\r\n"))
        || !text.is_ascii() && text.contains(['\u{85}', '\u{2028}', '\u{2029}'])
}

/// Returns the patched text, in pieces.
pub(super) fn patched<'a>(text: &'a str, patches: &'a [Patch]) -> impl Iterator<Item = &'a str> {
    let mut sorted = Vec::from_iter(patches);
    sorted.sort_by_key(|patch| patch.edits.first().map(|edit| edit.start));
    let edits = sorted.into_iter().flat_map(|patch| &patch.edits);
    apply(text, 0..text.len(), edits, patches.iter().flat_map(|patch| &patch.aliases))
}

fn apply<'a>(
    text: &'a str,
    range: Range<usize>,
    edits: impl Iterator<Item = &'a Edit>,
    aliases: impl Iterator<Item = &'a Edit>,
) -> impl Iterator<Item = &'a str> {
    let mut aliases = Vec::from_iter(aliases);
    aliases.sort_by_key(|alias| alias.start);
    let (mut edits, mut aliases) = (edits.peekable(), aliases.into_iter().peekable());
    let mut copied = Some(range.start);
    let pieces = std::iter::from_fn(move || {
        let from = copied?;
        let next_start = edits.peek().map_or(u32::MAX, |edit| edit.start);
        let Some(edit) = aliases.next_if(|alias| alias.start < next_start).or_else(|| edits.next()) else {
            copied = None;
            return Some([&text[from..range.end], ""]);
        };
        let Some(before) = text.get(from..edit.start as usize) else { return Some(["", ""]) };
        copied = Some(edit.end as usize);
        Some([before, &edit.text])
    });
    pieces.flatten()
}

//! Edits of a text, and how they are applied.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

/// The edits for one part.
#[derive(Debug, Default)]
pub struct Patch {
    /// In the order of the text.
    pub(super) edits: Box<[Edit]>,
    /// Each writes out an alias whose anchor has changed, and may be in another item of the List. It is dropped if an
    /// edit replaces that alias.
    pub(super) aliases: Box<[Edit]>,
}

#[derive(Debug)]
pub(super) struct Edit {
    pub start: u32,
    pub end: u32,
    text: Rc<str>,
}

/// The texts of a source's edits. Most runners get the same lines, which are thus kept once.
pub struct Snippets {
    all: RefCell<HashSet<Rc<str>>>,
    line_end: &'static str,
}

impl Snippets {
    pub fn new(line_end: &'static str) -> Self {
        Self { all: RefCell::default(), line_end }
    }

    /// Returns the text with the source's own line ends.
    pub fn share(&self, text: &str) -> Rc<str> {
        let (text, mut all) = (text.replace('\n', self.line_end), self.all.borrow_mut());
        let shared = all.get(&*text).cloned().unwrap_or_else(|| text.into());
        all.insert(shared.clone());
        shared
    }
}

impl Edit {
    pub fn new(range: Range<usize>, text: Rc<str>) -> Self {
        Self { start: range.start as u32, end: range.end as u32, text }
    }
}

/// Returns the patched text, in pieces.
pub fn patched<'a>(text: &'a str, patches: &'a [Patch]) -> impl Iterator<Item = &'a str> {
    let mut sorted = Vec::from_iter(patches);
    sorted.sort_by_key(|patch| patch.edits.first().map(|edit| edit.start));
    let edits = sorted.into_iter().flat_map(|patch| &patch.edits);
    apply(text, 0..text.len(), edits, patches.iter().flat_map(|patch| &patch.aliases))
}

pub(super) fn apply<'a>(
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

//! Walks the old and the new tree in the order of the text, and decides what is kept, removed and added. It keeps track
//! of the anchors that change on the way, so that each of their aliases goes on meaning what it should.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::align::{Pairing, SAME, align};
use super::look::Look;
use super::patch::{Edit, Patch, Snippets};
use super::spell::{Member, has_members};
use crate::fleet::manifest::lines;
use crate::fleet::manifest::node::{Entry, Node, Style};
use crate::fleet::manifest::read::{Anchors, Part};

pub(super) fn patch(text: &str, snippets: &Snippets, part: &Part, changed: &Node, is_wary: bool) -> Patch {
    let anchors = &*part.anchors;
    let mut editor = Editor { text, anchors, edits: Vec::new(), changed: BTreeMap::new(), kept: BTreeSet::new() };
    let look = Look::of(text, &part.node, part.is_json, is_wary);
    editor.node(&part.node, changed, Slot::Flow, look);
    let mut aliases = Vec::new();
    for anchor in editor.changed.keys().filter_map(|start| anchors.by_start.get(start)) {
        let value = anchor.node.as_ref().map(|node| look.flow(node)).unwrap_or_default();
        let value = snippets.share(&value);
        let others = anchor.aliases.iter().filter(|alias| !editor.kept.contains(&alias.start));
        aliases.extend(others.map(|alias| Edit::new(alias.clone(), value.clone())));
    }
    let edits = editor.edits.into_iter().map(|(range, text)| Edit::new(range, snippets.share(&text))).collect();
    Patch { edits, aliases: aliases.into() }
}

pub(super) struct Editor<'a> {
    pub text: &'a str,
    anchors: &'a Anchors,
    edits: Vec<(Range<usize>, String)>,
    /// What each anchor that has changed now stands for, or None if it is gone.
    changed: BTreeMap<u32, Option<&'a Node>>,
    /// The starts of the aliases that are right with what their anchors now stand for.
    kept: BTreeSet<usize>,
}

/// Where a value stands.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    /// In a block collection whose members begin in `column`, after a colon or a dash that ends at `after`.
    Block {
        after: usize,
        column: usize,
        follows_dash: bool,
    },
    Flow,
}

/// A member as it is in the text.
#[derive(Clone, Copy)]
pub(super) struct Written<'a> {
    pub start: usize,
    /// Where its colon or its dash ends, if it has one.
    pub after: Option<usize>,
    pub value: &'a Node,
}

impl Written<'_> {
    pub fn end(&self) -> usize {
        self.value.place.end as usize
    }
}

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    /// The member stays, and is edited to have the new value if there is one.
    Keep(Written<'a>, Option<&'a Node>),
    Remove(Written<'a>),
    Add(Member<'a>),
}

impl<'a> Editor<'a> {
    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        let gone = self.anchors.by_start.range(range.start as u32..range.end.max(range.start) as u32);
        self.changed.extend(gone.map(|(start, _)| (*start, None)));
        match self.edits.last_mut().filter(|(last, _)| last.end == range.start && range.start <= range.end) {
            Some((last, last_text)) => {
                last.end = range.end;
                *last_text += text;
            }
            None => self.edits.push((range, text.into())),
        }
    }

    pub fn insert(&mut self, at: usize, text: &str) {
        self.replace(at..at, text);
    }

    pub fn node(&mut self, old: &'a Node, new: &'a Node, slot: Slot, look: Look<'a>) {
        let is_same = old == new;
        if is_same && self.changed.is_empty() {
            return;
        }
        let is_alike = old.is_map() == new.is_map() && has_members(old) && has_members(new);
        let is_done = match old.place.style {
            Style::Alias => self.alias(old, new, slot, look),
            Style::Block if is_alike => {
                self.block(old, new, look);
                true
            }
            Style::Flow if is_alike => self.flow(old, new, look),
            _ if is_same => true,
            Style::Literal | Style::Folded => self.block_scalar(old, new, slot, look),
            _ => false,
        };
        if !is_done {
            self.rewrite(old, new, slot, Look { quotes: old.place.style, ..look });
        }
        if old.place.has_anchor && !is_same {
            self.changed.entry(old.place.start).or_insert(Some(new));
        }
    }

    /// Returns what a node stands for, with the edits so far.
    fn now(&self, node: &'a Node) -> Option<&'a Node> {
        match node.place.style {
            Style::Alias => self.changed.get(&node.place.body).copied().unwrap_or(self.anchors.node(node.place.body)),
            _ => Some(node),
        }
    }

    /// Keeps an alias if it is right as it is, or if it can be merged into a map with the keys that differ.
    fn alias(&mut self, alias: &'a Node, new: &'a Node, slot: Slot, look: Look<'a>) -> bool {
        let Some(now) = self.now(alias) else { return false };
        let range = alias.place.range();
        if now != new {
            let mut given = BTreeMap::from_iter(now.entries());
            let differing = new.entries().filter(|(key, value)| given.remove(key) != Some(value));
            let differing = Vec::from_iter(differing.map(|(key, value)| (Some(key), value)));
            if !given.is_empty() || differing.len() == new.entries().count() {
                return false;
            }
            match slot {
                Slot::Block { after, column, follows_dash } => {
                    let inner = column + if follows_dash { look.item_indent } else { look.map_indent };
                    let gap = if follows_dash { " ".repeat(inner - column - 1) } else { format!("\n{:inner$}", "") };
                    self.replace(after..range.start, &(gap + "<<: "));
                    let lines: String = differing.into_iter().map(|entry| look.block_member(entry, inner)).collect();
                    self.insert(lines::next(self.text, range.end), &lines);
                }
                Slot::Flow => {
                    let entries = Vec::from_iter(differing.into_iter().map(|entry| look.flow_member(entry)));
                    self.insert(range.start, "{<<: ");
                    self.insert(range.end, &format!(", {}}}", entries.join(", ")));
                }
            }
        }
        self.kept.insert(range.start);
        true
    }

    /// Writes a value anew, and keeps its anchor.
    fn rewrite(&mut self, old: &'a Node, new: &'a Node, slot: Slot, look: Look<'a>) {
        let Range { start, end } = old.place.range();
        let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"&-_".contains(byte);
        let has_anchor = old.place.has_anchor && self.text[start..].starts_with('&');
        let anchor_end = has_anchor.then(|| start + self.text[start..end].bytes().take_while(is_name).count());
        match slot {
            Slot::Block { after, column, follows_dash } => {
                // What follows an anchor on its line would be the anchor's node, so a collection begins on the next.
                let look =
                    if has_anchor && follows_dash { Look { map_indent: 2, list_indent: 2, ..look } } else { look };
                let value = look.block_value(new, column, follows_dash && !has_anchor);
                self.block_value(old, anchor_end.unwrap_or(after), column, &value);
            }
            Slot::Flow => {
                let space = if has_anchor || start == end { " " } else { "" };
                self.replace(anchor_end.unwrap_or(start)..end, &format!("{space}{}", look.flow(new)));
            }
        }
    }

    pub fn steps(&mut self, old: &'a Node, new: &'a Node) -> Vec<Step<'a>> {
        let (text, is_flow) = (self.text, old.place.style == Style::Flow);
        let mut at = old.place.body as usize + usize::from(is_flow);
        let mut written = |key_end: Option<u32>, value: &'a Node| {
            let start = lines::token(text, lines::past(text, at, ',').filter(|_| is_flow).unwrap_or(at));
            at = value.place.end as usize;
            Written { start, after: key_end.map_or(Some(start + 1), |end| lines::past(text, end as usize, ':')), value }
        };
        if old.is_list() {
            return item_steps(&Vec::from_iter(old.items().iter().map(|item| written(None, item))), old, new);
        }
        let own = old.all_entries().iter().filter(|entry| !entry.is_merged);
        self.entry_steps(&Vec::from_iter(own.map(|entry| (entry, written(Some(entry.key_end), &entry.value)))), new)
    }

    fn entry_steps(&mut self, old: &[(&'a Entry, Written<'a>)], new: &'a Node) -> Vec<Step<'a>> {
        let mut wanted = BTreeMap::from_iter(new.entries());
        let (mut steps, mut settled) = (Vec::new(), BTreeSet::new());
        // The last of a key counts, so this goes backwards. What is left in `wanted` is then added at the end.
        for &(entry, written) in old.iter().rev() {
            let key = &*entry.key;
            if entry.is_merge {
                let sources: Option<Vec<_>> =
                    entry.value.merge_sources().map(|source| self.now(source).filter(|now| now.is_map())).collect();
                let given = sources.map(|sources| BTreeMap::from_iter(sources.into_iter().flat_map(Node::entries)));
                // No key can be taken out of a merge, so then the others are written out.
                let is_wanted = |key: &&str| wanted.contains_key(key) || settled.contains(key);
                let Some(given) = given.filter(|given| given.keys().all(is_wanted)) else {
                    steps.push(Step::Remove(written));
                    continue;
                };
                for (key, value) in given {
                    if settled.insert(key) && wanted.get(key) == Some(&value) {
                        wanted.remove(key);
                    }
                }
                // A source that changes later, inside this very map, is written out as it was.
                let sources = entry.value.merge_sources().filter(|source| source.place.style == Style::Alias);
                let changed = sources.filter(|source| self.changed.contains_key(&source.place.body));
                self.kept.extend(changed.map(|source| source.place.start as usize));
                steps.push(Step::Keep(written, None));
            } else if settled.contains(key) {
                steps.push(if wanted.contains_key(key) { Step::Remove(written) } else { Step::Keep(written, None) });
            } else if let Some(value) =
                wanted.get(key).copied().filter(|new| written.after.is_some() || *new == written.value)
            {
                wanted.remove(key);
                settled.insert(key);
                steps.push(Step::Keep(written, Some(value)));
            } else {
                steps.push(Step::Remove(written));
            }
        }
        steps.reverse();
        let added = new.entries().filter(|(key, _)| wanted.contains_key(key));
        steps.extend(added.map(|(key, value)| Step::Add((Some(key), value))));
        steps
    }
}

fn item_steps<'a>(written: &[Written<'a>], old: &'a Node, new: &'a Node) -> Vec<Step<'a>> {
    let likeness = |old: &Node, new: &Node| match () {
        () if old == new => SAME,
        () if old.is_map() != new.is_map() || old.is_list() != new.is_list() => 0,
        () if old.place.range() == new.place.range() => 3,
        () if old.name() != new.name() => 0,
        () => 1 + u32::from(!old.name().is_empty()),
    };
    let step = |pairing| match pairing {
        Pairing::Both(i, j) => Step::Keep(written[i], Some(&new.items()[j])),
        Pairing::Old(i) => Step::Remove(written[i]),
        Pairing::New(j) => Step::Add((None, &new.items()[j])),
    };
    align(old.items(), new.items(), likeness).into_iter().map(step).collect()
}

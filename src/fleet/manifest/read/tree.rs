//! Builds a tree from a parser's events. Tags, aliases, merges and repeated keys are resolved as kubectl resolves them.

use std::collections::BTreeSet;

use base64::Engine;

use super::anchors::Anchors;
use super::event::{Event, Fragment, What};
use super::{json, yaml};
use crate::fleet::manifest::lines;
use crate::fleet::manifest::node::{Entry, Node, Place, Remark, Style, Value};
use crate::fleet::manifest::scalar::Typed;

/// The deepest nesting that is accepted, which bounds the recursion of every walk over a tree. ARC's CRDs are 27 levels
/// deep.
const DEPTH_LIMIT: usize = 100;
/// The most values in one object, or in the anchors of one List, which bounds the memory for trees.
/// The API server takes no object above 3 MiB.
const VALUE_LIMIT: usize = 500_000;

pub(super) struct Tree {
    pub root: Node,
    /// The root's `items`, if they were left out of it.
    pub items: Vec<Item>,
    pub anchors: Anchors,
}

/// Where an item of a List is.
pub(super) struct Item {
    start: u32,
    end: u32,
    line: u32,
    pub style: Style,
}

impl From<&Node> for Item {
    fn from(Node { place, .. }: &Node) -> Self {
        Self { start: place.start, end: place.end, line: place.line, style: place.style }
    }
}

impl Item {
    pub fn fragment<'a>(&self, text: &'a str, is_json: bool) -> Fragment<'a> {
        let (start, end) = (self.start as usize, self.end as usize);
        let (end, column) = match self.style {
            Style::Block | Style::Literal | Style::Folded => (lines::next(text, end), lines::column(text, start)),
            _ => (end, 0),
        };
        Fragment { text, range: start..end, column, line: self.line, is_json }
    }
}

impl Tree {
    /// Reads the fragment's first node, and no further, as kubectl does. `outer` has the anchors of the document that
    /// the fragment is in, and where it is in that. `budget` is how many more bytes copies may take: nine lines of
    /// aliases can stand for a billion nodes.
    pub fn read(
        fragment: &Fragment,
        outer: Option<(&Anchors, u32)>,
        leaves_items_out: bool,
        budget: &mut usize,
    ) -> Result<Self, Remark> {
        let events = match fragment.is_json {
            true => Events::Json(json::Events::new(fragment)),
            false => Events::Yaml(yaml::Events::new(fragment)),
        };
        let (text, anchors, items) = (fragment.text, Anchors::default(), leaves_items_out.then(Vec::new));
        let mut builder = Builder { text, events, anchors, outer, items, budget, values: 0 };
        let root = match builder.next()? {
            Some(event) => builder.node(event, 0, Keep::All)?,
            None => Node {
                place: Place { line: fragment.line, ..Node::added(Value::Missing).place },
                value: Value::Missing,
            },
        };
        // kubectl too asks for the document's end, which can fail.
        builder.event()?;
        Ok(Self { root, items: builder.items.unwrap_or_default(), anchors: builder.anchors })
    }
}

enum Events<'a> {
    Json(json::Events<'a>),
    Yaml(yaml::Events<'a>),
}

/// What is kept of a collection's members.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    All,
    Places,
    Nothing,
}

struct Builder<'a> {
    text: &'a str,
    events: Events<'a>,
    anchors: Anchors,
    outer: Option<(&'a Anchors, u32)>,
    items: Option<Vec<Item>>,
    budget: &'a mut usize,
    values: usize,
}

impl Builder<'_> {
    fn event(&mut self) -> Result<Event, Remark> {
        match &mut self.events {
            Events::Json(events) => Ok(events.next()),
            Events::Yaml(events) => events.next(),
        }
    }

    fn next(&mut self) -> Result<Option<Event>, Remark> {
        Ok(Some(self.event()?).filter(|event| !matches!(event.what, What::End)))
    }

    fn node(
        &mut self,
        Event { what, mut place, anchor, tag }: Event,
        depth: usize,
        keep: Keep,
    ) -> Result<Node, Remark> {
        let keep = if place.has_anchor { Keep::All } else { keep };
        self.charge(Size { values: 1, bytes: 0, depth: 0 }, place, depth, keep)?;
        if let Some(name) = anchor {
            self.anchors.begin(name, place.start);
        }
        let value = match what {
            What::Scalar(text) => {
                if matches!(place.style, Style::Literal | Style::Folded) {
                    self.place_block_scalar(&mut place, &text);
                }
                if keep == Keep::All { scalar(text, place.style, tag.as_deref()) } else { Value::Missing }
            }
            What::Alias(name) => self.alias(&name, &mut place, depth, keep)?,
            What::List => self.list(&mut place, depth, keep)?,
            What::Map | What::End => self.map(&mut place, depth, keep)?,
        };
        let node = Node { value, place };
        if place.has_anchor {
            self.charge(Size::of(&node), place, depth, keep)?;
            self.anchors.at(place.start).node = Some(node.clone());
        }
        Ok(node)
    }

    /// Counts a new node, or a copy of one, against the limits.
    fn charge(&mut self, size: Size, place: Place, depth: usize, keep: Keep) -> Result<(), Remark> {
        self.values += if keep == Keep::All { size.values } else { 0 };
        let text = match self.budget.checked_sub(size.bytes) {
            None => "anchors and aliases stand for more than 64 MiB; give the input in parts",
            _ if self.values > VALUE_LIMIT => {
                "this has more than 500,000 values, counting those of its anchors and aliases; give it in parts"
            }
            _ if depth + size.depth > DEPTH_LIMIT => "this is nested more than 100 deep, which no manifest needs",
            Some(left) => {
                *self.budget = left;
                return Ok(());
            }
        };
        Err(remark(place, text))
    }

    /// Makes a block scalar's body its header, and its end that of its last line, without the blank lines that are no
    /// part of its value.
    fn place_block_scalar(&self, place: &mut Place, value: &str) {
        let range = place.range();
        let header = lines::token(self.text, lines::past_properties(self.text, range.start, range.end)).min(range.end);
        let written = &self.text[header..range.end];
        let ends_with_blanks = value
            .trim_end_matches('\n')
            .rsplit('\n')
            .next()
            .is_some_and(|last| !last.is_empty() && last.trim_start_matches([' ', '\t']).is_empty());
        let keeps_all =
            ends_with_blanks || written.bytes().take(3).take_while(u8::is_ascii_graphic).any(|sign| sign == b'+');
        let last = if keeps_all { written.strip_suffix('\n') } else { None };
        let last = last.map_or(written.trim_end_matches([' ', '\t', '\r', '\n']), |last| last.trim_end_matches('\r'));
        (place.body, place.end) = (header as u32, lines::end(self.text, header + last.len()) as u32);
    }

    fn alias(&mut self, name: &str, place: &mut Place, depth: usize, keep: Keep) -> Result<Value, Remark> {
        let own = self.anchors.find(name, u32::MAX).map(|start| (&self.anchors, start));
        let found = own.or_else(|| self.outer.and_then(|(outer, at)| Some((outer, outer.find(name, at)?))));
        let (anchors, start) =
            found.ok_or_else(|| remark(*place, &format!("this is not YAML: no &{name} is above")))?;
        let original = anchors.node(start).ok_or_else(|| remark(*place, "this alias stands inside its own anchor"))?;
        let (size, value) =
            (Size::of(original), if keep == Keep::All { original.value.clone() } else { Value::Missing });
        self.charge(size, *place, depth, keep)?;
        place.body = start;
        self.anchors.at(start).aliases.push(place.range());
        Ok(value)
    }

    /// Returns a collection's next member. At the collection's end, takes that end if it is a bracket.
    fn member(&mut self, collection: &mut Place) -> Result<Option<Event>, Remark> {
        let event = self.event()?;
        if !matches!(event.what, What::End) {
            return Ok(Some(event));
        }
        if collection.style == Style::Flow {
            collection.end = event.place.end;
        }
        Ok(None)
    }

    fn list(&mut self, place: &mut Place, depth: usize, keep: Keep) -> Result<Value, Remark> {
        let mut items = Vec::new();
        while let Some(event) = self.member(place)? {
            let item = self.node(event, depth + 1, if keep == Keep::All { keep } else { Keep::Nothing })?;
            place.end = item.place.end;
            match (keep, &mut self.items) {
                (Keep::All, _) => items.push(item),
                (Keep::Places, Some(places)) => places.push(Item::from(&item)),
                _ => {}
            }
        }
        items.shrink_to_fit();
        Ok(Value::List(items))
    }

    fn map(&mut self, place: &mut Place, depth: usize, keep: Keep) -> Result<Value, Remark> {
        let mut entries = Vec::new();
        while let Some(event) = self.member(place)? {
            let is_merge = matches!(&event.what, What::Scalar(text) if &**text == "<<")
                && event.tag.as_deref().map_or(event.place.style == Style::Plain, |tag| matches!(tag, "!" | MERGE));
            let key = self.node(event, depth + 1, keep)?;
            let (key_place, key_end) = (key.place, key.place.end);
            let key = match (key.typed(), key.value) {
                (_, Value::Text(text)) => text,
                (Some(typed), Value::Bare(_)) => typed.to_string().into(),
                (_, Value::Missing) => Box::default(),
                _ => {
                    let text = "a key must be text; if this is a template's {{ }}, render the template first";
                    return Err(remark(key_place, text));
                }
            };
            let mut event = self.event()?;
            // The parser puts a value that is left out at the next token, which may be lines away.
            if matches!(event.what, What::Scalar(_)) && event.place.start == event.place.end {
                let at = lines::past(self.text, key_end as usize, ':').map_or(key_end, |at| at as u32);
                event.place = Place { line: key_place.line, start: at, end: at, ..event.place };
            }
            let is_items = depth == 0 && &*key == "items" && !place.has_anchor;
            let keep_of_value = match self.items.as_mut().filter(|_| is_items) {
                Some(places) => {
                    places.clear();
                    if matches!(event.what, What::List) { Keep::Places } else { keep }
                }
                None => keep,
            };
            let mut value = self.node(event, depth + 1, keep_of_value)?;
            place.end = value.place.end;
            if keep == Keep::All {
                let merged = if is_merge { self.merged(&value, depth)? } else { Vec::new() };
                if is_merge {
                    forget_aliases(&mut value);
                }
                entries.push(Entry { key_end, is_merge, is_hidden: is_merge, ..Entry::new(key, value) });
                entries.extend(merged);
            }
        }
        // The last of a key counts. So in kubectl `<<` overwrites the keys above it, contrary to the YAML standard.
        let mut seen = BTreeSet::new();
        for Entry { key, is_hidden, .. } in entries.iter_mut().rev().filter(|entry| !entry.is_merge) {
            *is_hidden = !seen.insert(&**key);
        }
        entries.retain(|entry| !(entry.is_hidden && entry.is_merged));
        entries.shrink_to_fit();
        Ok(Value::Map(entries))
    }

    /// Returns the entries that a `<<` with this value brings in, with those that count last.
    fn merged(&mut self, value: &Node, depth: usize) -> Result<Vec<Entry>, Remark> {
        if !value.merge_sources().all(Node::is_map) {
            return Err(value.remark("<< takes a map, or a list of maps"));
        }
        self.charge(Size::of(value), value.place, depth, Keep::All)?;
        let entries = value.merge_sources().flat_map(Node::all_entries).filter(|entry| !entry.is_hidden);
        Ok(entries.map(|entry| Entry { is_merged: true, ..entry.clone() }).collect())
    }
}

/// Empties the aliases in the value of a `<<`. Their anchors have the values, and a chain of merges would else hold
/// each of its links many times.
fn forget_aliases(value: &mut Node) {
    match &mut value.value {
        _ if value.place.style == Style::Alias => value.value = Value::Missing,
        Value::List(sources) => sources.iter_mut().for_each(forget_aliases),
        _ => {}
    }
}

const MERGE: &str = "tag:yaml.org,2002:merge";

fn scalar(text: Box<str>, style: Style, tag: Option<&str>) -> Value {
    let may_have_a_type = match tag.map(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
        None => style == Style::Plain,
        Some(Some("null" | "bool" | "int" | "float")) => true,
        Some(Some("binary")) => {
            let bytes = base64::prelude::BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            return Value::Text(bytes.map_or(text, |bytes| String::from_utf8_lossy(&bytes).into()));
        }
        Some(_) => false,
    };
    if may_have_a_type && Typed::of(&text).is_some() { Value::Bare(text) } else { Value::Text(text) }
}

/// The size of a node with all that is below it.
struct Size {
    values: usize,
    /// About as many as it would take to write it out.
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(node: &Node) -> Self {
        let keys: usize = node.all_entries().iter().map(|entry| entry.key.len()).sum();
        let own = Self { values: 1, bytes: 8 + keys + node.text().len(), depth: 0 };
        node.children().map(Self::of).fold(own, |all, child| Self {
            values: all.values + child.values,
            bytes: all.bytes + child.bytes,
            depth: all.depth.max(child.depth + 1),
        })
    }
}

fn remark(place: Place, text: &str) -> Remark {
    Remark { line: place.line, text: text.into() }
}

//! An object as a tree, with its aliases and merges resolved. Each node remembers where and how it was written.

use std::collections::BTreeMap;
use std::ops::Range;

use super::scalar::Typed;

#[derive(Clone, Debug)]
pub struct Node {
    pub(super) value: Value,
    pub(super) place: Place,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    /// Null, a boolean or a number, as it was spelt.
    Bare(Box<str>),
    Text(Box<str>),
    List(Vec<Node>),
    Map(Vec<Entry>),
    /// The value of a key that was not there.
    Missing,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub key: Box<str>,
    pub key_end: u32,
    pub value: Node,
    /// Whether this is a `<<`. The entries that it brings in follow it.
    pub is_merge: bool,
    pub is_merged: bool,
    /// Whether it is no part of the map's meaning: a `<<`, or a key that comes again.
    pub is_hidden: bool,
}

/// Where a node is in its source, in bytes. All of it is 0 for a node that was added later.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    /// Counted from 1.
    pub line: u32,
    /// Where the node begins, with its anchor and its tag.
    pub start: u32,
    /// A collection's bracket or first member. For an alias, the start of the node that it stands for.
    pub body: u32,
    pub end: u32,
    pub style: Style,
    pub has_anchor: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    /// A `|` scalar.
    Literal,
    /// A `>` scalar.
    Folded,
    Block,
    Flow,
    /// A map without braces in a flow list, as in `[a: b]`.
    Pair,
    Alias,
}

impl Place {
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Entry {
    pub fn new(key: Box<str>, value: Node) -> Self {
        Self { key, key_end: 0, value, is_merge: false, is_merged: false, is_hidden: false }
    }

    fn is(&self, key: &str) -> bool {
        !self.is_hidden && *self.key == *key
    }
}

static NULL: Node = Node::added(Value::Missing);

impl Node {
    pub(super) const fn added(value: Value) -> Self {
        Self { value, place: Place { line: 0, start: 0, body: 0, end: 0, style: Style::Plain, has_anchor: false } }
    }

    /// Returns the node's line in the input, counted from 1. A node that was added later has line 0.
    pub fn line(&self) -> u32 {
        self.place.line
    }

    pub fn remark(&self, text: impl Into<String>) -> Remark {
        Remark { line: self.line(), text: text.into() }
    }

    pub(super) fn typed(&self) -> Option<Typed> {
        match &self.value {
            Value::Bare(text) => Typed::of(text),
            Value::Missing => Some(Typed::Null),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.typed() == Some(Typed::Null)
    }

    pub fn is_true(&self) -> bool {
        self.typed() == Some(Typed::Bool(true))
    }

    pub fn is_false(&self) -> bool {
        self.typed() == Some(Typed::Bool(false))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    /// Returns a scalar's text, or an empty string for null and for a collection.
    pub fn text(&self) -> &str {
        match &self.value {
            Value::Bare(text) | Value::Text(text) if !self.is_null() => text,
            _ => "",
        }
    }

    /// Returns the value if it is a whole number that is not negative, in any of YAML's spellings. Helm prints a large
    /// number as `1.2e+06`.
    pub fn count(&self) -> Option<u64> {
        if let Some(Typed::Whole(number)) = self.typed() { number.try_into().ok() } else { None }
    }

    /// Returns a map's keys and values, or nothing for any other node. If a key is repeated, only the last value
    /// counts, as in kubectl.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.all_entries().iter().filter(|entry| !entry.is_hidden).map(|entry| (&*entry.key, &entry.value))
    }

    pub(super) fn all_entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// Returns the value of a map's key, or null if there is no such key.
    pub fn get(&self, key: &str) -> &Node {
        self.all_entries().iter().find(|entry| entry.is(key)).map_or(&NULL, |entry| &entry.value)
    }

    pub fn at(&self, path: &[&str]) -> &Node {
        path.iter().fold(self, |node, key| node.get(key))
    }

    /// Returns a list's items, or an empty slice for any other node.
    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn words(&self) -> Vec<&str> {
        self.items().iter().map(Node::text).collect()
    }

    pub fn name(&self) -> &str {
        self.get("name").text()
    }

    /// Returns the list item whose `name` field has this value, or null.
    pub fn named(&self, name: &str) -> &Node {
        self.items().iter().rfind(|item| item.name() == name).unwrap_or(&NULL)
    }

    /// Returns the value of `key` for editing, and adds the key if it is missing. A node that is not a map is first
    /// replaced by an empty map.
    pub fn entry(&mut self, key: &str) -> &mut Node {
        if let Value::Map(ref mut entries) = self.value {
            let index = entries.iter().position(|entry| entry.is(key)).unwrap_or_else(|| {
                entries.push(Entry::new(key.into(), NULL.clone()));
                entries.len() - 1
            });
            return &mut entries[index].value;
        }
        *self = Self::added(Value::Map(Vec::new()));
        self.entry(key)
    }

    pub fn entry_at(&mut self, path: &[&str]) -> &mut Node {
        path.iter().fold(self, |node, key| node.entry(key))
    }

    /// Returns a list's items for editing. A node that is not a list is first replaced by an empty list.
    pub fn items_mut(&mut self) -> &mut Vec<Node> {
        if let Value::List(ref mut items) = self.value {
            return items;
        }
        *self = Self::added(Value::List(Vec::new()));
        self.items_mut()
    }

    /// Returns the list item whose `name` field has this value, for editing. The item is added if it is missing.
    pub fn named_mut(&mut self, name: &str) -> &mut Node {
        let items = self.items_mut();
        let index = items.iter().rposition(|item| item.name() == name).unwrap_or_else(|| {
            items.push(Self::added(Value::Map(vec![Entry::new("name".into(), name.into())])));
            items.len() - 1
        });
        &mut items[index]
    }

    pub fn set(&mut self, key: &str, value: impl Into<Node>) {
        *self.entry(key) = value.into();
    }

    /// Sets `key` to `text`. A value that already has this text is left alone, and so keeps its spelling.
    pub fn set_text(&mut self, key: &str, text: &str) {
        if self.get(key).text() != text {
            self.set(key, text);
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Value::Map(entries) = &mut self.value {
            entries.retain(|entry| !entry.is(key));
        }
    }

    /// Returns the maps in the value of a `<<`, with the one that counts most last.
    pub(super) fn merge_sources(&self) -> impl Iterator<Item = &Node> {
        let is_list = self.is_list() && self.place.style != Style::Alias;
        if is_list { self.items() } else { std::slice::from_ref(self) }.iter().rev()
    }

    /// Every node directly below this one, hidden ones included.
    pub(super) fn children(&self) -> impl Iterator<Item = &Node> {
        self.items().iter().chain(self.all_entries().iter().map(|entry| &entry.value))
    }
}

/// Compares meanings, whatever the place, the spelling and the order of keys.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (&self.value, &other.value) {
            (Value::Text(ours), Value::Text(theirs)) => ours == theirs,
            (Value::List(ours), Value::List(theirs)) => ours == theirs,
            (Value::Map(_), Value::Map(_))
                if self.entries().map(|(key, _)| key).eq(other.entries().map(|(key, _)| key)) =>
            {
                self.entries().eq(other.entries())
            }
            (Value::Map(_), Value::Map(_)) => {
                BTreeMap::from_iter(self.entries()) == BTreeMap::from_iter(other.entries())
            }
            _ => self.typed().is_some_and(|typed| Some(typed) == other.typed()),
        }
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::added(Value::Text(text.into()))
    }
}

impl From<serde_json::Value> for Node {
    fn from(value: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        Self::added(match value {
            Json::String(text) => Value::Text(text.into()),
            Json::Array(items) => Value::List(items.into_iter().map(Self::from).collect()),
            Json::Object(map) => {
                let mut entries: Vec<_> =
                    map.into_iter().map(|(key, value)| Entry::new(key.into(), value.into())).collect();
                entries.sort_by_key(|entry| !entry.is("name"));
                Value::Map(entries)
            }
            Json::Null | Json::Bool(_) | Json::Number(_) => Value::Bare(value.to_string().into()),
        })
    }
}

/// A message about a line of the input.
#[derive(Debug, PartialEq)]
pub struct Remark {
    pub line: u32,
    pub text: String,
}

impl Remark {
    pub fn in_document(self, index: usize) -> Located {
        Located { document: index + 1, remark: self }
    }
}

/// An error message with its line and the number of its document, counted from 1.
#[derive(Debug, thiserror::Error)]
#[error("document {document}, line {}: {}", remark.line, remark.text)]
pub struct Located {
    pub document: usize,
    pub remark: Remark,
}

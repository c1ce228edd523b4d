//! A document as a tree that remembers how each scalar was spelt.
//!
//! Kubernetes reads YAML 1.1, where a bare `on` is a boolean and a bare `0755` is octal. No scalar is given a type
//! here, so what was bare stays bare, what was quoted stays quoted, and each keeps its meaning.

use std::ops::Range;

/// The largest input, in bytes. `kubectl get pods -o yaml` prints about 8 KiB for a pod.
pub(super) const SIZE_LIMIT: u64 = 64 * 1024 * 1024;
/// The deepest nesting that is accepted, which bounds the recursion of every walk over a tree. ARC's CRDs are 27 levels
/// deep.
pub(super) const DEPTH_LIMIT: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub(super) value: Value,
    /// The node's line in the input, counted from 1. A node that was added later has line 0.
    pub(super) line: u32,
    /// Whether the node was written in YAML's flow style: as `[…]` or `{…}`, or inside such brackets.
    pub(super) flow: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    /// A scalar without quotes, whose type the manifest's reader decides. In JSON this is a number, a boolean or null.
    Bare(String),
    Text(String),
    /// A scalar with a YAML tag, such as `!!str 12`.
    Tagged(Box<(String, Node)>),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

static NULL: Node = Node::added(Value::Bare(String::new()));

impl Node {
    const fn added(value: Value) -> Self {
        Self { value, line: 0, flow: false }
    }

    pub fn line(&self) -> u32 {
        self.line
    }

    pub fn remark(&self, text: impl Into<String>) -> Remark {
        Remark { line: self.line, text: text.into() }
    }

    pub fn is_null(&self) -> bool {
        self.is_bare(&["", "~", "null"])
    }

    pub fn is_true(&self) -> bool {
        self.is_bare(&["true", "yes", "y", "on"])
    }

    pub fn is_false(&self) -> bool {
        self.is_bare(&["false", "no", "n", "off"])
    }

    fn is_bare(&self, spellings: &[&str]) -> bool {
        matches!(&self.value, Value::Bare(text) if spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(text)))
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
            Value::Tagged(tagged) => tagged.1.text(),
            _ => "",
        }
    }

    /// Returns the value if it is a whole number that is not negative, in any of YAML's spellings. Helm prints a large
    /// number as `1.2e+06`.
    pub fn count(&self) -> Option<u64> {
        let digits = match &self.value {
            Value::Bare(text) => text.replace('_', ""),
            Value::Tagged(tagged) if tagged.0 == "!!int" => tagged.1.text().into(),
            _ => return None,
        };
        let in_radix = |prefix, radix| u64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok();
        let whole = digits.parse().ok().filter(|number: &f64| *number >= 0.0 && number.fract() == 0.0);
        (in_radix("0x", 16).or(in_radix("0o", 8)).or(in_radix("0", 8))).or(whole.map(|number| number as u64))
    }

    /// Returns the value of a map's key, or null if there is no such key. If a key is repeated, the last value counts,
    /// as in kubectl.
    pub fn get(&self, key: &str) -> &Node {
        let Value::Map(entries) = &self.value else { return &NULL };
        entries.iter().rfind(|(name, _)| name.text() == key).map_or(&NULL, |(_, value)| value)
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
            let index = entries.iter().rposition(|(name, _)| name.text() == key).unwrap_or_else(|| {
                entries.push((key.into(), NULL.clone()));
                entries.len() - 1
            });
            return &mut entries[index].1;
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
            items.push(Self::added(Value::Map(vec![("name".into(), name.into())])));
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
            entries.retain(|(name, _)| name.text() != key);
        }
    }

    /// Every node directly below this one, keys included.
    pub(super) fn children(&self) -> impl Iterator<Item = &Node> {
        let entries = if let Value::Map(entries) = &self.value { entries.as_slice() } else { &[] };
        self.items().iter().chain(entries.iter().flat_map(|(key, value)| [key, value]))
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
            Json::String(text) => Value::Text(text),
            Json::Array(items) => Value::List(items.into_iter().map(Self::from).collect()),
            Json::Object(map) => {
                let mut entries: Vec<(Node, Node)> =
                    map.into_iter().map(|(key, value)| (key.as_str().into(), value.into())).collect();
                entries.sort_by_key(|(key, _)| key.text() != "name");
                Value::Map(entries)
            }
            Json::Null | Json::Bool(_) | Json::Number(_) => Value::Bare(value.to_string()),
        })
    }
}

/// A text that belongs to a line of the input: an error message, or a YAML comment.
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

pub(super) fn too_deep(line: u32) -> Remark {
    Remark { line, text: format!("this is nested more than {DEPTH_LIMIT} deep, which no manifest needs") }
}

/// An error message with its line and the number of its document, counted from 1.
#[derive(Debug, thiserror::Error)]
#[error("document {document}, line {}: {}", remark.line, remark.text)]
pub struct Located {
    pub document: usize,
    pub remark: Remark,
}

pub struct Document {
    pub root: Node,
    pub changed: bool,
    /// The document's byte range in the input, without the `---` and `...` markers round it.
    pub range: Range<usize>,
    pub comments: Vec<Remark>,
}

impl Document {
    pub(super) fn new(root: Node, range: Range<usize>) -> Self {
        Self { root, changed: false, range, comments: Vec::new() }
    }

    pub fn root(&self) -> &Node {
        &self.root
    }

    /// Returns the root for editing, and marks the document as changed, so that it will be rewritten.
    pub fn edit(&mut self) -> &mut Node {
        self.changed = true;
        &mut self.root
    }
}

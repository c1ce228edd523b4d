//! Reads and writes manifests in JSON: one object, or several in a row. Numbers keep their spelling, and keys keep
//! their order.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::node::{DEPTH_LIMIT, Document, Located, Node, Remark, Value, too_deep};

/// Parses the documents in `text`. Returns None if the text is not JSON, and so should be read as YAML.
pub(super) fn read(text: &str) -> Option<Result<Vec<Document>, Located>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().peekable();
    values.peek()?.as_ref().ok().filter(|first| first.get().starts_with('{'))?;
    let source = Source { text, line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect() };
    let mut documents = Vec::new();
    for (index, value) in values.enumerate() {
        let document = match value {
            // What follows the first object may be a comment or `---`, which make the text YAML.
            Err(_) if index == 1 && !text[documents.last().map_or(0, end)..].trim_start().starts_with('{') => {
                return None;
            }
            Err(error) => Err(Remark { line: error.line() as u32, text: format!("this is not JSON: {error}") }),
            Ok(raw) => source.node(raw, 0).map(|root| {
                let start = source.offset(raw);
                Document::new(root, start..start + raw.get().len())
            }),
        };
        match document {
            Ok(document) => documents.push(document),
            Err(remark) => return Some(Err(remark.in_document(index))),
        }
    }
    Some(Ok(documents))
}

fn end(document: &Document) -> usize {
    document.range.end
}

struct Source<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
}

impl Source<'_> {
    /// Returns the byte offset of `raw` in the text. A raw value is a slice of the text, so the addresses can be
    /// subtracted.
    fn offset(&self, raw: &RawValue) -> usize {
        raw.get().as_ptr().addr() - self.text.as_ptr().addr()
    }

    fn node(&self, raw: &RawValue, depth: usize) -> Result<Node, Remark> {
        let line = self.line_ends.partition_point(|end| *end < self.offset(raw)) as u32 + 1;
        let bad = |error: serde_json::Error| Remark { line, text: format!("this is not JSON: {error} of this value") };
        let value = match raw.get().as_bytes().first() {
            _ if depth > DEPTH_LIMIT => return Err(too_deep(line)),
            Some(b'"') => Value::Text(serde_json::from_str(raw.get()).map_err(bad)?),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(raw.get()).map_err(bad)?;
                Value::List(items.into_iter().map(|item| self.node(item, depth + 1)).collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let map: BTreeMap<String, &RawValue> = serde_json::from_str(raw.get()).map_err(bad)?;
                let mut entries = Vec::from_iter(map);
                entries.sort_by_key(|(_, value)| self.offset(value));
                let entry = |(key, value): (String, _)| Ok((key.as_str().into(), self.node(value, depth + 1)?));
                Value::Map(entries.into_iter().map(entry).collect::<Result<_, _>>()?)
            }
            _ => Value::Bare(raw.get().into()),
        };
        Ok(Node { value, line, flow: true })
    }
}

pub(super) fn write(node: &Node, depth: usize, out: &mut String) {
    let (brackets, members): (_, Vec<_>) = match &node.value {
        Value::Bare(text) => return out.push_str(text),
        Value::Text(_) | Value::Tagged(_) => return out.push_str(&serde_json::Value::from(node.text()).to_string()),
        Value::List(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
        Value::Map(entries) => (['{', '}'], entries.iter().map(|(key, value)| (Some(key), value)).collect()),
    };
    out.push(brackets[0]);
    for (index, (key, value)) in members.iter().enumerate() {
        *out += &format!("{}\n{}", if index == 0 { "" } else { "," }, "  ".repeat(depth + 1));
        if let Some(key) = key {
            write(key, depth, out);
            *out += ": ";
        }
        write(value, depth + 1, out);
    }
    if !members.is_empty() {
        *out += &format!("\n{}", "  ".repeat(depth));
    }
    out.push(brackets[1]);
}

//! Builds trees from the YAML parser's events. Aliases and merge keys are resolved as Kubernetes resolves them.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Marker, Parser, ScalarStyle, Span, StrInput, StructureStyle};

use super::node::{DEPTH_LIMIT, Document, Located, Node, Remark, SIZE_LIMIT, Value, too_deep};

pub(super) fn read(text: &str) -> Result<Vec<Document>, Located> {
    let options = granit_parser::options! { max_buffered_comment_events: usize::MAX };
    let parser = Parser::new_from_str_with_options(text, options);
    let mut reader = Reader { parser, anchors: HashMap::new(), comments: Vec::new(), copy_budget: SIZE_LIMIT as usize };
    let mut documents: Vec<Document> = Vec::new();
    loop {
        let previous_end = documents.last().map_or(0, |document| document.range.end);
        match reader.document(previous_end).map_err(|remark| remark.in_document(documents.len()))? {
            Some(document) => documents.push(document),
            None => return Ok(documents),
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    /// The comments that are not yet assigned to a document, each with its byte offset in the text.
    comments: Vec<(usize, Remark)>,
    /// How many more bytes the copies for anchors and aliases may take. Nine lines of aliases can expand to a billion
    /// nodes.
    copy_budget: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Remark> {
        loop {
            match self.parser.next_event() {
                Some(Ok((Event::Comment { value, .. }, span))) => {
                    self.comments.push((offset(span.start), remark(span.start, value.trim_end())));
                }
                Some(Ok(event)) => return Ok(event),
                Some(Err(error)) => return Err(remark(*error.marker(), format!("this is not YAML: {}", error.info()))),
                None => return Err(Remark { line: 0, text: "the YAML ends too soon".into() }),
            }
        }
    }

    fn document(&mut self, previous_end: usize) -> Result<Option<Document>, Remark> {
        let start = loop {
            match self.next()? {
                (Event::DocumentStart { explicit: true, .. }, span) => break offset(span.end),
                (Event::DocumentStart { .. }, span) => break offset(span.start).max(previous_end),
                (Event::StreamEnd { .. }, _) => return Ok(None),
                _ => {}
            }
        };
        let first = self.next()?;
        let root = self.node(first, false, 0)?;
        let mut document = Document::new(root, start..offset(self.next()?.1.start).max(start));
        let (own, later) =
            self.comments.drain(..).filter(|(at, _)| *at >= start).partition(|(at, _)| *at < document.range.end);
        self.comments = later;
        document.comments = Vec::into_iter(own).map(|(_, comment)| comment).collect();
        Ok(Some(document))
    }

    fn node(&mut self, (event, span): (Event, Span), in_flow: bool, depth: usize) -> Result<Node, Remark> {
        let line = span.start.line() as u32;
        if depth > DEPTH_LIMIT {
            return Err(too_deep(line));
        }
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                // A plain scalar that has a line end, or begins with a document marker, is always a string. It is kept
                // as text, because it could not be written without quotes in every position.
                let bare = matches!(style, ScalarStyle::Plain { .. })
                    && !(value.contains('\n') || value.starts_with("---") || value.starts_with("..."));
                // The parser reports an omitted value as `~`, with an empty span.
                let text = if bare && span.is_empty() { String::new() } else { value.into_owned() };
                let node =
                    Node { value: if bare { Value::Bare(text) } else { Value::Text(text) }, line, flow: in_flow };
                match tag {
                    Some(tag) => {
                        let name = tag.core_suffix().map_or_else(|| tag.original(), |name| format!("!!{name}"));
                        Node { value: Value::Tagged(Box::new((name, node))), line, flow: in_flow }
                    }
                    None => node,
                }
            }
            Event::SequenceStart { style, .. } => {
                let flow = style == StructureStyle::Flow;
                Node { value: Value::List(self.members(flow, depth)?), line, flow }
            }
            Event::MappingStart { style, .. } => {
                let flow = style == StructureStyle::Flow;
                Node { value: Value::Map(entries(self.members(flow, depth)?)?), line, flow }
            }
            Event::Alias { anchor_id, .. } => {
                let original = self.anchors.get(&anchor_id);
                let original = original.ok_or_else(|| remark(span.start, "this alias stands inside its own anchor"))?;
                copy(original, line, depth, &mut self.copy_budget)?
            }
            _ => return Err(remark(span.start, "a value is missing")),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, copy(&node, line, depth, &mut self.copy_budget)?);
        }
        Ok(node)
    }

    fn members(&mut self, flow: bool, depth: usize) -> Result<Vec<Node>, Remark> {
        let mut members = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => return Ok(members),
                event => members.push(self.node(event, flow, depth + 1)?),
            }
        }
    }
}

/// Clones a node for an anchor or an alias, and subtracts its size from `budget`.
fn copy(node: &Node, line: u32, depth: usize, budget: &mut usize) -> Result<Node, Remark> {
    fn charge(node: &Node, line: u32, depth: usize, budget: &mut usize) -> Result<(), Remark> {
        let text = "anchors and aliases stand for more than 64 MiB; give the input in parts";
        let left = budget.checked_sub(size_of::<Node>() + node.text().len());
        *budget = left.ok_or_else(|| Remark { line, text: text.into() })?;
        if depth > DEPTH_LIMIT {
            return Err(too_deep(line));
        }
        node.children().try_for_each(|child| charge(child, line, depth + 1, budget))
    }
    charge(node, line, depth, budget).map(|()| node.clone())
}

/// Pairs a map's keys and values, and resolves merge keys. In Kubernetes' reader `<<` overwrites the keys above it,
/// contrary to the YAML standard.
fn entries(members: Vec<Node>) -> Result<Vec<(Node, Node)>, Remark> {
    let (mut entries, mut merged) = (Vec::with_capacity(members.len() / 2), false);
    let mut members = members.into_iter();
    while let (Some(key), Some(value)) = (members.next(), members.next()) {
        if key.is_map() || key.is_list() {
            return Err(key.remark("a key must be text; if this is a template's {{ }}, render the template first"));
        }
        if !matches!(&key.value, Value::Bare(text) if text == "<<") {
            entries.push((key, value));
            continue;
        }
        merged = true;
        let sources = if let Value::List(sources) = value.value { sources } else { vec![value] };
        for source in sources.into_iter().rev() {
            let Value::Map(more) = source.value else { return Err(key.remark("<< takes a map, or a list of maps")) };
            entries.extend(more);
        }
    }
    if merged {
        let mut seen = HashSet::new();
        entries.reverse();
        entries.retain(|(key, _)| seen.insert(key.text().to_owned()));
        entries.reverse();
    }
    Ok(entries)
}

fn offset(marker: Marker) -> usize {
    marker.byte_offset().unwrap_or_default()
}

fn remark(marker: Marker, text: impl Into<String>) -> Remark {
    Remark { line: marker.line() as u32, text: text.into() }
}

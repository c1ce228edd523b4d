//! Writes a changed document as YAML. A YAML library's emitter would drop the comments, and would choose which scalars
//! to quote by the rules of YAML 1.2, whereas Kubernetes reads YAML 1.1.

use super::node::{Node, Remark, Value};

pub(super) fn write(root: &Node, comments: &[Remark], out: &mut String) {
    // The document may have begun on the line of its `---`.
    if !out.is_empty() && !out.ends_with('\n') {
        out.push('\n');
    }
    let mut writer = Writer { out, comments };
    writer.block(root, 0, "");
    writer.comments_above(u32::MAX, 0);
}

struct Writer<'a> {
    out: &'a mut String,
    /// The comments that have not been written yet, in the order of their lines.
    comments: &'a [Remark],
}

impl Writer<'_> {
    /// Writes a list or a map in block style. `dashes` holds a `- ` for each enclosing list item that begins on the
    /// node's first line.
    fn block(&mut self, node: &Node, indent: usize, mut dashes: &str) {
        for item in node.items() {
            let dashes = format!("{}- ", std::mem::take(&mut dashes));
            if fits_a_line(item) {
                self.line(item, indent + 2, &dashes, "", item, indent + 2);
            } else {
                self.block(item, indent + 2, &dashes);
            }
        }
        let Value::Map(entries) = &node.value else { return };
        for (key, value) in entries {
            self.line(key, indent, std::mem::take(&mut dashes), &format!("{}: ", inline(key)), value, indent + 2);
            if !fits_a_line(value) {
                self.block(value, indent + 2, "");
            }
        }
    }

    /// Writes one line with its comments, and the lines of `value` if that is a `|` block. `first` is the node that
    /// begins the line, at the column `indent`.
    fn line(&mut self, first: &Node, indent: usize, dashes: &str, key: &str, value: &Node, text_indent: usize) {
        let margin = indent - dashes.len();
        self.comments_above(first.line, margin);
        let literal = literal(value);
        let shown = match literal {
            Some(text) => String::from(if text.ends_with('\n') { "|" } else { "|-" }),
            None if fits_a_line(value) => inline(value),
            None => String::new(),
        };
        *self.out += format!("{}{dashes}{key}{shown}", " ".repeat(margin)).trim_end_matches(' ');
        if let Some(comment) = self.take_comment(|line| line == first.line) {
            *self.out += &format!(" #{comment}");
        }
        self.out.push('\n');
        for line in literal.unwrap_or_default().lines() {
            *self.out += &format!("{}{line}\n", " ".repeat(if line.is_empty() { 0 } else { text_indent }));
        }
    }

    fn comments_above(&mut self, next_line: u32, indent: usize) {
        while let Some(comment) = self.take_comment(|line| line < next_line) {
            *self.out += &format!("{}#{comment}\n", " ".repeat(indent));
        }
    }

    fn take_comment(&mut self, is_due: impl Fn(u32) -> bool) -> Option<String> {
        let (comment, rest) = self.comments.split_first().filter(|(comment, _)| is_due(comment.line))?;
        self.comments = rest;
        Some(comment.text.clone())
    }
}

fn fits_a_line(node: &Node) -> bool {
    node.children().next().is_none() || is_all_flow(node)
}

/// Whether a node and all its descendants were written in flow style. An alias can bring in a bare `a,b` from outside
/// the brackets, which inside them would be read as two items.
fn is_all_flow(node: &Node) -> bool {
    node.flow && node.children().all(is_all_flow)
}

fn inline(node: &Node) -> String {
    match &node.value {
        Value::Bare(text) if text.is_empty() && node.flow => "null".into(),
        Value::Bare(text) => text.clone(),
        Value::Text(text) if node.line == 0 && is_a_plain_word(text) => text.clone(),
        Value::Text(text) => quoted(text),
        Value::Tagged(tagged) if tagged.1.value == Value::Bare(String::new()) => format!("{} \"\"", tagged.0),
        Value::Tagged(tagged) => format!("{} {}", tagged.0, inline(&tagged.1)),
        Value::List(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Map(entries) => {
            let entries: Vec<_> =
                entries.iter().map(|(key, value)| format!("{}: {}", inline(key), inline(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
    }
}

/// Whether every YAML reader reads `text` as a string even without quotes.
fn is_a_plain_word(text: &str) -> bool {
    let bare = Node { value: Value::Bare(text.into()), line: 0, flow: false };
    text.trim_start_matches("--").starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "/._-".contains(character))
        && !(bare.is_null() || bare.is_true() || bare.is_false())
}

/// Returns the node's text if it has several lines, and can be written as a `|` or `|-` block with no other indicator.
fn literal(node: &Node) -> Option<&str> {
    let Value::Text(text) = &node.value else { return None };
    let body = text.strip_suffix('\n').unwrap_or(text);
    let fits = text.contains('\n')
        && !body.is_empty()
        && body.trim() == body
        && body.chars().all(|character| matches!(character, '\n' | '\t') || !needs_an_escape(character));
    fits.then_some(text)
}

fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    let escape = |character: char| match needs_an_escape(character) {
        true => format!("\\u{:04x}", character as u32),
        false => character.to_string(),
    };
    json.chars().map(escape).collect()
}

/// Whether a character must be escaped, because YAML 1.1 refuses it or reads it as a line end.
fn needs_an_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

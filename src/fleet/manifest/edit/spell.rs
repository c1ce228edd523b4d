//! Spells new nodes. A library's emitter would choose what to quote by the rules of YAML 1.2, whereas Kubernetes reads
//! YAML 1.1.

use super::look::Look;
use crate::fleet::manifest::node::{Node, Style, Value};
use crate::fleet::manifest::scalar::Typed;

/// A map's entry, or with no key a list's item.
pub(super) type Member<'a> = (Option<&'a str>, &'a Node);

fn members(node: &Node) -> impl Iterator<Item = Member<'_>> {
    node.items().iter().map(|item| (None, item)).chain(node.entries().map(|(key, value)| (Some(key), value)))
}

pub(super) fn has_members(node: &Node) -> bool {
    members(node).next().is_some()
}

impl Look<'_> {
    /// Returns a member's whole lines, in a block collection whose members begin in `column`.
    pub fn block_member(self, (key, value): Member, column: usize) -> String {
        let start = key.map_or("-".into(), |key| self.key(key) + ":");
        " ".repeat(column) + &start + &self.block_value(value, column, key.is_none())
    }

    /// Returns what follows the colon or the dash of a member in `column`, to the end of its last line.
    pub fn block_value(self, node: &Node, column: usize, follows_dash: bool) -> String {
        if !has_members(node) {
            return format!(" {}", self.literal(node, column).unwrap_or_else(|| self.flow(node) + "\n"));
        }
        let under_key = if node.is_list() { self.list_indent } else { self.map_indent };
        let inner = column + if follows_dash { self.item_indent } else { under_key };
        let lines: String = members(node).map(|member| self.inside().block_member(member, inner)).collect();
        if follows_dash { lines[column + 1..].into() } else { format!("\n{lines}") }
    }

    fn literal(self, node: &Node, column: usize) -> Option<String> {
        let text = node.text();
        let body = text.strip_suffix('\n').unwrap_or(text);
        let fits = text.contains('\n') && fits_a_block(text) && !body.is_empty() && body.trim() == body;
        (fits && !self.is_wary && self.quotes != Style::DoubleQuoted).then(|| {
            let header = if body == text { "|-\n" } else { "|\n" };
            body.split('\n').fold(header.into(), |all: String, line| all + &indented(line, column + self.map_indent))
        })
    }

    pub fn flow_member(self, (key, value): Member) -> String {
        let colon = if self.is_tight && self.is_json { ":" } else { ": " };
        key.map_or(String::new(), |key| self.key(key) + colon) + &self.flow(value)
    }

    pub fn flow(self, node: &Node) -> String {
        let (open, close) = match &node.value {
            Value::Text(text) if self.is_json => return string(text, Style::DoubleQuoted),
            Value::Text(text) => {
                return string(text, if is_quotes(self.quotes) { self.quotes } else { node.place.style });
            }
            Value::Bare(text) if !self.is_json && !text.is_empty() => return text.to_string(),
            Value::Bare(_) | Value::Missing => return node.typed().unwrap_or(Typed::Null).to_string(),
            Value::List(_) => ('[', ']'),
            Value::Map(_) => ('{', '}'),
        };
        let all = |look: Look, comma| Vec::from_iter(members(node).map(|member| look.flow_member(member))).join(comma);
        match self.margins.filter(|_| self.is_json && has_members(node)) {
            Some((margin, step)) => {
                let inner = format!("{margin}{step}");
                let members = all(Look { margins: Some((&inner, step)), ..self }, &format!(",\n{inner}"));
                format!("{open}\n{inner}{members}\n{margin}{close}")
            }
            None => format!("{open}{}{close}", all(self.inside(), self.comma())),
        }
    }

    fn inside(self) -> Self {
        Self { quotes: Style::Plain, ..self }
    }

    fn key(self, key: &str) -> String {
        string(key, if self.is_json { Style::DoubleQuoted } else { Style::Plain })
    }
}

pub(super) fn indented(line: &str, indent: usize) -> String {
    format!("{}{line}\n", " ".repeat(if line.is_empty() { 0 } else { indent }))
}

pub(super) fn fits_a_block(text: &str) -> bool {
    text.chars().all(|character| matches!(character, '\n' | '\t') || !needs_an_escape(character))
}

fn is_quotes(style: Style) -> bool {
    matches!(style, Style::SingleQuoted | Style::DoubleQuoted)
}

/// Spells a string on one line, in the style that is wished for if that can hold it.
fn string(text: &str, wish: Style) -> String {
    if !is_quotes(wish) && is_a_plain_word(text) {
        return text.into();
    }
    if wish == Style::SingleQuoted && !text.contains(needs_an_escape) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let mut quoted = String::new();
    for character in serde_json::Value::from(text).to_string().chars() {
        match needs_an_escape(character) {
            true => quoted += &format!("\\u{:04x}", character as u32),
            false => quoted.push(character),
        }
    }
    quoted
}

/// Whether every YAML reader reads `text` as a string without quotes, in brackets too.
fn is_a_plain_word(text: &str) -> bool {
    text.strip_prefix("--").unwrap_or(text).starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-=:@".contains(&byte))
        && !text.ends_with(':')
        && Typed::of(text).is_none()
}

/// Whether a character must be escaped, because YAML 1.1 refuses it or reads it as a line end.
fn needs_an_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

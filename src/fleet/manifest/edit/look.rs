//! The style of the text round an edit, which new text follows.

use crate::fleet::manifest::lines;
use crate::fleet::manifest::node::{Node, Style};

#[derive(Clone, Copy)]
pub(super) struct Look<'a> {
    /// How far a map is indented under its key, a list under its key, and an item after its dash.
    pub map_indent: usize,
    pub list_indent: usize,
    pub item_indent: usize,
    /// Whether to see to it that no block scalar ends right above a blank line or a comment that it could swallow.
    pub is_wary: bool,
    /// The style of the scalar that is replaced, or of its neighbour in a list.
    pub quotes: Style,
    pub is_json: bool,
    /// Whether commas and colons have no space after them.
    pub is_tight: bool,
    /// Where each member in brackets has its own line: the margin of this line, and what each level adds to it.
    pub margins: Option<(&'a str, &'a str)>,
}

impl<'a> Look<'a> {
    pub fn of(text: &str, root: &Node, is_json: bool, is_wary: bool) -> Self {
        let (quotes, margins) = (Style::Plain, is_json.then_some(("", "  ")));
        let mut look = Self {
            map_indent: 0,
            list_indent: usize::MAX,
            item_indent: 2,
            is_wary,
            quotes,
            is_json,
            is_tight: false,
            margins,
        };
        look.learn_all(text, root);
        if look.map_indent == 0 {
            look.map_indent = 2;
        }
        if look.list_indent == usize::MAX {
            look.list_indent = look.map_indent;
        }
        look
    }

    /// Learns from the top down, until it has seen both a map and a list.
    fn learn_all(&mut self, text: &str, node: &Node) {
        if node.place.style == Style::Block && (self.map_indent == 0 || self.list_indent == usize::MAX) {
            self.learn_block(text, node);
            node.children().for_each(|child| self.learn_all(text, child));
        }
    }

    /// Takes on the indentation of a block collection's own members.
    pub fn learn_block(&mut self, text: &str, node: &Node) {
        let column = |node: &Node| lines::column(text, node.place.body as usize);
        let own = node.all_entries().iter().filter(|entry| !entry.is_merged).map(|entry| &entry.value);
        for child in own.chain(node.items()).filter(|child| child.place.style == Style::Block) {
            let indent = column(child).saturating_sub(column(node));
            match (node.is_list(), child.is_list()) {
                (true, _) => self.item_indent = indent.max(2),
                (false, true) => self.list_indent = indent,
                (false, false) => self.map_indent = indent.max(1),
            }
        }
    }

    /// Takes on the spacing of a flow collection that has members.
    pub fn learn_flow(&mut self, text: &'a str, node: &Node) {
        let first = lines::token(text, node.place.body as usize + 1);
        self.margins = lines::margin(text, first).map(|margin| {
            let outer = lines::margin(text, node.place.end as usize - 1).and_then(|outer| margin.strip_prefix(outer));
            (margin, outer.filter(|step| !step.is_empty()).unwrap_or("  "))
        });
        let sign = match (node.all_entries(), node.items()) {
            ([entry, ..], _) => lines::past(text, entry.key_end as usize, ':'),
            (_, [item, _, ..]) => lines::past(text, item.place.end as usize, ','),
            _ => None,
        };
        self.is_tight = sign.map_or(self.is_tight, |at| !text[at..].starts_with(char::is_whitespace));
        self.is_json |= node.is_map() && text[first..].starts_with('"');
    }

    pub fn comma(&self) -> &'static str {
        if self.is_tight { "," } else { ", " }
    }
}

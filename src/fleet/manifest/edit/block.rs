//! Edits lists and maps that are laid out by indentation.

use super::diff::{Editor, Slot, Step};
use super::look::Look;
use crate::fleet::manifest::lines;
use crate::fleet::manifest::node::{Node, Style};

impl<'a> Editor<'a> {
    pub fn block(&mut self, old: &'a Node, new: &'a Node, mut look: Look<'a>) {
        let (text, body) = (self.text, old.place.body as usize);
        let column = lines::column(text, body);
        look.learn_block(text, old);
        // In `- name: x` the first member shares its line with a dash.
        let is_compact = lines::margin(text, body).is_none();
        let mut at = if is_compact { body } else { lines::above(text, body, 0) };
        let mut follows_dash = is_compact;
        for step in self.steps(old, new) {
            match step {
                Step::Add(member) => {
                    let quotes = old.items().first().map_or(Style::Plain, |item| item.place.style);
                    let lines = Look { quotes, ..look }.block_member(member, column);
                    self.insert(at, &lines[if follows_dash { column } else { 0 }..]);
                    follows_dash = false;
                }
                Step::Keep(member, _) | Step::Remove(member) => {
                    let line = if is_compact && member.start == body { body } else { member.start - column };
                    if follows_dash && line != at {
                        self.insert(at, "\n");
                        follows_dash = false;
                    }
                    at = lines::below(text, member.end(), column);
                    let Step::Keep(_, new) = step else {
                        while look.is_wary && at < text.len() && text[at..lines::end(text, at)].trim().is_empty() {
                            at = lines::below(text, at, column);
                        }
                        self.replace(line..at, "");
                        continue;
                    };
                    if follows_dash != (line == member.start && column > 0) {
                        self.replace(line..member.start, &" ".repeat(if follows_dash { 0 } else { column }));
                    }
                    follows_dash = false;
                    if let (Some(new), Some(after)) = (new, member.after) {
                        self.node(member.value, new, Slot::Block { after, column, follows_dash: old.is_list() }, look);
                    }
                }
            }
        }
    }

    /// Replaces the value that follows `after` with `value`, which ends with a line end. The comment on the first line
    /// stays there.
    pub fn block_value(&mut self, old: &Node, after: usize, column: usize, value: &str) {
        let (text, range) = (self.text, old.place.range());
        let (head, rest) = value.split_once('\n').unwrap_or((value, ""));
        let body = old.place.body as usize;
        if old.place.style == Style::Block && lines::margin(text, body).is_some() {
            self.replace(after..lines::past_properties(text, after, body), head);
            return self.replace(lines::start(text, body)..lines::below(text, range.end, column), rest);
        }
        let space = if text[range.end..].starts_with('#') { " " } else { "" };
        let start = lines::after_blanks(text, after);
        match head
            .strip_prefix(' ')
            .filter(|_| rest.is_empty() && after < start && start < range.end && !lines::is_last(text, start))
        {
            Some(word) => self.replace(start..range.end, &format!("{word}{space}")),
            None => self.replace(after..range.end, &format!("{head}{space}")),
        }
        if !rest.is_empty() {
            self.insert(lines::next(text, range.end), rest);
        }
    }
}

//! Edits lists and maps in brackets, which includes all of JSON.

use super::diff::{Editor, Slot, Step, Written};
use super::look::Look;
use crate::fleet::manifest::lines;
use crate::fleet::manifest::node::{Node, Style};

impl<'a> Editor<'a> {
    /// Returns false, with nothing edited, if no member stays.
    pub fn flow(&mut self, old: &'a Node, new: &'a Node, mut look: Look<'a>) -> bool {
        let (text, steps) = (self.text, self.steps(old, new));
        let Some(last_kept) = steps.iter().rposition(|step| matches!(step, Step::Keep(..))) else { return false };
        look.learn_flow(text, old);
        let quotes = old.items().first().map_or(Style::Plain, |item| item.place.style);
        let spell = |member| Look { quotes, ..look }.flow_member(member);
        let (mut added, mut floor) = (Vec::new(), old.place.body as usize);
        for step in &steps[..=last_kept] {
            let (member, new) = match *step {
                Step::Add(member) => {
                    added.push(spell(member));
                    continue;
                }
                Step::Keep(member, new) => (member, Some(new)),
                Step::Remove(member) => (member, None),
            };
            let margin = lines::margin(text, member.start);
            for added in added.drain(..) {
                match margin {
                    Some(margin) => {
                        self.insert(lines::above(text, member.start, floor), &format!("{margin}{added},\n"))
                    }
                    None => self.insert(member.start, &(added + look.comma())),
                }
            }
            floor = self.past_comma(member);
            match (new, margin) {
                (Some(Some(new)), _) => self.node(member.value, new, Slot::Flow, look),
                (Some(None), _) => {}
                (None, Some(margin)) if lines::is_last(text, floor) => {
                    self.replace(member.start - margin.len()..lines::next(text, floor), "");
                }
                (None, _) if lines::is_last(text, floor) => self.replace(member.start..floor, ""),
                (None, _) => self.replace(member.start..lines::after_blanks(text, floor), ""),
            }
        }
        let mut tail = Vec::new();
        for step in &steps[last_kept..] {
            match *step {
                Step::Keep(member, _) | Step::Remove(member) => tail.push(member),
                Step::Add(member) => added.push(spell(member)),
            }
        }
        if tail.len() > 1 || !added.is_empty() {
            self.flow_end(&tail, &added, look);
        }
        true
    }

    /// Puts `added` in the place of all of `tail` but its first, which is the last member that stays.
    fn flow_end(&mut self, tail: &[Written], added: &[String], look: Look) {
        let (text, kept, last) = (self.text, tail[0], tail[tail.len() - 1]);
        let ends_a_line = |member| lines::is_last(text, self.past_comma(member));
        let Some((margin, _)) = look.margins.filter(|_| ends_a_line(kept) && ends_a_line(last)) else {
            let comma = look.margins.map_or(look.comma().into(), |(margin, _)| format!(",\n{margin}"));
            return self
                .replace(kept.end()..last.end(), &String::from_iter(added.iter().flat_map(|new| [&*comma, new])));
        };
        let (after_kept, after_last) = (self.past_comma(kept), self.past_comma(last));
        let last_comma = if after_last > last.end() { "," } else { "" };
        match (after_kept > kept.end(), !added.is_empty() || !last_comma.is_empty()) {
            (false, true) => self.insert(after_kept, ","),
            (true, false) => self.replace(after_kept - 1..after_kept, ""),
            _ => {}
        }
        let comma = |index| if index + 1 < added.len() { "," } else { last_comma };
        let lines = added.iter().enumerate().map(|(index, new)| format!("{margin}{new}{}\n", comma(index)));
        self.replace(lines::next(text, after_kept)..lines::next(text, after_last), &String::from_iter(lines));
    }

    fn past_comma(&self, member: Written) -> usize {
        lines::past(self.text, member.end(), ',').unwrap_or(member.end())
    }
}

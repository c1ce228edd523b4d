//! Generated documents in mixed styles, with generated edits.

use fastrand::Rng;
use proptest::collection::vec;
use proptest::prelude::{any, prop_assert, prop_assert_eq, proptest};
use proptest::sample::select;
use serde_json::json;

use super::*;

const SCALARS: [&str; 12] =
    ["a", "b c", "on", "0755", "~", "'it''s'", "\"é\\n\"", "\"\\'\"", "!!str 1", "-x", "{}", "[]"];
const TEXTS: [&str; 12] =
    ["a", "no", "1e3", "", "x: y", "#", " a\n", "l1\nl2\n", "l1\n\n l2", "l2\n\n", "'\"\\", "\u{1}\r"];
const KEYS: [&str; 6] = ["name", "k", "l", "m", "\"q\"", "é"];

struct Writer {
    rng: Rng,
    /// The anchors whose nodes have ended, and whether each is a map.
    anchors: Vec<(String, bool)>,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    fn line_end(&mut self) -> &'static str {
        self.pick(&["\n", "\n", "\n", "  # beside\n", "\n\n", "\n# below\n", " \n            # deep\n"])
    }

    fn alias(&mut self, must_be_a_map: bool) -> Option<String> {
        let (name, is_map) = self.rng.choice(&self.anchors)?;
        (*is_map || !must_be_a_map).then(|| format!("*{name}"))
    }

    /// Returns what `write` does, which is told whether it follows an anchor, and says whether it wrote a map.
    fn anchored(&mut self, write: impl FnOnce(&mut Self, bool) -> (String, bool)) -> String {
        if !self.one_in(5) {
            return write(self, false).0;
        }
        let name = format!("a{}", self.rng.u8(..4));
        self.anchors.retain(|(other, _)| *other != name);
        let (text, is_map) = write(self, true);
        if self.anchors.iter().all(|(other, _)| *other != name) && !text.contains(&format!("&{name}")) {
            self.anchors.push((name.clone(), is_map));
        }
        format!(" &{name}{text}")
    }

    fn members(&mut self, is_map: bool, mut value: impl FnMut(&mut Self) -> String, end: &str) -> Vec<String> {
        let count = self.rng.u8(1..4);
        let member = |_| match self.alias(true) {
            _ if !is_map => value(self),
            Some(alias) if self.one_in(4) => format!("<<: {alias}{end}"),
            _ => format!("{}:{}", self.pick(&KEYS), value(self)),
        };
        (0..count).map(member).collect()
    }

    fn flow(&mut self, depth: u8) -> String {
        if let Some(alias) = self.alias(false).filter(|_| self.one_in(4)) {
            return format!(" {alias}");
        }
        self.anchored(|this, _| {
            if depth == 0 || this.one_in(2) {
                return (format!(" {}", this.pick(&SCALARS)), false);
            }
            let (is_map, gap) = (this.rng.bool(), this.pick(&["", "", " ", "\n      ", " # in\n "]));
            let members = this.members(is_map, |this| this.flow(depth - 1), "").join(&format!(",{gap}"));
            let inside = format!("{gap}{}{}{}", members.trim_start(), this.pick(&["", "", ","]), this.pick(&[gap, ""]));
            (if is_map { format!(" {{{inside}}}") } else { format!(" [{inside}]") }, is_map)
        })
    }

    fn block(&mut self, is_map: bool, column: usize, depth: u8) -> String {
        let members = self.members(is_map, |this| this.value(column, !is_map, depth), "\n");
        members.iter().map(|member| format!("{:column$}{}{member}", "", if is_map { "" } else { "-" })).collect()
    }

    fn value(&mut self, column: usize, follows_dash: bool, depth: u8) -> String {
        match self.rng.u8(..if depth == 0 { 5 } else { 10 }) {
            0 => self.line_end().into(),
            1 => {
                let (header, margin) = (self.pick(&["|", "|-", ">", ">- # c", "|2", "|+"]), " ".repeat(column + 2));
                format!(
                    " {header}\n{margin}l1\n{}{margin}l2\n{}",
                    self.pick(&["", "\n"]),
                    self.pick(&["", "\n", "# c\n"])
                )
            }
            2..5 => self.flow(depth) + self.line_end(),
            _ => self.anchored(|this, has_anchor| {
                let is_map = !this.one_in(3);
                let inner = column + if !is_map && !follows_dash && this.rng.bool() { 0 } else { this.rng.usize(2..5) };
                let lines = this.block(is_map, inner, depth - 1);
                let is_compact = follows_dash && !has_anchor && !this.one_in(4);
                (if is_compact { lines[column + 1..].into() } else { format!("{}{lines}", this.line_end()) }, is_map)
            }),
        }
    }

    fn document(&mut self) -> String {
        self.anchors.clear();
        match self.rng.u8(..4) {
            0 => {
                let items = (0..3).map(|_| format!("- {}", &self.block(true, 2, 2)[2..]));
                format!("items:\n{}kind: List\n", String::from_iter(items))
            }
            1 => format!("{:#}\n", json!({"k": new_value(&mut self.rng, 3), "l": new_value(&mut self.rng, 2)})),
            _ => self.block(true, 0, 3),
        }
    }
}

fn new_value(rng: &mut Rng, depth: u8) -> serde_json::Value {
    match rng.u8(..if depth == 0 { 3 } else { 7 }) {
        0 => [json!(null), json!(true), json!(7)][rng.usize(..3)].clone(),
        1 | 2 => TEXTS[rng.usize(..TEXTS.len())].into(),
        3 | 4 => (0..rng.u8(..3)).map(|_| new_value(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..3)).map(|_| (["name", "k", "on", "<<"][rng.usize(..4)], new_value(rng, depth - 1))).collect(),
    }
}

/// Makes one change somewhere below `node`, which is a collection. `spare` is a node that may be moved there.
fn change(rng: &mut Rng, node: &mut Node, spare: &Node) {
    let new = if rng.u8(..5) == 0 { spare.clone() } else { new_value(rng, 2).into() };
    let keys = Vec::from_iter(node.entries().map(|(key, _)| key.to_owned()));
    let count = keys.len() + node.items().len();
    let (index, choice) = (rng.usize(..count.max(1)), if count == 0 { 0 } else { rng.u8(..8) });
    match (choice, node.is_list()) {
        (0, true) => node.items_mut().insert(rng.usize(..=count), new),
        (0, false) => node.set("new", new),
        (1, true) => _ = node.items_mut().remove(index),
        (1, false) if count > 1 => node.remove(&keys[index]),
        (_, is_list) => match if is_list { &mut node.items_mut()[index] } else { node.entry(&keys[index]) } {
            child if choice > 2 && (child.is_list() || child.is_map()) => change(rng, child, spare),
            child => *child = new,
        },
    }
}

const PIECES: [&str; 40] = [
    "a",
    "on",
    "b: ",
    "c:",
    "- ",
    "-",
    "\n",
    "\n",
    "\n  ",
    "\n    ",
    " ",
    "[",
    "]",
    "{",
    "}",
    ", ",
    "\"x\"",
    "'",
    "\"",
    "|",
    ">-",
    "|+",
    " # c",
    "&n ",
    "*n",
    "<<: ",
    "!!str ",
    "---",
    "...",
    "? ",
    ": ",
    "\r\n",
    "\r",
    "\t",
    "é",
    "\\",
    "\u{2028}",
    "\u{feff}",
    "\nitems:\n- ",
    "\nkind: List\n",
];

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn every_edit_is_made_and_nothing_else_changes(seed in any::<u64>()) {
        let mut writer = Writer { rng: Rng::with_seed(seed), anchors: Vec::new() };
        let text = [writer.document(), writer.document()].join("---\n");
        let (mut rng, spare) = (writer.rng, nodes(&text).unwrap().remove(0));
        prop_assert_eq!(&try_edit(&text, |_, _| {}).unwrap().0, &text);
        let edited = try_edit(&text, |_, node| (0..rng.u8(..4)).for_each(|_| change(&mut rng, node, &spare)));
        let (output, wanted) = edited.unwrap_or_else(|remark| panic!("{remark:?} in:\n{text}"));
        prop_assert!(nodes(&output).is_ok_and(|read| read == wanted), "{text}\nbecame:\n{output}");
    }

    #[test]
    fn what_is_added_to_a_block_leaves_every_line_as_it_was(seed in any::<u64>()) {
        let mut writer = Writer { rng: Rng::with_seed(seed), anchors: Vec::new() };
        let text = writer.block(true, 0, 3);
        let (output, _) = try_edit(&text, |_, node| add_to_blocks(&mut writer.rng, node)).unwrap();
        let mut lines = output.lines();
        prop_assert!(text.lines().all(|line| lines.any(|kept| kept == line)), "{text}\nbecame:\n{output}");
    }

    #[test]
    fn any_text_is_refused_or_edited_rightly(pieces in vec(select(&PIECES[..]), 0..14), seed in any::<u64>()) {
        let (text, mut rng) = (format!("k: {}", pieces.concat()), Rng::with_seed(seed));
        if nodes(&text).is_ok()
            && let Ok((output, wanted)) = try_edit(&text, |_, node| change(&mut rng, node, &"x".into()))
        {
            prop_assert!(nodes(&output).is_ok_and(|read| read == wanted), "{text:?} became {output:?}");
        }
    }
}

/// Adds a last member to some of the block collections that no alias can share.
fn add_to_blocks(rng: &mut Rng, node: &mut Node) {
    if node.place.style != node::Style::Block || node.place.has_anchor {
        return;
    }
    let own = node.all_entries().iter().filter(|entry| !entry.is_hidden && !entry.is_merged);
    Vec::from_iter(own.map(|entry| entry.key.clone())).iter().for_each(|key| add_to_blocks(rng, node.entry(key)));
    if node.is_list() {
        node.items_mut().iter_mut().for_each(|item| add_to_blocks(rng, item));
    }
    match rng.bool() {
        true if node.is_list() => node.items_mut().push(json!({"name": "new", "k": new_value(rng, 2)}).into()),
        true => node.set("new", new_value(rng, 2)),
        false => {}
    }
}

//! Turns the difference between two trees into edits of the text, and reads the result back before it trusts them.

mod align;
mod block;
mod block_scalar;
mod diff;
mod flow;
mod look;
mod patch;
mod spell;

use std::ops::Range;

pub use patch::Patch;
use patch::{Edit, apply};
pub(super) use patch::{Snippets, patched};

use super::lines;
use super::node::{Node, Remark, Style};
use super::read::Part;

pub(super) fn patch(text: &str, snippets: &Snippets, part: &Part, changed: &Node) -> Result<Patch, Remark> {
    if part.node == *changed {
        return Ok(Patch::default());
    }
    if part.is_fixed || !(part.node.is_map() || part.node.is_list()) {
        return Err(part.node.remark("this cannot be changed alone; give it as a document of its own"));
    }
    let extent = extent(text, &part.node);
    // The text after a block may begin with what the parser takes for one more blank line.
    let next = text.ceil_char_boundary(lines::after_blanks(text, extent.end) + 1);
    if !part.is_json && has_odd_line_end(text[extent.start..next].trim_end_matches('\r')) {
        let text = "this has a lone CR, U+0085, U+2028 or U+2029, which YAML reads as a line end; remove or escape it";
        return Err(part.node.remark(text));
    }
    let mut patches = [false, true].into_iter().map(|is_wary| diff::patch(text, snippets, part, changed, is_wary));
    patches.find(|patch| result(patch, text, part, &extent).as_ref() == Some(changed)).ok_or_else(|| {
        part.node.remark("this is laid out in a way that cannot be changed safely; reformat it, as `yq -P` does")
    })
}

/// Returns what the part reads as, once it is patched.
fn result(patch: &Patch, text: &str, part: &Part, extent: &Range<usize>) -> Option<Node> {
    let is_inside =
        |edit: &&Edit| extent.start <= edit.start as usize && edit.start <= edit.end && edit.end as usize <= extent.end;
    if !patch.edits.iter().all(|edit| is_inside(&edit)) || !patch.edits.is_sorted_by(|a, b| a.end <= b.start) {
        return None;
    }
    let is_block = part.node.place.style == Style::Block;
    let mut patched = " ".repeat(if is_block { lines::column(text, extent.start) } else { 0 });
    patched.extend(apply(text, extent.clone(), patch.edits.iter(), patch.aliases.iter().filter(is_inside)));
    part.read_in_place(&patched)
}

/// Returns the text that a part's edits may touch. For a block that is its whole lines, and the comments and blank
/// lines below it.
fn extent(text: &str, root: &Node) -> Range<usize> {
    let Range { mut start, mut end } = root.place.range();
    if root.place.style == Style::Block {
        start -= lines::margin(text, start).map_or(0, str::len);
        end = lines::next(text, end);
        while lines::is_last(text, end) {
            end = lines::next(text, end);
        }
    }
    start..end
}

fn has_odd_line_end(text: &str) -> bool {
    memchr::memchr_iter(b'\r', text.as_bytes()).any(|at| !text[at..].starts_with("\r\n"))
        || !text.is_ascii() && text.contains(['\u{85}', '\u{2028}', '\u{2029}'])
}

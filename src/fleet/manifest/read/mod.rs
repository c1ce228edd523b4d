//! Turns text into parts: documents, and the items of Lists.
//!
//! `kubectl get` prints `items` before `kind`, so a List is read twice. The first pass keeps only where its items are,
//! and the second reads one item at a time.

mod anchors;
mod documents;
mod event;
mod json;
mod tree;
mod yaml;

use std::rc::Rc;
use std::vec;

pub(super) use anchors::Anchors;
use documents::Documents;
use event::Fragment;
use tree::{Item, Tree};

use super::lines;
use super::node::{Located, Node, Remark, Style};
use super::saved::SIZE_LIMIT;

/// A document, or an item of a `List`.
#[derive(Clone)]
pub struct Part {
    pub node: Node,
    /// The number of its document, counted from 0.
    pub document: usize,
    /// Its own kind, or else the one that its list implies, as a `PodList` does. It is empty if there is neither.
    pub kind: String,
    pub(super) is_json: bool,
    /// Whether its text cannot be edited alone, as when all of a List's items come from an alias.
    pub(super) is_fixed: bool,
    /// The anchors and aliases of its whole document.
    pub(super) anchors: Rc<Anchors>,
}

impl Part {
    /// Reads `text`, which would stand in the place of this part's own. Returns None unless all of it is one node.
    pub(super) fn read_in_place(&self, text: &str) -> Option<Node> {
        if self.is_json {
            json::length(text).ok().filter(|length| text[*length..].trim().is_empty())?;
        }
        let fragment = Fragment { text, range: 0..text.len(), column: 0, line: 1, is_json: self.is_json };
        let outer = (&*self.anchors, self.node.place.start);
        let root = Tree::read(&fragment, Some(outer), false, &mut { SIZE_LIMIT }).ok()?.root;
        (lines::token(text, root.place.end as usize) == text.len()).then_some(root)
    }
}

pub(super) struct Parts<'a> {
    text: &'a str,
    documents: Option<Documents<'a>>,
    /// The number of the document that is being read, counted from 0.
    document: usize,
    /// The Lists that are being read, from the outermost inwards.
    lists: Vec<List>,
    /// How many more bytes the copies for anchors and aliases may take.
    budget: usize,
}

struct List {
    items: vec::IntoIter<Item>,
    /// The List itself, with the kind that it implies for its items.
    part: Part,
}

impl<'a> Parts<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, documents: Some(Documents::new(text)), document: 0, lists: Vec::new(), budget: SIZE_LIMIT }
    }

    fn next_part(&mut self) -> Result<Option<Part>, Remark> {
        loop {
            let (fragment, list, is_fixed) = if let Some(List { items, part }) = self.lists.last_mut() {
                let Some(item) = items.next() else {
                    self.lists.pop();
                    continue;
                };
                let stands_alone = matches!(item.style, Style::Block | Style::Flow | Style::Alias);
                (item.fragment(self.text, part.is_json), Some(&*part), part.is_fixed || !stands_alone)
            } else {
                let Some((document, fragment)) = self.documents.as_mut().and_then(Documents::next) else {
                    return Ok(None);
                };
                self.document = document;
                (fragment?, None, false)
            };
            let outer = list.map(|list| (&*list.anchors, fragment.range.start as u32));
            // The aliases in a List's items were charged in the first pass.
            let budget = if list.is_some() { &mut { SIZE_LIMIT } } else { &mut self.budget };
            let mut tree = Tree::read(&fragment, outer, true, budget)?;
            let kind = match tree.root.get("kind").text() {
                "" => list.map_or("", |list| &list.kind).to_owned(),
                own => own.to_owned(),
            };
            let items = tree.root.get("items");
            let item_kind = kind.strip_suffix("List").filter(|item_kind| items.is_list() || item_kind.is_empty());
            if item_kind.is_some() && !items.is_list() && !items.is_null() {
                return Err(items.remark("items must be a list"));
            }
            if item_kind.is_none() && !tree.items.is_empty() {
                tree = Tree::read(&fragment, outer, false, budget)?;
            }
            let Tree { root: node, mut items, anchors } = tree;
            let anchors = list.map_or_else(|| Rc::new(anchors), |list| list.anchors.clone());
            let (document, is_json) = (self.document, fragment.is_json);
            let mut part = Part { node, document, kind: item_kind.unwrap_or(&kind).into(), is_json, is_fixed, anchors };
            if item_kind.is_some() {
                // Items that come from an alias or a merge, or that an anchor covers, are in the tree already.
                if let shared @ [_, ..] = part.node.get("items").items() {
                    (items, part.is_fixed) = (shared.iter().map(Item::from).collect(), true);
                }
                self.lists.push(List { items: items.into_iter(), part });
            } else if list.is_some() || !part.node.is_null() {
                return Ok(Some(part));
            }
        }
    }
}

impl Iterator for Parts<'_> {
    type Item = Result<Part, Located>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_part().map_err(|remark| remark.in_document(self.document));
        if next.is_err() {
            (self.documents, self.lists) = (None, Vec::new());
        }
        next.transpose()
    }
}

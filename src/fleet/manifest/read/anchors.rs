//! A document's anchors and their aliases. An anchor is known by where its node starts, since a name can be used again.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::fleet::manifest::node::Node;

#[derive(Default)]
pub struct Anchors {
    pub by_start: BTreeMap<u32, Anchor>,
    by_name: BTreeMap<Box<str>, Vec<u32>>,
}

#[derive(Default)]
pub struct Anchor {
    /// It is None until the node's end has been read.
    pub node: Option<Node>,
    pub aliases: Vec<Range<usize>>,
}

impl Anchors {
    pub fn begin(&mut self, name: Box<str>, start: u32) {
        self.by_name.entry(name).or_default().push(start);
    }

    pub fn at(&mut self, start: u32) -> &mut Anchor {
        self.by_start.entry(start).or_default()
    }

    /// Returns the start of the last anchor of this name that is before `offset`.
    pub fn find(&self, name: &str, offset: u32) -> Option<u32> {
        let starts = self.by_name.get(name)?;
        starts[..starts.partition_point(|start| *start < offset)].last().copied()
    }

    pub fn node(&self, start: u32) -> Option<&Node> {
        self.by_start.get(&start)?.node.as_ref()
    }
}

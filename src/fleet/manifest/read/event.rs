//! What the parsers of YAML and JSON are given, and what they find.

use std::ops::Range;

use crate::fleet::manifest::node::Place;

/// A stretch of a text that holds one node.
pub(super) struct Fragment<'a> {
    pub text: &'a str,
    pub range: Range<usize>,
    /// The column in which it begins, if that matters.
    pub column: usize,
    pub line: u32,
    pub is_json: bool,
}

/// What a parser finds next. A collection's members follow it, up to an `End`.
pub(super) struct Event {
    pub what: What,
    pub place: Place,
    pub anchor: Option<Box<str>>,
    pub tag: Option<Box<str>>,
}

pub(super) enum What {
    Scalar(Box<str>),
    Alias(Box<str>),
    List,
    Map,
    End,
}

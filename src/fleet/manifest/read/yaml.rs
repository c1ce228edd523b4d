//! Turns YAML into events with libyaml. kubectl's parser is a port of it, so the two agree on text that the YAML
//! standard forbids.

use super::event::{Event, Fragment, What};
use crate::fleet::manifest::lines;
use crate::fleet::manifest::node::{Place, Remark, Style};
use crate::fleet::manifest::saved::SIZE_LIMIT;
use crate::os::libyaml::{self, Kind, Parser, Problem, ScalarStyle};

pub(super) struct Events<'a> {
    fragment: &'a Fragment<'a>,
    parser: Parser<'a>,
    /// How many events have been returned.
    count: usize,
    /// The offsets in the parser's input at which a backslash was taken out, and at which a colon was replaced.
    backslashes: Vec<usize>,
    colons: Vec<usize>,
}

impl<'a> Events<'a> {
    pub fn new(fragment: &'a Fragment<'a>) -> Self {
        let text = fragment.text[fragment.range.clone()].as_bytes();
        let input =
            if fragment.column == 0 { text.into() } else { [&vec![b' '; fragment.column], text].concat().into() };
        Self { fragment, parser: Parser::new(input), count: 0, backslashes: Vec::new(), colons: Vec::new() }
    }

    pub fn next(&mut self) -> Result<Event, Remark> {
        let mut event = loop {
            match self.parser.next() {
                Ok(Some(event)) => break describe(event, self.parser.input()),
                Ok(None) => {}
                Err(problem) => self.mend(problem)?,
            }
        };
        self.count += 1;
        let Place { line, start, body, end, .. } = &mut event.place;
        if let What::Scalar(text) = &mut event.what
            && start < end
            && self.colons.binary_search(&(*end as usize).wrapping_sub(1)).is_ok()
        {
            *text = format!("{}:", text.strip_suffix('x').unwrap_or(text)).into();
        }
        *line += self.fragment.line;
        for offset in [start, body, end] {
            *offset = self.offset(*offset as usize) as u32;
        }
        Ok(event)
    }

    /// Turns an offset in the parser's input into one in the text.
    fn offset(&self, at: usize) -> usize {
        let taken_out = self.backslashes.partition_point(|backslash| *backslash < at);
        self.fragment.range.start + at.saturating_sub(self.fragment.column) + taken_out
    }

    /// kubectl accepts two things that libyaml refuses: `\'` in double quotes, and a word in brackets that ends with a
    /// colon. For those, this changes the parser's input and reads up to the same event again.
    fn mend(&mut self, problem: Problem) -> Result<(), Remark> {
        let at = problem.at;
        let is_cheap = (self.backslashes.len() + self.colons.len()) * self.parser.input().len() < 2 * SIZE_LIMIT;
        let mut input;
        match (&*problem.text, self.parser.input().get(at..at + 2)) {
            ("found unknown escape character", Some(br"\'")) if is_cheap => {
                input = self.parser.input().to_vec();
                input.remove(at);
                self.backslashes.push(at);
            }
            ("found unexpected ':'", Some(b":," | b":]" | b":}")) if is_cheap => {
                input = self.parser.input().to_vec();
                input[at] = b'x';
                self.colons.push(at);
            }
            _ => return Err(self.explain(problem)),
        }
        self.parser = Parser::new(input.into());
        let mut to_skip = self.count;
        while to_skip > 0
            && let Ok(event) = self.parser.next()
        {
            to_skip -= usize::from(event.is_some());
        }
        Ok(())
    }

    fn explain(&self, Problem { at, text, context }: Problem) -> Remark {
        let input = self.parser.input();
        // A problem at the very end is shown on the last line.
        let before = |at: usize| String::from_utf8_lossy(&input[..at.min(input.len().saturating_sub(1))]);
        let line_of = |at| self.fragment.line + lines::count(&before(at));
        let line_start = input[..at.min(input.len())].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let line = input[line_start..].trim_ascii_start();
        let more = match (input.get(at), context) {
            // Helm, Helmfile and Terraform write their conditions and loops on lines of their own.
            _ if line.starts_with(b"{{") || line.starts_with(b"%{") => {
                "; if this is a template, render it first".into()
            }
            (Some(b'\t'), _) => "; indent with spaces, not tabs".into(),
            (Some(sign), _) if text.ends_with("start any token") => format!(": {:?}", char::from(*sign)),
            (_, Some((doing, from))) if line_of(from) < line_of(at) => format!(", {doing} from line {}", line_of(from)),
            _ => String::new(),
        };
        Remark { line: line_of(at), text: format!("this is not YAML: {text}{more}") }
    }
}

fn describe(event: libyaml::Event, input: &[u8]) -> Event {
    let libyaml::Event { kind, line, start, end, anchor, tag } = event;
    // A collection's event ends after its bracket. Without one it ends before the first member, or else after the first
    // dash of a list that is not indented.
    let last = end.saturating_sub(1);
    let (what, style, body) = match kind {
        Kind::Alias(name) => (What::Alias(name), Style::Alias, last),
        Kind::Scalar(text, style) => {
            let style = match style {
                ScalarStyle::Plain => Style::Plain,
                ScalarStyle::SingleQuoted => Style::SingleQuoted,
                ScalarStyle::DoubleQuoted => Style::DoubleQuoted,
                ScalarStyle::Literal => Style::Literal,
                ScalarStyle::Folded => Style::Folded,
            };
            (What::Scalar(text), style, last)
        }
        Kind::Sequence { is_flow: true } => (What::List, Style::Flow, last),
        Kind::Sequence { is_flow: false } if input.get(end) == Some(&b'-') => (What::List, Style::Block, end),
        Kind::Sequence { is_flow: false } => (What::List, Style::Block, last),
        Kind::Mapping { is_flow: true } if start < end && input[last] == b'{' => (What::Map, Style::Flow, last),
        Kind::Mapping { is_flow: true } => (What::Map, Style::Pair, end),
        Kind::Mapping { is_flow: false } => (What::Map, Style::Block, end),
        Kind::End => (What::End, Style::Plain, last),
    };
    let [line, start, body, end] = [line, start, body, end].map(|number| number as u32);
    Event { what, place: Place { line, start, body, end, style, has_anchor: anchor.is_some() }, anchor, tag }
}

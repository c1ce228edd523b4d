//! Turns YAML into events with libyaml. kubectl's parser is a port of it, so the two agree on text that the YAML
//! standard forbids.

use std::borrow::Cow;
use std::ffi::CStr;
use std::mem::MaybeUninit;

use libyaml_rs as sys;

use super::event::{Event, Fragment, What};
use crate::fleet::manifest::lines;
use crate::fleet::manifest::node::{Place, Remark, Style};
use crate::fleet::manifest::saved::SIZE_LIMIT;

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
                Ok(Some(event)) => break event,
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
        let is_cheap = (self.backslashes.len() + self.colons.len()) * self.parser.input.len() < 2 * SIZE_LIMIT;
        let mut input;
        match (&*problem.text, self.parser.input.get(at..at + 2)) {
            ("found unknown escape character", Some(br"\'")) if is_cheap => {
                input = self.parser.input.to_vec();
                input.remove(at);
                self.backslashes.push(at);
            }
            ("found unexpected ':'", Some(b":," | b":]" | b":}")) if is_cheap => {
                input = self.parser.input.to_vec();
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
        let input = &self.parser.input;
        // A problem at the very end is shown on the last line.
        let before = |at: usize| String::from_utf8_lossy(&input[..at.min(input.len().saturating_sub(1))]);
        let line_of = |at| self.fragment.line + lines::count(&before(at));
        let more = match (input.get(at), context) {
            (Some(b'\t'), _) => "; indent with spaces, not tabs".into(),
            (Some(sign), _) if text.ends_with("start any token") => format!(": {:?}", char::from(*sign)),
            (_, Some((doing, from))) if line_of(from) < line_of(at) => format!(", {doing} from line {}", line_of(from)),
            _ => String::new(),
        };
        Remark { line: line_of(at), text: format!("this is not YAML: {text}{more}") }
    }
}

struct Problem {
    at: usize,
    text: Box<str>,
    /// What the parser was doing, and from where.
    context: Option<(Box<str>, usize)>,
}

struct Parser<'a> {
    /// It holds pointers to itself and to `input`, so it is on the heap, and only ever used through this pointer.
    raw: *mut sys::yaml_parser_t,
    input: Cow<'a, [u8]>,
}

impl<'a> Parser<'a> {
    fn new(input: Cow<'a, [u8]>) -> Self {
        let raw = Box::into_raw(Box::<sys::yaml_parser_t>::new_uninit()).cast();
        // SAFETY: `raw` has room for a parser, whose initialisation cannot fail. The input's bytes neither move nor
        // change while it lives.
        unsafe {
            _ = sys::yaml_parser_initialize(raw);
            sys::yaml_parser_set_encoding(raw, sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(raw, input.as_ptr(), input.len() as u64);
        }
        Self { raw, input }
    }

    /// Returns the next event, with its line counted from 0, or None for the start of the stream or of a document.
    fn next(&mut self) -> Result<Option<Event>, Problem> {
        let mut raw = MaybeUninit::uninit();
        // SAFETY: the parser is initialised. It fills in the event if it succeeds, and else its own problem, in static C
        // strings. The event is deleted once, after its strings have been copied.
        unsafe {
            if !sys::yaml_parser_parse(self.raw, raw.as_mut_ptr()).ok {
                let parser = &*self.raw;
                let is_in_reader = parser.error == sys::YAML_READER_ERROR;
                let at = if is_in_reader { parser.problem_offset } else { parser.problem_mark.index } as usize;
                let context = string(parser.context.cast()).map(|doing| (doing, parser.context_mark.index as usize));
                return Err(Problem { at, text: string(parser.problem.cast()).unwrap_or_default(), context });
            }
            let event = self.copy(raw.assume_init_ref());
            sys::yaml_event_delete(raw.as_mut_ptr());
            Ok(event)
        }
    }

    /// # Safety
    /// The event must come from the parser, and not have been deleted.
    unsafe fn copy(&self, raw: &sys::yaml_event_t) -> Option<Event> {
        let (start, end) = (raw.start_mark.index as usize, raw.end_mark.index as usize);
        // A collection's event ends after its bracket. Without one it ends before the first member, or else after the
        // first dash of a list that is not indented.
        let last = end.saturating_sub(1);
        let (mut body, null) = (last, std::ptr::null_mut());
        // SAFETY: the event's type says which field of the union is set, and its strings are valid or null.
        unsafe {
            let (what, style, anchor, tag) = match raw.type_ {
                sys::YAML_STREAM_START_EVENT | sys::YAML_DOCUMENT_START_EVENT => return None,
                sys::YAML_ALIAS_EVENT => (What::Alias(string(raw.data.alias.anchor)?), Style::Alias, null, null),
                sys::YAML_SCALAR_EVENT => {
                    let scalar = raw.data.scalar;
                    let style = match scalar.style {
                        sys::YAML_SINGLE_QUOTED_SCALAR_STYLE => Style::SingleQuoted,
                        sys::YAML_DOUBLE_QUOTED_SCALAR_STYLE => Style::DoubleQuoted,
                        sys::YAML_LITERAL_SCALAR_STYLE => Style::Literal,
                        sys::YAML_FOLDED_SCALAR_STYLE => Style::Folded,
                        _ => Style::Plain,
                    };
                    let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                    (What::Scalar(str::from_utf8(bytes).unwrap_or_default().into()), style, scalar.anchor, scalar.tag)
                }
                sys::YAML_SEQUENCE_START_EVENT => {
                    let list = raw.data.sequence_start;
                    let style = if list.style == sys::YAML_FLOW_SEQUENCE_STYLE { Style::Flow } else { Style::Block };
                    if style == Style::Block && self.input.get(end) == Some(&b'-') {
                        body = end;
                    }
                    (What::List, style, list.anchor, null)
                }
                sys::YAML_MAPPING_START_EVENT => {
                    let map = raw.data.mapping_start;
                    let style = match map.style {
                        sys::YAML_FLOW_MAPPING_STYLE if start < end && self.input[last] == b'{' => Style::Flow,
                        sys::YAML_FLOW_MAPPING_STYLE => Style::Pair,
                        _ => Style::Block,
                    };
                    if style != Style::Flow {
                        body = end;
                    }
                    (What::Map, style, map.anchor, null)
                }
                _ => (What::End, Style::Plain, null, null),
            };
            let (line, has_anchor) = (raw.start_mark.line as u32, !anchor.is_null());
            let place = Place { line, start: start as u32, body: body as u32, end: end as u32, style, has_anchor };
            Some(Event { what, place, anchor: string(anchor), tag: string(tag) })
        }
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `raw` is an initialised parser in a box, and is not used again.
        unsafe {
            sys::yaml_parser_delete(self.raw);
            drop(Box::from_raw(self.raw.cast::<MaybeUninit<sys::yaml_parser_t>>()));
        }
    }
}

/// # Safety
/// `pointer` must be null or a C string.
unsafe fn string(pointer: *const u8) -> Option<Box<str>> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer.cast()) }.to_string_lossy().into())
}

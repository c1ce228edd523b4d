//! A safe interface to libyaml's parser, which has only that of a C library.

use std::borrow::Cow;
use std::ffi::CStr;
use std::mem::MaybeUninit;

use libyaml_rs as sys;

pub struct Event {
    pub kind: Kind,
    /// Counted from 0.
    pub line: usize,
    /// The offsets in the input at which the event's text begins and ends.
    pub start: usize,
    pub end: usize,
    pub anchor: Option<Box<str>>,
    /// Only a scalar's tag is kept.
    pub tag: Option<Box<str>>,
}

pub enum Kind {
    Alias(Box<str>),
    Scalar(Box<str>, ScalarStyle),
    Sequence {
        is_flow: bool,
    },
    Mapping {
        is_flow: bool,
    },
    /// The end of a collection, of a document or of the input.
    End,
}

pub enum ScalarStyle {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
    Folded,
}

pub struct Problem {
    pub at: usize,
    pub text: Box<str>,
    /// What the parser was doing, and from where.
    pub context: Option<(Box<str>, usize)>,
}

pub struct Parser<'a> {
    /// It holds pointers to itself and to `input`, so it is on the heap, and only ever used through this pointer.
    raw: *mut sys::yaml_parser_t,
    input: Cow<'a, [u8]>,
}

impl<'a> Parser<'a> {
    pub fn new(input: Cow<'a, [u8]>) -> Self {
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

    pub fn input(&self) -> &[u8] {
        &self.input
    }

    /// Returns the next event, or None for the start of the stream or of a document.
    pub fn next(&mut self) -> Result<Option<Event>, Problem> {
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
            let event = copy(raw.assume_init_ref());
            sys::yaml_event_delete(raw.as_mut_ptr());
            Ok(event)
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
/// The event must come from the parser, and not have been deleted.
unsafe fn copy(raw: &sys::yaml_event_t) -> Option<Event> {
    let null = std::ptr::null_mut();
    // SAFETY: the event's type says which field of the union is set, and its strings are valid or null.
    unsafe {
        let (kind, anchor, tag) = match raw.type_ {
            sys::YAML_STREAM_START_EVENT | sys::YAML_DOCUMENT_START_EVENT => return None,
            sys::YAML_ALIAS_EVENT => (Kind::Alias(string(raw.data.alias.anchor)?), null, null),
            sys::YAML_SCALAR_EVENT => {
                let scalar = raw.data.scalar;
                let style = match scalar.style {
                    sys::YAML_SINGLE_QUOTED_SCALAR_STYLE => ScalarStyle::SingleQuoted,
                    sys::YAML_DOUBLE_QUOTED_SCALAR_STYLE => ScalarStyle::DoubleQuoted,
                    sys::YAML_LITERAL_SCALAR_STYLE => ScalarStyle::Literal,
                    sys::YAML_FOLDED_SCALAR_STYLE => ScalarStyle::Folded,
                    _ => ScalarStyle::Plain,
                };
                let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                (Kind::Scalar(str::from_utf8(bytes).unwrap_or_default().into(), style), scalar.anchor, scalar.tag)
            }
            sys::YAML_SEQUENCE_START_EVENT => {
                let list = raw.data.sequence_start;
                (Kind::Sequence { is_flow: list.style == sys::YAML_FLOW_SEQUENCE_STYLE }, list.anchor, null)
            }
            sys::YAML_MAPPING_START_EVENT => {
                let map = raw.data.mapping_start;
                (Kind::Mapping { is_flow: map.style == sys::YAML_FLOW_MAPPING_STYLE }, map.anchor, null)
            }
            _ => (Kind::End, null, null),
        };
        let [line, start, end] = [raw.start_mark.line, raw.start_mark.index, raw.end_mark.index].map(|at| at as usize);
        Some(Event { kind, line, start, end, anchor: string(anchor), tag: string(tag) })
    }
}

/// # Safety
/// `pointer` must be null or a C string.
unsafe fn string(pointer: *const u8) -> Option<Box<str>> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer.cast()) }.to_string_lossy().into())
}

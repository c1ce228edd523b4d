//! Splits a text into documents as kubectl does: JSON values in a row, or the text between lines that begin with `---`.

use super::event::Fragment;
use super::json;
use crate::fleet::manifest::lines::{self, BOM};
use crate::fleet::manifest::node::Remark;

pub(super) struct Documents<'a> {
    text: &'a str,
    at: usize,
    line: u32,
    count: usize,
    is_json: bool,
}

impl<'a> Documents<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, line: 1, count: 0, is_json: text.trim_start().starts_with('{') }
    }

    /// Returns the next document that is not blank, with its number, counted from 0.
    pub fn next(&mut self) -> Option<(usize, Result<Fragment<'a>, Remark>)> {
        while self.at < self.text.len() {
            if let Some(document) = if self.is_json { self.json() } else { self.yaml() } {
                self.count += 1;
                return Some((self.count - 1, document));
            }
        }
        None
    }

    fn json(&mut self) -> Option<Result<Fragment<'a>, Remark>> {
        match json::length(&self.text[self.at..]) {
            Ok(length) => Some(Ok(self.take(self.at + length))),
            // kubectl goes on in YAML, unless it has read two values.
            Err(_) if self.count < 2 || self.text[self.at..].trim().is_empty() => {
                self.is_json = false;
                None
            }
            Err(error) => {
                let problem = error.to_string();
                let text = format!("this is not JSON: {}", problem.split(" at line ").next().unwrap_or_default());
                Some(Err(Remark { line: self.line + error.line().saturating_sub(1) as u32, text }))
            }
        }
    }

    fn yaml(&mut self) -> Option<Result<Fragment<'a>, Remark>> {
        let text = self.text;
        let has_marker = text[self.at..].starts_with("---");
        if has_marker {
            if !lines::is_last(text, self.at + 3) {
                let text = "kubectl takes only a comment after ---; move the rest to the next line".into();
                return Some(Err(Remark { line: self.line, text }));
            }
            self.take(lines::next(text, self.at));
        }
        // When files are joined with `cat`, each may bring its own byte order mark.
        if text[self.at..].starts_with(BOM) {
            self.at += BOM.len();
        }
        let rest = &text[self.at..];
        let marker = memchr::memmem::find(rest.as_bytes(), b"\n---").map_or(rest.len(), |at| at + 1);
        let document = self.take(self.at + if rest.starts_with("---") { 0 } else { marker });
        // Directives are parted from their document by its `---`, and whatever follows `...` is not read.
        let mut read = text[document.range.clone()].split(['\r', '\n']).take_while(|line| line.trim_end() != "...");
        if read.all(|line| line.starts_with('%') || line.trim_start().chars().next().is_none_or(|first| first == '#')) {
            self.count += usize::from(has_marker);
            return None;
        }
        if let Some(at) = memchr::memmem::find(text[document.range.clone()].as_bytes(), "\n\u{feff}".as_bytes()) {
            let line = document.line + lines::count(&rest[..=at]);
            let text = "this line begins with a byte order mark, which kubectl takes for text; remove it".into();
            return Some(Err(Remark { line, text }));
        }
        Some(Ok(document))
    }

    fn take(&mut self, end: usize) -> Fragment<'a> {
        let Self { text, at, line, is_json, .. } = *self;
        (self.at, self.line) = (end, line + lines::count(&text[at..end]));
        Fragment { text, range: at..end, column: 0, line, is_json }
    }
}

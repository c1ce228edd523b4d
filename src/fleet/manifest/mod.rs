//! Reads Kubernetes manifests as kubectl does, an object at a time, and edits their text in place. Every byte that need
//! not change is copied as it is.

mod edit;
mod lines;
mod node;
mod read;
mod saved;
mod scalar;
#[cfg(test)]
mod tests;

use std::io::{self, Read, Write};

pub use edit::Patch;
pub use node::{Located, Node, Remark};
pub use read::Part;
pub use saved::ReadError;
use saved::Saved;

/// One input's text, and how it was saved.
pub struct Source {
    /// It has no byte order mark, and its last line has a line end.
    text: String,
    saved: Saved,
    snippets: edit::Snippets,
}

impl Source {
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let (text, saved) = Saved::read(input)?;
        Ok(Self { text, snippets: edit::Snippets::new(saved.line_end), saved })
    }

    /// Takes YAML or JSON that was inside a string.
    pub fn from_text(text: String) -> Self {
        let (text, saved) = Saved::of(text, encoding_rs::UTF_8);
        Self { text, snippets: edit::Snippets::new(saved.line_end), saved }
    }

    /// Reads a document, or an item of a `List`, at a time. An empty document gives no part, and an error is the last.
    pub fn parts(&self) -> impl Iterator<Item = Result<Part, Located>> {
        read::Parts::new(&self.text)
    }

    /// Returns the least edits that make `part.node` read as `changed`.
    pub fn patch(&self, part: &Part, changed: &Node) -> Result<Patch, Remark> {
        edit::patch(&self.text, &self.snippets, part, changed)
    }

    /// Writes the text, saved as the input was. The patches may come in any order, with at most one for a part.
    pub fn write(&self, patches: Vec<Patch>, out: &mut impl Write) -> io::Result<()> {
        self.saved.write(edit::patched(&self.text, &patches), out)
    }
}

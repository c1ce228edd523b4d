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
use saved::Saved;

/// The largest input, in bytes. `kubectl get pods -o yaml` prints about 8 KiB for a pod.
const SIZE_LIMIT: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read the input: {0}")]
    Io(#[from] io::Error),
    #[error("the input is larger than 64 MiB; give it in parts, such as one namespace at a time")]
    TooLarge,
    #[error("line {0}: this is not UTF-8 text; save the file as UTF-8")]
    Encoding(usize),
}

/// One input's text, and how it was saved.
pub struct Source {
    /// It has no byte order mark, and its last line has a line end.
    text: String,
    saved: Saved,
    snippets: edit::Snippets,
}

impl Source {
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let mut bytes = Vec::new();
        if input.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)? > SIZE_LIMIT {
            return Err(ReadError::TooLarge);
        }
        let (text, saved) = Saved::decode(bytes)?;
        Ok(Self { text, saved, snippets: Default::default() })
    }

    /// Takes YAML or JSON that was inside a string.
    pub fn from_text(text: String) -> Self {
        let (text, saved) = Saved::of(text, encoding_rs::UTF_8);
        Self { text, saved, snippets: Default::default() }
    }

    /// Reads a document, or an item of a `List`, at a time. An empty document gives no part, and an error is the last.
    pub fn parts(&self) -> impl Iterator<Item = Result<Part, Located>> {
        read::Parts::new(&self.text)
    }

    /// Returns the least edits that make `part.node` read as `changed`.
    pub fn patch(&self, part: &Part, changed: &Node) -> Result<Patch, Remark> {
        Patch::new(self, part, changed)
    }

    /// Writes the text, saved as the input was. The patches may come in any order, with at most one for a part.
    pub fn write(&self, patches: Vec<Patch>, out: &mut impl Write) -> io::Result<()> {
        self.saved.write(edit::patched(&self.text, &patches), out)
    }
}

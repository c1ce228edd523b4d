//! Parses Kubernetes manifests into trees, and writes them back. Only changed documents are rewritten, and all other
//! text is copied as it is.

mod json;
mod node;
#[cfg(test)]
mod tests;
mod yaml_reader;
mod yaml_writer;

use std::io::Read;

use node::{Document, SIZE_LIMIT};
pub use node::{Located, Node, Remark};

use crate::os::files;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read the input: {0}")]
    Io(#[from] std::io::Error),
    #[error("the input is larger than 64 MiB; give it in parts, such as one namespace at a time")]
    TooLarge,
    #[error("line {0}: this is not UTF-8 text; save the file as UTF-8")]
    Encoding(usize),
    #[error(transparent)]
    Content(#[from] Located),
}

pub struct Manifests {
    text: String,
    format: Format,
    pub documents: Vec<Document>,
}

enum Format {
    Json,
    Yaml,
}

impl Manifests {
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let mut bytes = Vec::new();
        if input.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > SIZE_LIMIT {
            return Err(ReadError::TooLarge);
        }
        let text = files::decode(&bytes).ok_or_else(|| {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            ReadError::Encoding(valid.split('\n').count())
        })?;
        // When files are joined with `cat`, each may bring its own byte order mark.
        Ok(Self::parse(text.replace("\n\u{feff}", "\n"))?)
    }

    /// Parses JSON or YAML. As in kubectl, text that begins with a brace is read as JSON if possible, and all other
    /// text as YAML.
    pub fn parse(text: String) -> Result<Self, Located> {
        let (format, documents) = match json::read(&text) {
            Some(documents) => (Format::Json, documents?),
            None => (Format::Yaml, yaml_reader::read(&text)?),
        };
        Ok(Self { text, format, documents })
    }

    pub fn write(&self) -> String {
        let (mut out, mut copied) = (String::new(), 0);
        for document in self.documents.iter().filter(|document| document.changed) {
            out += &self.text[copied..document.range.start];
            match self.format {
                Format::Json => json::write(&document.root, 0, &mut out),
                Format::Yaml => yaml_writer::write(&document.root, &document.comments, &mut out),
            }
            copied = document.range.end;
        }
        out + &self.text[copied..]
    }
}

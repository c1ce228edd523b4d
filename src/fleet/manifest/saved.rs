//! How a file was saved: its encoding, its byte order mark and its line ends. The result is saved in the same way.

use std::io::{self, BufWriter, Read, Write};

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use super::lines::BOM;

/// The largest input, in bytes. `kubectl get pods -o yaml` prints about 8 KiB for a pod.
pub(super) const SIZE_LIMIT: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read the input: {0}")]
    Io(#[from] io::Error),
    #[error("the input is larger than 64 MiB; give it in parts, such as one namespace at a time")]
    TooLarge,
    #[error("line {0}: this is not UTF-8 text; save the file as UTF-8")]
    Encoding(usize),
}

pub(super) struct Saved {
    encoding: &'static Encoding,
    has_bom: bool,
    /// The end of the first line, which new lines get too.
    pub line_end: &'static str,
    last_line_is_open: bool,
}

impl Saved {
    pub fn read(input: impl Read) -> Result<(String, Self), ReadError> {
        let mut bytes = Vec::new();
        if input.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)? > SIZE_LIMIT {
            return Err(ReadError::TooLarge);
        }
        let encoding = Encoding::for_bom(&bytes).map_or(UTF_8, |(encoding, _)| encoding);
        let after = |valid: &[u8]| ReadError::Encoding(memchr::memchr_iter(b'\n', valid).count() + 1);
        let text = if encoding == UTF_8 {
            String::from_utf8(bytes).map_err(|error| after(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?
        } else {
            match encoding.decode_without_bom_handling(&bytes) {
                (text, false) => text.into_owned(),
                (text, true) => return Err(after(text.split('\u{fffd}').next().unwrap_or_default().as_bytes())),
            }
        };
        Ok(Self::of(text, encoding))
    }

    /// Takes the byte order mark off the text, and ends its last line, as kubectl does before it parses.
    pub fn of(mut text: String, encoding: &'static Encoding) -> (String, Self) {
        let has_bom = text.starts_with(BOM);
        if has_bom {
            text.remove(0);
        }
        let line_end =
            if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) { "\r\n" } else { "\n" };
        let last_line_is_open = !text.is_empty() && !text.ends_with('\n');
        if last_line_is_open {
            text += line_end;
        }
        (text, Self { encoding, has_bom, line_end, last_line_is_open })
    }

    pub fn write<'a>(&self, pieces: impl Iterator<Item = &'a str>, out: &mut impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let mut put = |text: &str| match self.encoding {
            encoding if encoding == UTF_8 => out.write_all(text.as_bytes()),
            encoding => text.encode_utf16().try_for_each(|unit| {
                out.write_all(&if encoding == UTF_16BE { unit.to_be_bytes() } else { unit.to_le_bytes() })
            }),
        };
        let (mut last, mut is_on_a_new_line) = (if self.has_bom { BOM } else { "" }, false);
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            put(last)?;
            (last, is_on_a_new_line) = (piece, last.ends_with('\n'));
        }
        // An empty last line is no line without its end, and a `|+` scalar would lose it.
        let is_filled = |open: &&str| if open.is_empty() { !is_on_a_new_line } else { !open.ends_with('\n') };
        put(last.strip_suffix(self.line_end).filter(|open| self.last_line_is_open && is_filled(open)).unwrap_or(last))?;
        out.flush()
    }
}

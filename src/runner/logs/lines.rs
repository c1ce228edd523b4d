//! Splits bytes that arrive in arbitrary chunks into lines, and keeps only the beginning of each line.

/// How many bytes of a line are kept, which is enough for every line that is matched. The rest is skipped, however
/// long.
const KEPT: usize = 1024;

#[derive(Clone, Default)]
pub struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8])) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let line = &bytes[start..end];
            if self.partial.is_empty() {
                each(&line[..line.len().min(KEPT)]);
            } else {
                self.keep(line);
                each(&self.partial);
                self.partial.clear();
            }
            start = end + 1;
        }
        self.keep(&bytes[start..]);
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.partial.extend_from_slice(&bytes[..bytes.len().min(KEPT - self.partial.len())]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn pieces_do_not_matter(written in vec(vec(11_u8.., 0..2000), 0..8), piece in 1_usize..3000) {
            let stream: Vec<u8> = written.iter().flat_map(|line| [line, &b"\n"[..]].concat()).collect();
            let (mut lines, mut read) = (Lines::default(), Vec::new());
            for chunk in stream.chunks(piece) {
                lines.feed(chunk, |line| read.push(line.to_vec()));
            }
            prop_assert_eq!(read, written.iter().map(|line| line[..line.len().min(KEPT)].to_vec()).collect::<Vec<_>>());
        }
    }
}

//! Copies short pieces of text quickly.
//!
//! A call of `memcpy` branches on the length, which costs more than moving a line. So a fixed
//! number of bytes is moved, and the excess is dropped again.

use std::ops::Range;

/// Some text, with whatever follows it in memory.
#[derive(Clone, Copy)]
pub(super) struct Snippet<'a> {
    onwards: &'a [u8],
    len: usize,
}

impl<'a> Snippet<'a> {
    #[inline]
    pub fn new(text: &'a [u8], range: Range<usize>) -> Self {
        Self { onwards: &text[range.start..], len: range.end - range.start }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// This is quick for up to `USUAL` bytes, if as many can be read.
    #[inline]
    pub fn append_to<const USUAL: usize>(self, out: &mut Vec<u8>) {
        match self.onwards.first_chunk::<USUAL>() {
            Some(chunk) if self.len <= USUAL => {
                let end = out.len() + self.len;
                out.extend_from_slice(chunk);
                out.truncate(end);
            }
            _ => out.extend_from_slice(&self.onwards[..self.len]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_range_is_copied() {
        let text = b"0123456789";
        for range in (0..=10).flat_map(|start| (start..=10).map(move |end| start..end)) {
            let mut out = b"x".to_vec();
            Snippet::new(text, range.clone()).append_to::<4>(&mut out);
            assert_eq!(out, [b"x", &text[range]].concat());
        }
    }
}

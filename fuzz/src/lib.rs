//! What the targets share. `README.md` describes their inputs.

pub mod commands;
mod folder;
mod output;

pub use folder::{Folder, files};
pub use output::Output;

/// It stands between the pieces of an input, so that each can change its length.
const SEPARATOR: &[u8] = b"\n--8<--\n";

/// The first piece, and all the rest.
pub fn split(input: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memmem::find(input, SEPARATOR) {
        Some(at) => (&input[..at], &input[at + SEPARATOR.len()..]),
        None => (input, &[]),
    }
}

/// Every piece.
pub fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let piece;
        (piece, input) = split(Some(input).filter(|rest| !rest.is_empty())?);
        Some(piece)
    })
}

/// Takes `N` little-endian words off the front.
pub fn take_words<const N: usize>(input: &mut &[u8]) -> Option<[u32; N]> {
    let words = input.split_off(..4 * N)?.as_chunks().0;
    Some(std::array::from_fn(|at| u32::from_le_bytes(words[at])))
}

/// The value, if there is one. An error is formatted, since users will read it.
pub fn accepted<T>(result: Result<T, impl ToString>) -> Option<T> {
    result.map_err(|error| assert!(!error.to_string().is_empty())).ok()
}

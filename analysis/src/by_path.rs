//! Tables with an entry for each of the decoder's paths.

use auxtrace_decode::flow::Path;

/// Smaller tables stay in the processor's cache by themselves.
const LARGE_BYTES: usize = 256 << 10;

/// The entry at `index`, for which the table grows if it must.
#[inline]
pub(crate) fn entry<T: Clone + Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        grow(table, index);
    }
    &mut table[index]
}

#[cold]
fn grow<T: Clone + Default>(table: &mut Vec<T>, index: usize) {
    table.resize((index + 1).next_multiple_of(1024), T::default());
}

/// Reads something of each path's entry. Here the cache misses overlap, which they would not in a
/// loop that branches on what it reads.
#[inline]
pub(crate) fn warm<'p, T>(
    table: &[T],
    paths: impl Iterator<Item = Path<'p>>,
    read: impl Fn(&T) -> u32,
) {
    if size_of_val(table) > LARGE_BYTES {
        let entries = paths.filter_map(|path| table.get(path.id().index()));
        std::hint::black_box(entries.fold(0, |all, entry| all ^ read(entry)));
    }
}

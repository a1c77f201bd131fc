//! The smallest ELF executables: one segment, and no symbols.

/// The headers of a file for `machine` that loads its `size` bytes from `offset` on at `address`.
pub fn headers(machine: u64, offset: u64, address: u64, size: u64) -> Vec<u8> {
    let kind = 1 << 32 | machine << 16 | 2;
    let file = [0x0001_0102_464c_457f, 0, kind, 0, 64, 0, 0x0038_0040 << 32, 0x0040_0001];
    let segment = [5 << 32 | 1, offset, address, 0, size, size, 1];
    file.into_iter().chain(segment).flat_map(u64::to_le_bytes).collect()
}

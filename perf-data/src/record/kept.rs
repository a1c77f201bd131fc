//! auxtrace's own record, for files that a reader would not find. See `docs/formats.md`.

use crate::wire::Cursor;
use crate::{EventUpdateKind, FileId, Mmap};

const VERSION: u64 = 1;

/// Tells apart the files that mappings name: two containers may each have their own at one path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileKey<'a> {
    /// The path in the process's own view.
    pub path: &'a [u8],
    /// The major number in the upper half, and the minor in the lower; 0 if unknown.
    pub device: u64,
    /// The inode's number; 0 if unknown.
    pub inode: u64,
}

impl<'a> FileKey<'a> {
    /// The path of the vDSO.
    pub const VDSO: &'static [u8] = b"[vdso]";
    /// What perf calls a vDSO below 4 GiB, which is that of a 32-bit process.
    pub const VDSO_32: &'static [u8] = b"[vdso32]";

    /// That of the file which `mmap` maps.
    pub fn of(mmap: &Mmap<'a>) -> Self {
        match mmap.details.map(|details| details.file) {
            _ if mmap.path == Self::VDSO && mmap.start >> 32 == 0 => Self::named(Self::VDSO_32),
            Some(FileId::Inode(inode)) => Self {
                path: mmap.path,
                device: u64::from(inode.major) << 32 | u64::from(inode.minor),
                inode: inode.number,
            },
            _ => Self::named(mmap.path),
        }
    }

    /// That of a file which is known by its path alone.
    pub fn named(path: &'a [u8]) -> Self {
        Self { path, ..Self::default() }
    }
}

/// A piece of a file that is kept in the recording. The pieces of a file come in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeptFile<'a> {
    /// Which file.
    pub key: FileKey<'a>,
    /// The size of the whole file; 0 if it could not be read, and its path leads to another.
    pub size: u64,
    /// Where in the file the piece starts. At 0 begins a copy that replaces any earlier one.
    pub offset: u64,
    /// The piece.
    pub bytes: &'a [u8],
}

impl<'a> KeptFile<'a> {
    /// A piece of this size fits in a record beside any path.
    pub const PIECE_SIZE: usize = 56 << 10;

    pub(crate) const UPDATE_KIND: EventUpdateKind =
        EventUpdateKind(u64::from_le_bytes(*b"auxtfile"));

    /// The `bytes` at `offset` in a file of `size` bytes.
    pub fn new(key: FileKey<'a>, size: u64, offset: u64, bytes: &'a [u8]) -> Self {
        Self { key, size, offset, bytes }
    }

    /// Later versions only add fields at the end.
    pub(super) fn read(data: &'a [u8]) -> Option<Self> {
        let mut fields = Cursor(data);
        fields.get::<u64>().filter(|&version| version >= VERSION)?;
        let (device, inode) = (fields.get()?, fields.get()?);
        let (size, offset) = (fields.get()?, fields.get()?);
        let (path_len, len): (u64, u64) = (fields.get()?, fields.get()?);
        let key = FileKey { path: fields.take(path_len)?, device, inode };
        Some(Self { key, size, offset, bytes: fields.take(len)? })
    }

    pub(crate) fn header(self) -> [u64; 7] {
        let Self { key, size, offset, bytes } = self;
        [VERSION, key.device, key.inode, size, offset, key.path.len() as u64, bytes.len() as u64]
    }
}

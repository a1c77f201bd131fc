//! The files that the recorder put into the recording.

use auxtrace_images::{Images, Mapping};
use auxtrace_perf_data::{FileKey, KeptFile, Mmap};
use rustc_hash::FxHashMap;

use crate::sideband::KeptImages;

#[derive(Default)]
struct Pieces<'a> {
    pieces: Vec<&'a [u8]>,
    len: u64,
}

#[derive(Default)]
pub(super) struct Kept<'a> {
    growing: FxHashMap<FileKey<'a>, Pieces<'a>>,
    whole: FxHashMap<FileKey<'a>, Pieces<'a>>,
    pub images: KeptImages,
}

impl<'a> Kept<'a> {
    pub fn add(&mut self, piece: KeptFile<'a>) {
        let mut copy =
            self.growing.remove(&piece.key).filter(|_| piece.offset > 0).unwrap_or_default();
        if piece.offset == copy.len {
            copy.pieces.push(piece.bytes);
            copy.len += piece.bytes.len() as u64;
        }
        if copy.len != piece.size {
            self.growing.insert(piece.key, copy);
        } else if piece.size > 0 || !self.whole.contains_key(&piece.key) {
            self.whole.insert(piece.key, copy);
        }
    }

    /// The file, unless the recording holds none of it, or only a part.
    pub fn bytes(&self, key: FileKey<'_>) -> Option<Vec<u8>> {
        self.whole.get(&key).filter(|copy| copy.len > 0).map(|copy| copy.pieces.concat())
    }

    pub fn has(&self, key: FileKey<'_>) -> bool {
        self.whole.contains_key(&key) || self.growing.contains_key(&key)
    }

    /// `None` if the file is to be looked for by its path.
    pub fn mapping(&mut self, mmap: &Mmap<'a>, images: &mut Images) -> Option<Mapping> {
        let key = FileKey::of(mmap);
        if !self.has(key) || auxtrace_images::jitdump::is_marker(key.path) {
            return None;
        }
        let owned = (key.path.into(), key.device, key.inode);
        if !self.images.contains_key(&owned) {
            let name = String::from_utf8_lossy(key.path);
            let image = match self.bytes(key) {
                Some(bytes) => Some(images.add_bytes(&name, bytes)),
                None => images.add_foreign(&name),
            };
            self.images.insert(owned.clone(), image);
        }
        let image = self.images[&owned].clone()?;
        Some(Mapping::new(mmap.start, mmap.start.saturating_add(mmap.len), mmap.pgoff, image))
    }
}

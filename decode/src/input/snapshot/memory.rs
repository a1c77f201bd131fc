//! Memory dumps as mappings.

use std::path::PathBuf;
use std::sync::Arc;

use auxtrace_images::{Image, Images, Mapping, Missing};
use rustc_hash::FxHashMap;

use super::device::{Device, Dump};

use crate::input::{Warning, WarningKind};

/// Maps dumps. Cores that name the same file share its image, and one warning about it.
pub(super) struct Loader<'a> {
    images: &'a mut Images,
    files: FxHashMap<PathBuf, Arc<Image>>,
    pub warnings: Vec<Warning>,
}

impl<'a> Loader<'a> {
    pub fn new(images: &'a mut Images) -> Self {
        Self { images, files: FxHashMap::default(), warnings: Vec::new() }
    }

    /// A device's mappings; later ones hide earlier ones.
    pub fn mappings(&mut self, device: &Device) -> Vec<Mapping> {
        let mut mapped: Vec<_> =
            device.dumps.iter().filter_map(|dump| Some((dump, self.mapping(dump)?))).collect();
        if let Some(address) = first_clash(&mapped) {
            self.warnings.push(WarningKind::ClashingDumps(address).at(device.path()));
        }
        mapped.reverse();
        // Trace has virtual addresses, so a dump of physical memory is the last resort.
        mapped.sort_by_key(|(dump, it)| (it.image.bytes().is_ok(), !dump.space.ends_with('P')));
        mapped.into_iter().map(|(_, mapping)| mapping).collect()
    }

    /// A dump that cannot be read is mapped if its length is known, so that an error can name it.
    fn mapping(&mut self, dump: &Dump) -> Option<Mapping> {
        let image = self.files.entry(dump.file.clone()).or_insert_with(|| {
            let image = self.images.add_file(&dump.file);
            let reason = image.bytes().err().map(Missing::reason);
            self.warnings.extend(reason.map(|it| WarningKind::MissingDump(it).at(&dump.file)));
            image
        });
        let length = match image.bytes() {
            Ok(bytes) => {
                let held = (bytes.len() as u64).saturating_sub(dump.offset);
                let wanted = dump.length.unwrap_or(held.max(1));
                if held < wanted {
                    let warning =
                        WarningKind::ShortDump { offset: dump.offset, held }.at(&dump.file);
                    self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
                }
                held.min(wanted)
            }
            Err(_) => dump.length?.min(u64::MAX - dump.offset),
        };
        let end = dump.address.saturating_add(length);
        (end > dump.address)
            .then(|| Mapping::new(dump.address, end, dump.offset, Arc::clone(image)))
    }
}

/// Where two dumps first overlap with different contents, as those of two address spaces may.
fn first_clash(mapped: &[(&Dump, Mapping)]) -> Option<u64> {
    let mut mappings: Vec<_> = mapped.iter().map(|(_, mapping)| mapping).collect();
    mappings.sort_by_key(|mapping| mapping.start);
    let mut furthest = *mappings.first()?;
    for &next in &mappings[1..] {
        let (start, end) = (next.start, next.end.min(furthest.end));
        if start < end
            && let Some((one, other)) = shown(furthest, start, end).zip(shown(next, start, end))
            && one != other
        {
            return Some(start);
        }
        furthest = if next.end > furthest.end { next } else { furthest };
    }
    None
}

fn shown(mapping: &Mapping, start: u64, end: u64) -> Option<&[u8]> {
    let [from, to] = [start, end].map(|address| mapping.offset_of(address) as usize);
    mapping.image.bytes().ok()?.get(from..to)
}

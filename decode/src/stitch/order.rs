//! Puts a stream's buffers in the order in which they were taken.

use super::Buffer;
use crate::pt::{self, config::Config};

/// Sorts by the last TSC in each buffer. Without `by_tsc` it goes by the time at which each was
/// copied. A buffer that gives no time that can be trusted stays after its predecessor.
pub(super) fn by_time(mut buffers: Vec<Buffer>, config: &Config, by_tsc: bool) -> Vec<Buffer> {
    for buffer in &mut buffers {
        buffer.find_landmarks(config);
    }
    let (mut key, mut newest) = ((0, 0), (0, 0));
    let mut keyed = Vec::with_capacity(buffers.len());
    for mut buffer in buffers {
        buffer.touch();
        let own = if by_tsc { end_time(&buffer, config, key.0) } else { None };
        let copied = buffer.segment.reference.filter(|_| !by_tsc).map(|time| (time, 0));
        key = own.or(copied).unwrap_or(key);
        buffer.out_of_order = own.or(copied).is_some() && key < newest;
        newest = newest.max(key);
        keyed.push((key, buffer));
    }
    keyed.sort_by_key(|(key, _)| *key);
    keyed.into_iter().map(|(_, buffer)| buffer).collect()
}

/// The last TSC and the number of bytes after it, unless the rest of the buffer shows it damaged.
fn end_time(buffer: &Buffer, config: &Config, earlier: u64) -> Option<(u64, usize)> {
    let (last, reference) = (buffer.last_stamp?, buffer.segment.reference);
    let time = pt::widen(last.tsc?, reference.unwrap_or(earlier));
    let first = pt::landmarks(&buffer.segment.bytes, config).find_map(|it| it.tsc)?;
    let is_sound = pt::widen(first, time) <= time && reference.is_none_or(|copied| time <= copied);
    is_sound.then(|| (time, buffer.sure_bytes().len().saturating_sub(last.position)))
}

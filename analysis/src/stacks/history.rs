//! What the replay must know besides the flow.

use std::ops::Range;

use auxtrace_decode::Sideband;
use auxtrace_decode::flow::Thread;
use auxtrace_images::{ImageId, View};

use super::log::Track;

/// Answered by a trace's sideband, or by what shards have copied from it.
pub(crate) trait History {
    /// Whether the process of `thread` started a program within `time`.
    fn has_exec(&self, thread: Thread, time: Range<u64>) -> bool;

    /// Whether other code is at `address` at the end of a pause than was at its start.
    fn is_remapped(&self, track: &Track, address: u64, pause: Range<u64>) -> bool;

    /// The parts of `time` in which `thread` had no CPU, in order.
    fn switched_out(&self, thread: Thread, time: Range<u64>) -> Vec<Range<u64>>;
}

impl History for Sideband {
    fn has_exec(&self, thread: Thread, time: Range<u64>) -> bool {
        self.has_exec(thread, time)
    }

    fn is_remapped(&self, track: &Track, address: u64, pause: Range<u64>) -> bool {
        let code = |time| code_at(self, self.view(&track.context(), time), address);
        self.is_timed() && code(pause.start) != code(pause.end)
    }

    fn switched_out(&self, thread: Thread, time: Range<u64>) -> Vec<Range<u64>> {
        self.switched_out(thread, time).collect()
    }
}

/// The image and the file offset at `address`.
pub(super) fn code_at(sideband: &Sideband, view: View, address: u64) -> Option<(ImageId, u64)> {
    let mapping = sideband.address_spaces().find(view, address)?;
    Some((mapping.image.id(), mapping.offset_of(address)))
}

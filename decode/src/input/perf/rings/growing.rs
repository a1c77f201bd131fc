//! Rings whose recording goes on.

use std::collections::BTreeMap;

use auxtrace_perf_data::{Aux, Bytes, SampleId};

use super::Rings;

impl Rings {
    /// Drops the AUX records whose trace is still to come, so that it is not taken for lost.
    pub fn drop_early_records(&mut self) {
        self.retain_records(|rings, index, aux| {
            let last = index.and_then(|index| rings.by_index[&index].files.last()?.last());
            last.is_some_and(|it| end(aux) <= it.offset.saturating_add(it.bytes.len() as u64))
        });
    }

    /// Drops a ring's trace before `offset`. The rest is copied, which frees the part that held it.
    pub fn forget_before(&mut self, index: u32, offset: u64) {
        self.cut_reads(index, offset);
        self.retain_records(|_, ring, aux| ring != Some(index) || end(aux) > offset);
    }

    /// Drops what sinks gave up before `time`, but for the last of each: a gap may yet follow it.
    pub fn forget_fillings_before(&mut self, time: u64) {
        let is_done =
            |(id, aux): &&(SampleId, Aux)| aux.size > 0 && id.time.is_some_and(|at| at < time);
        let done = self.aux_records.iter().filter(is_done);
        let cuts: BTreeMap<_, _> =
            done.filter_map(|(id, aux)| Some((self.ring_of(*id)?, aux.offset))).collect();
        for (index, offset) in cuts {
            self.forget_before(index, offset);
        }
    }

    fn cut_reads(&mut self, index: u32, offset: u64) {
        for reads in self.by_index.get_mut(&index).into_iter().flat_map(|ring| &mut ring.files) {
            let Some(first) = reads.iter().rposition(|read| read.offset <= offset) else {
                continue;
            };
            reads.drain(..first);
            let skipped = (offset - reads[0].offset).min(reads[0].bytes.len() as u64);
            reads[0] = reads[0].after(skipped as usize);
            for read in reads {
                read.bytes = Bytes::copy_from_slice(&read.bytes);
            }
        }
    }

    fn retain_records(&mut self, keep: impl Fn(&Self, Option<u32>, &Aux) -> bool) {
        let mut records = std::mem::take(&mut self.aux_records);
        records.retain(|(id, aux)| keep(self, self.ring_of(*id), aux));
        self.aux_records = records;
    }
}

fn end(aux: &Aux) -> u64 {
    aux.offset.saturating_add(aux.size)
}

//! A recording that comes in parts, of which each is scanned once.

use std::mem;
use std::path::Path;

use auxtrace_images::Images;
use auxtrace_perf_data::{PerfData, Record, RecordType};

use super::rings::Rings;
use super::{Scan, file_warnings};
use crate::input::{Input, OpenProblem, STDIN, WarningKind};
use crate::sideband::History;
use crate::trace::{Facts, InputKind};

/// What later parts need of earlier ones, apart from their [`History`].
#[derive(Default)]
pub(in crate::input) struct Parts {
    /// Copies of the records that never expire.
    lasting: Vec<PerfData>,
    /// The trace that is not done with.
    pub rings: Rings,
    has_switches: bool,
}

impl Parts {
    /// The input has all of `rings`, and only the facts and changes of `data`. It takes over what
    /// `earlier` knows of processes and kept files.
    pub fn read(
        &mut self,
        data: &PerfData,
        is_last: bool,
        earlier: &mut History,
        images: &mut Images,
    ) -> Result<Input, OpenProblem> {
        let mut input = Input::new(Path::new(STDIN), InputKind::PerfData);
        file_warnings(data).for_each(|warning| input.warn(WarningKind::File(warning.clone())));
        let mut scan = Scan::new(data);
        scan.begin_file(data);
        if !self.lasting.is_empty() {
            scan.rings = mem::take(&mut self.rings);
        }
        scan.changes.resume(earlier, self.has_switches);
        for copy in &self.lasting {
            copy.records().for_each(|record| scan.visit(copy, &record, &mut Facts::default()));
        }
        data.records().for_each(|record| scan.visit(data, &record, &mut input.facts));
        (self.rings, self.has_switches) = (scan.rings.clone(), scan.changes.has_switches());
        if !is_last {
            scan.rings.drop_early_records();
        }
        scan.finish(&mut input, None, images)?;
        if !is_last {
            self.copy_lasting(data)?;
        }
        Ok(input)
    }

    fn copy_lasting(&mut self, data: &PerfData) -> Result<(), OpenProblem> {
        let lasting = data.records().filter(|record| match record.kind() {
            RecordType::AUXTRACE_INFO | RecordType::TIME_CONV => self.lasting.is_empty(),
            RecordType::EVENT_UPDATE => matches!(record.parse(), Ok(Record::KeptFile(_))),
            _ => false,
        });
        let bytes = lasting.map(|record| record.bytes()).collect::<Vec<_>>().concat();
        if !bytes.is_empty() || self.lasting.is_empty() {
            let copy = PerfData::from_records(bytes.into(), data.events());
            self.lasting.push(copy.map_err(OpenProblem::PerfData)?);
        }
        Ok(())
    }
}

//! A report as JSON.

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};

use super::graph::Branch;
use super::table::plain;
use super::{Amount, Key, Owner, Report, Row, SortKey, Totals, View};
use crate::json::{self, Object, Streamed};
use crate::text::escape;

impl Totals {
    pub(super) fn to_json(self) -> Value {
        let mut totals = json!({
            "version": json::VERSION,
            "instructions": self.instructions,
            "time_unit": self.time_base.map(json::time_unit),
            "time": self.time(self.elapsed.traced),
            "time_off": self.time(self.elapsed.off),
            "time_lost": self.time(self.elapsed.lost),
        });
        json::mark_emulated(&mut totals, self.is_emulated);
        totals
    }

    pub(super) fn time(&self, time: u64) -> Option<u64> {
        self.time_base.map(|_| time)
    }
}

impl Report {
    /// Writes one JSON object: the totals, the first `limit` rows, and as many lines of each tree.
    pub fn write_json(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        json::write(out, &Limited { report: self, limit })
    }

    fn row_json(&self, row: &Row) -> Object {
        let Key { function, image, is_inlined, file, line, owner, .. } = &row.key;
        let mut object = Object::new();
        object.set("name", function.as_deref().map(plain));
        object.set("image", image.as_deref().map(plain));
        if self.options.view == View::Inlined {
            object.set("inlined", *is_inlined);
        }
        if self.options.sort.iter().any(|key| key.is_source()) {
            object.set("file", file.as_deref().map(plain));
        }
        if self.options.sorts_by(SortKey::Line) {
            object.set("line", *line);
        }
        self.add_owner(&mut object, owner);
        self.add_numbers(&mut object, row.own, row.total, row.calls);
        object
    }

    fn branch_json(&self, owner: &Owner, branch: &Branch) -> Object {
        let mut object = Object::new();
        object.set("depth", branch.depth);
        object.set("name", plain(&branch.name));
        object.set("image", (!branch.image.is_empty()).then(|| plain(&branch.image)));
        object.set("inferred", branch.is_inferred);
        self.add_owner(&mut object, owner);
        self.add_numbers(&mut object, branch.own, Some(branch.total), branch.calls);
        object
    }

    fn add_owner(&self, object: &mut Object, owner: &Owner) {
        for key in &self.options.sort {
            match key {
                SortKey::Comm => object.set("comm", owner.comm.as_deref().map(escape)),
                SortKey::Process => object.set("pid", owner.pid),
                SortKey::Thread => object.set("tid", owner.tid),
                _ => {}
            }
        }
    }

    fn add_numbers(&self, object: &mut Object, own: Amount, total: Option<Amount>, calls: u64) {
        object.set("instructions", own.instructions);
        object.set("time", self.totals.time(own.time));
        object.set("calls", calls);
        if let Some(total) = total {
            object.set("total_instructions", total.instructions);
            object.set("total_time", self.totals.time(total.time));
        }
    }
}

struct Limited<'a> {
    report: &'a Report,
    limit: usize,
}

impl Serialize for Limited<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { report, limit } = *self;
        let mut object = serializer.serialize_map(None)?;
        for (key, value) in report.totals.to_json().as_object().into_iter().flatten() {
            object.serialize_entry(key, value)?;
        }
        let rows = || report.split_rows(limit).0.iter().map(|row| report.row_json(row));
        object.serialize_entry("functions", &Streamed(rows))?;
        if let View::CallGraph { .. } = report.options.view {
            let branches = || {
                report.graphs.iter().flat_map(|graph| {
                    graph.branches.iter().take(limit).map(|it| report.branch_json(&graph.owner, it))
                })
            };
            object.serialize_entry("call_graph", &Streamed(branches))?;
        }
        object.end()
    }
}

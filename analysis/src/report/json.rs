//! A report as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::graph::Branch;
use super::table::plain;
use super::{Amount, Key, Owner, Report, Row, SortKey, Totals, View};
use crate::json::{self, Document, Object};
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
        let mut document = Document::new(out, &self.totals.to_json(), self.threads)?;
        document.list("functions", self.split_rows(limit).0, |row| self.row_json(row))?;
        if let View::CallGraph { .. } = self.options.view {
            let branches = self.graphs.iter().flat_map(|graph| {
                graph.branches.iter().take(limit).map(|branch| (&graph.owner, branch))
            });
            document.list("call_graph", branches, |(owner, it)| self.branch_json(owner, it))?;
        }
        document.end()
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

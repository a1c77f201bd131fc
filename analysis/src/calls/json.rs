//! Calls as JSON. A key that ends in `_ns` holds nanoseconds or null, never ticks or instructions.

use std::io::{self, Write};

use auxtrace_decode::TimeBase;
use serde_json::{Value, json};

use super::explain::{Cost, Explanation, Finding};
use super::ranking::Call;
use super::tally::Tally;
use super::{Calls, Subject};
use crate::json::{self, Document, Object};
use crate::stacks::FunctionId;
use crate::text::escape;

impl Calls {
    /// Writes one JSON object, with the first `limit` functions.
    pub fn write_json(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        let unit = self.clock.map_or("instructions", |clock| json::time_unit(clock.base));
        let mut head = json!({"version": json::VERSION, "unit": unit});
        json::mark_emulated(&mut head, self.is_emulated);
        let mut document = Document::new(out, &head, self.threads)?;
        let mut clock = Object::new();
        self.set_time(&mut clock, "resolution", self.resolution());
        document.entries(&clock.into())?;
        let rows = self.rows.iter().take(limit);
        document.list("functions", rows, |(id, tally)| self.row_json(*id, tally))?;
        if self.options.slowest > 0 {
            document.list("slowest", self.slowest.iter().enumerate(), |(nth, call)| {
                let mut entry = self.call_json(call);
                if let Some(name) = self.origins.get(nth) {
                    entry.set("recording", escape(name.as_bytes()));
                }
                entry
            })?;
        }
        if !self.triggers.is_empty() {
            document.entry("triggers", &self.triggers_json())?;
        }
        if self.options.explain {
            let explanation = self.explanation.as_ref().map(|it| self.explanation_json(it));
            document.entry("explain", &explanation)?;
        }
        document.end()
    }

    fn set_time(&self, object: &mut Object, stem: &str, time: Option<u64>) {
        let base = self.clock.map(|clock| clock.base);
        object.set([stem, "_ns"].concat(), time.filter(|_| base == Some(TimeBase::Nanoseconds)));
        if base.is_some_and(|base| base != TimeBase::Nanoseconds) {
            object.set([stem, "_ticks"].concat(), time);
        }
    }

    fn named(&self, id: FunctionId) -> Object {
        let mut object = Object::new();
        object.set("name", escape(self.name(id).as_bytes()));
        object.set("image", escape(self.functions[id.index()].image_name().as_bytes()));
        object
    }

    fn row_json(&self, id: FunctionId, tally: &Tally) -> Object {
        let (mut row, times) = (self.named(id), tally.time.figures());
        row.set("calls", tally.calls());
        row.set("cut", tally.cut);
        for (stem, time) in times {
            self.set_time(&mut row, stem, time);
        }
        for (stem, count) in tally.instructions.figures() {
            row.set([stem, "_instructions"].concat(), count);
        }
        let below = times.into_iter().filter(|&(_, time)| self.is_too_short(time));
        row.set("below_resolution", below.map(|(stem, _)| stem).collect::<Value>());
        if self.options.subject != Subject::Everything {
            let octaves = self.lengths(tally).octaves().into_iter();
            let octaves = octaves.map(|(from, calls)| json!({"from": from, "calls": calls}));
            row.set("histogram", octaves.collect::<Value>());
        }
        row
    }

    fn call_json(&self, call: &Call) -> Object {
        let mut entry = self.named(call.function);
        entry.set("tid", call.tid());
        entry.set("instructions", call.length.instructions);
        entry.set("time", self.clock.and(call.time_range()));
        let is_timed = call.start.time != 0;
        self.set_time(&mut entry, "start", is_timed.then_some(call.start.time));
        self.set_time(&mut entry, "duration", is_timed.then_some(call.length.time));
        entry.set("below_resolution", self.is_too_short(is_timed.then_some(call.length.time)));
        entry
    }

    fn explanation_json(&self, it: &Explanation) -> Value {
        let side = |nth: usize| {
            let mut call = Value::from(self.call_json(&it.calls[nth]));
            call["core_to_bus_ratio"] = it.ratios[nth].into();
            call["cpu_taken_by"] = super::takers::json(&it.takers[nth]);
            let causes = it.causes.iter();
            call["spent"] = causes
                .map(|(cause, costs)| (cause.names().0, self.cost_json(costs[nth])))
                .collect();
            call
        };
        let clock = self.clock.filter(|_| it.is_by_time);
        json!({
            "slowest": side(0),
            "typical": side(1),
            "unit": clock.map_or("instructions", |clock| json::time_unit(clock.base)),
            "excess": it.excess,
            "causes": it.findings.iter().map(|finding| self.finding_json(it, finding)).collect::<Value>(),
        })
    }

    fn finding_json(&self, it: &Explanation, finding: &Finding) -> Value {
        let path = self.path(it, finding);
        json!({
            "kind": finding.cause.names().0,
            "path": path.iter().map(|name| escape(name.as_bytes())).collect::<Value>(),
            "excess": finding.excess,
            "slowest": self.cost_json(finding.costs[0]),
            "typical": self.cost_json(finding.costs[1]),
        })
    }

    fn cost_json(&self, cost: Cost) -> Value {
        let mut entry = Object::new();
        entry.set("count", cost.count);
        entry.set("instructions", cost.instructions);
        self.set_time(&mut entry, "duration", Some(cost.time));
        entry.into()
    }
}

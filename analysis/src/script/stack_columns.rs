//! The columns that show calls and last branches.

use std::fmt::Write;

use auxtrace_images::View;
use auxtrace_perf_data::{BranchEntry, List};

use super::fields::Columns;
use super::flags::Flags;
use super::line::{Body, Renderer, put_spaces};
use super::place::Place;
use crate::text::escape;

/// perf's names for `PERF_BR_` types, and then for `PERF_BR_NEW_` types.
const BRANCH_TYPES: &str = " COND UNCOND IND CALL IND_CALL RET SYSCALL SYSRET COND_CALL COND_RET \
    ERET IRQ SERROR NO_TX FAULT_ALGN FAULT_DATA FAULT_INST ARCH_1 ARCH_2 ARCH_3 ARCH_4 ARCH_5";
const EXTENDED_BRANCH_TYPE: u8 = 15;

impl Renderer<'_> {
    /// Whether a branch calls a function of `--graph-function`.
    pub fn opens_graph(&self, view: View, body: &Body<'_>) -> bool {
        let names = &self.options.graph_functions;
        !names.is_empty() && body.flags.has(Flags::CALLS) && {
            let callee = self.place(body.beyond.unwrap_or(view), body.addr);
            callee.symbol().is_some_and(|(symbol, _)| names.iter().any(|name| name == symbol.name))
        }
    }

    /// Writes the function that a branch enters or leaves, and gives where its name starts.
    pub fn put_callee(
        &self,
        out: &mut String,
        columns: Columns,
        (view, source): (View, &Place),
        body: &Body<'_>,
    ) -> usize {
        if columns.has(Columns::DSO) && !columns.has(Columns::of(&[Columns::IP, Columns::ADDR])) {
            let name = source.image_name();
            let padding = self.options.dso_width.saturating_sub(name.len());
            out.extend(["(", &name]);
            put_spaces(out, padding);
            out.push_str(")\t");
        }
        let (start, target) = (out.len(), self.place(body.beyond.unwrap_or(view), body.addr));
        let named = if body.flags.has(Flags::CALLS | Flags::BEGIN) {
            Some(&target)
        } else {
            body.flags.has(Flags::RETURNS | Flags::END).then_some(source)
        };
        if let Some(place) = named.filter(|place| place.address != 0) {
            match place.symbol() {
                Some((symbol, _)) => out.push_str(&escape(symbol.name.as_bytes())),
                None => put!(out, "{:16x}", place.address),
            }
        }
        start
    }

    pub fn put_branch_stack(
        &self,
        out: &mut String,
        columns: Columns,
        view: View,
        entries: List<'_, BranchEntry>,
    ) {
        if !columns.has(Columns::of(&[Columns::BRSTACK, Columns::BRSTACKSYM])) {
            return;
        }
        for BranchEntry { from, to, flags } in entries.iter() {
            if columns.has(Columns::BRSTACK) {
                out.push(' ');
            }
            for address in [from, to] {
                if columns.has(Columns::BRSTACK) {
                    put!(out, "{address:#x}");
                } else {
                    self.place(view, address).put_symbol(out, true);
                }
                if columns.has(Columns::DSO) {
                    put!(out, "({})", self.place(view, address).image_name());
                }
                out.push('/');
            }
            let mark = |is_set, letter| if is_set { letter } else { '-' };
            let prediction = if flags.predicted() { 'P' } else { mark(flags.mispredicted(), 'M') };
            let (inside, aborted) = (mark(flags.in_transaction(), 'X'), mark(flags.aborted(), 'A'));
            let extension = (flags.kind() == EXTENDED_BRANCH_TYPE).then(|| flags.extended_kind());
            let kind = BRANCH_TYPES.split(' ').nth((flags.kind() + extension.unwrap_or(0)).into());
            put!(out, "{prediction}/{inside}/{aborted}/{}/{} ", flags.cycles(), kind.unwrap_or(""));
        }
    }
}

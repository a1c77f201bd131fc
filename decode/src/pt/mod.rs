//! Intel PT: from packets to flow.
//!
//! [`Flow`] is a state machine over the packets of one chunk. Its methods are grouped by subject:
//! `periods` (PSBs and the packet loop), `branches` (TNT, TIP and FUP), `notices` (events that are
//! tied to an instruction), `timing`, `recovery` (errors and gaps), and `fast` (the cached loop).

mod branches;
mod clock;
pub(crate) mod config;
mod crystal;
mod errata;
mod fast;
mod gather;
mod landmarks;
mod notices;
mod periods;
mod reader;
mod recovery;
mod simd;
pub(crate) mod survey;
mod sync;
mod timing;
mod winding;

use auxtrace_isa::Mode;

pub(crate) use self::clock::{TSC_MASK, distance, widen};
pub(crate) use self::landmarks::{Landmark, keeps_time_across, landmarks, landmarks_backwards};
pub(crate) use self::sync::{find_sync, has_time_at_sync, time_at_sync};
pub(crate) use self::winding::time_at_end;

use self::clock::Clock;
use self::config::Config;
use self::errata::Errata;
use self::gather::Gathered;
use self::notices::Notice;
use self::reader::Reader;
use self::recovery::Damage;
use self::timing::CycleMeter;
use crate::engine::Engine;
use crate::engine::plan::Task;
use crate::engine::rules::Rules;
use crate::stream::{Place, Run};

/// What is known about tracing while the engine is not following it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Idle {
    /// It is off until a TIP.PGE.
    Disabled,
    /// It may be on: any address picks it up.
    Lost,
    /// As `Lost`, and the next FUP is no interrupt but the place where packets resume.
    Overflowed,
}

/// The packets so far of an event that takes several.
#[derive(Default)]
struct Pending {
    /// A MODE.Exec and whether it disables interrupts, which take effect at the next address.
    mode: Option<(Mode, bool)>,
    /// A PIP's guest flag, which takes effect at the next address.
    in_guest: Option<bool>,
    /// Events that wait for the address in the next FUP.
    notices: Vec<Notice>,
    /// The FUP of an asynchronous event, until its TIP or TIP.PGD.
    interrupted: Option<u64>,
}

impl Pending {
    fn is_empty(&self) -> bool {
        self.mode.is_none()
            && self.in_guest.is_none()
            && self.notices.is_empty()
            && self.interrupted.is_none()
    }
}

struct Flow<'a, 'e> {
    engine: &'a mut Engine<'e>,
    config: &'a Config,
    run: &'a Run,
    /// The place of the reader's first byte.
    base: Place,
    reader: Reader<'a>,
    /// The reader's position at the packet in hand.
    packet_start: usize,
    /// TIPs up to this position were deferred, and their branches have already used them.
    deferred_until: usize,
    last_ip: u64,
    idle: Idle,
    /// The VMCS that is loaded.
    vmcs: Option<u64>,
    /// Whether a TSC packet may be a guest's.
    may_be_guest: bool,
    /// Whether the last one was, and could not be put on the host's clock.
    is_uncorrected: bool,
    pending: Pending,
    damage: Damage,
    clock: Clock<'a>,
    meter: CycleMeter,
    gathered: Gathered,
}

/// Decodes one chunk.
pub(crate) fn decode(engine: &mut Engine<'_>, task: &Task) {
    let trace = engine.settings.trace;
    let runs = &trace.streams()[task.chunk.stream].runs;
    let run = &runs[task.run];
    // The chunk ends inside the next one's PSB+, and looks beyond it for erratum BDM70.
    let bytes = run.read(task.range.start..task.range.end + 2 * sync::MAX_HEADER_BYTES);
    let errata = Errata::of(trace.pt.cpu);
    engine.locator.set_rules(Rules::Pt);
    let mut flow = Flow {
        engine,
        config: &trace.pt,
        run,
        base: Place { run: task.run, position: task.range.start },
        reader: Reader::new(&bytes, 0, 0, errata),
        packet_start: 0,
        deferred_until: 0,
        last_ip: 0,
        idle: Idle::Lost,
        vmcs: None,
        may_be_guest: false,
        is_uncorrected: false,
        pending: Pending::default(),
        damage: Damage::default(),
        clock: Clock::new(&trace.pt),
        meter: CycleMeter::default(),
        gathered: Gathered::default(),
    };
    let stream = task.chunk.stream;
    if !task.first && flow.engine.is_timed() {
        flow.clock = winding::wound(trace, stream, flow.base, task.floor);
    } else if task.first
        && let Some(run) = task.run.checked_sub(1)
    {
        // So that only a change of frequency is reported after a gap.
        let end = Place { run, position: runs[run].len() };
        flow.clock.ratio = winding::wound(trace, stream, end, task.floor).ratio;
    }
    flow.clock.confine(task.floor, task.ceiling);
    flow.decode_chunk(task);
}

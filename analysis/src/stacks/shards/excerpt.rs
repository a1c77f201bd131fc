//! What the replay may ask of the sideband, copied out by the shards.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use auxtrace_decode::flow::{Chunk, Thread};
use auxtrace_decode::{Shard, Sideband};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::packing::{Packed, Packer};
use crate::Problems;
use crate::stacks::history::{History, code_at};
use crate::stacks::log::{Moves, Then};
use crate::stacks::turns::Turns;
use crate::stacks::{Log, Track};

/// The code at one address during one pause, in which it changed.
#[derive(Serialize, Deserialize)]
struct Remap {
    /// From when on which image and offset were there.
    steps: Vec<(u64, Option<(usize, u64)>)>,
    until: u64,
}

impl Remap {
    /// Whether it covers `pause`, and differs at its ends.
    fn shows_change(&self, pause: &Range<u64>) -> bool {
        let code = |time| self.steps.iter().rfind(|step| step.0 <= time).map(|step| step.1);
        pause.end <= self.until && code(pause.start).is_some_and(|it| Some(it) != code(pause.end))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Excerpt {
    /// Each one's process and time.
    execs: BTreeSet<(i32, u64)>,
    /// By the address at which the track was to resume.
    remaps: BTreeMap<(Track, u64), Vec<Remap>>,
    /// A pause may span any shards, so these are just dealt out: each has a run of each thread's.
    absences: Vec<Packed>,
}

impl Excerpt {
    pub fn append(&mut self, next: Self) {
        self.execs.extend(next.execs);
        for (key, more) in next.remaps {
            self.remaps.entry(key).or_default().extend(more);
        }
        self.absences.extend(next.absences);
    }

    /// `None` if it is damaged.
    pub fn open(&self) -> Option<impl History> {
        let mut absences = FxHashMap::<i32, Vec<_>>::default();
        for shard in &self.absences {
            shard.read(|from| {
                let own = absences.entry(from.take()?).or_default();
                for _ in from.indices()? {
                    own.push(from.time()?..from.time()?);
                }
                Some(())
            })?;
        }
        Some(Opened { excerpt: self, absences })
    }
}

struct Opened<'a> {
    excerpt: &'a Excerpt,
    /// By thread id.
    absences: FxHashMap<i32, Vec<Range<u64>>>,
}

impl History for Opened<'_> {
    fn has_exec(&self, thread: Thread, time: Range<u64>) -> bool {
        let next = self.excerpt.execs.range((thread.pid, time.start)..).next();
        next.is_some_and(|&exec| exec < (thread.pid, time.end))
    }

    fn is_remapped(&self, track: &Track, address: u64, pause: Range<u64>) -> bool {
        let remaps = self.excerpt.remaps.get(&(*track, address));
        remaps.is_some_and(|all| all.iter().any(|remap| remap.shows_change(&pause)))
    }

    fn switched_out(&self, thread: Thread, time: Range<u64>) -> Vec<Range<u64>> {
        let all = self.absences.get(&thread.tid).map_or(&[][..], Vec::as_slice);
        let later = all[all.partition_point(|it| it.end <= time.start)..].iter();
        let within = later.take_while(|it| it.start < time.end);
        within.map(|it| it.start.max(time.start)..it.end.min(time.end)).collect()
    }
}

/// Makes one shard's excerpt.
///
/// Another shard's burst may end a pause, but no later than the track's next burst in this one.
pub(super) struct Copyist<'a> {
    /// A log's work is the start of its chunk.
    turns: Turns<u64>,
    /// The address at which each track is to resume, and since when.
    paused: FxHashMap<Track, (u64, u64)>,
    sideband: &'a Sideband,
    excerpt: Excerpt,
}

impl<'a> Copyist<'a> {
    pub fn new(sideband: &'a Sideband) -> Self {
        let (turns, paused, excerpt) = Default::default();
        Self { turns, paused, sideband, excerpt }
    }

    pub fn join(&mut self, chunk: &Chunk, moves: Moves) {
        let log = Log { work: chunk.start_time, moves, problems: Problems::default() };
        self.turns.join(log, chunk.horizon, |log, burst| {
            let segments = &log.moves.segments[burst.segments.clone()];
            let arrival = segments.iter().find_map(|segment| match segment.then {
                Then::Arrive { at, .. } => Some(at.time),
                _ => None,
            });
            if let Some((arrival, last)) = arrival.zip(segments.last())
                && let Then::Pause { resumes_at, at, .. } = last.then
                && let Some(pause) = self.paused.insert(burst.track, (resumes_at, at.time))
            {
                let until = arrival.max(burst.start.time).max(log.work);
                self.excerpt.copy_code(self.sideband, burst.track, pause, until);
            }
        });
    }

    /// It has the absences too, if it is told which shard it is.
    pub fn finish(self, shard: Option<Shard>) -> Excerpt {
        let Self { paused, sideband, mut excerpt, .. } = self;
        let processes: BTreeSet<_> = paused.keys().filter_map(|it| Some(it.thread?.pid)).collect();
        excerpt.execs.extend(sideband.execs().filter(|(pid, _)| processes.contains(pid)));
        for (track, pause) in paused {
            excerpt.copy_code(sideband, track, pause, u64::MAX - 1);
        }
        excerpt.absences.extend(shard.map(|shard| absences(sideband, shard)));
        excerpt
    }
}

impl Excerpt {
    fn copy_code(&mut self, sideband: &Sideband, track: Track, pause: (u64, u64), until: u64) {
        let ((address, since), context) = (pause, track.context());
        let view = |time| (time, sideband.view(&context, time));
        if address == 0 || !sideband.is_timed() || view(since).1.valid_until() > until {
            return;
        }
        let views = std::iter::successors(Some(view(since)), |&(time, last)| {
            (time < last.valid_until() && last.valid_until() <= until)
                .then(|| view(last.valid_until()))
        });
        let mut steps = Vec::new();
        for (time, view) in views {
            let code = code_at(sideband, view, address).map(|(image, at)| (image.index(), at));
            if steps.last().is_none_or(|&(_, last)| last != code) {
                steps.push((time, code));
            }
        }
        if steps.len() > 1 {
            self.remaps.entry((track, address)).or_default().push(Remap { steps, until });
        }
    }
}

fn absences(sideband: &Sideband, shard: Shard) -> Packed {
    let mut to = Packer::default();
    for tid in sideband.switched_threads().collect::<BTreeSet<_>>() {
        let all: Vec<_> = sideband.switched_out(Thread { pid: -1, tid }, 0..u64::MAX).collect();
        let border = |shards: u32| all.len() * shards as usize / shard.count() as usize;
        let own = &all[border(shard.number() - 1)..border(shard.number())];
        if !own.is_empty() {
            to.put((tid, own.len()));
            own.iter().flat_map(|it| [it.start, it.end]).for_each(|time| to.time(time));
            to.end_item();
        }
    }
    to.finish()
}

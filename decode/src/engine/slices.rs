//! Keeps track of who is running and when, and of whether the consumer asked to see it.

use super::Engine;
use crate::flow::{Chunk, Context, Event, GapCause, Time};

#[derive(Default)]
pub(crate) struct Slice {
    pub stream: usize,
    pub context: Context,
    /// The time that flow has reached.
    pub now: Time,
    /// From this time on, the thread or its mappings may be others.
    pub deadline: u64,
    /// Whether the consumer is being told about flow.
    pub selected: bool,
    /// False while a chunk is still catching up with its predecessor.
    pub open: bool,
    /// When the selection's verdict on the time next changes.
    selection_edge: u64,
    /// What precedes this time was reported with an earlier instalment.
    unheard_from: u64,
}

impl Engine<'_> {
    /// Whether paths must be cut where the clock steps.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.tells_time || self.settings.selects_by_time
    }

    /// Forgets the previous chunk. The consumer hears nothing until [`open`](Self::open).
    pub fn begin_chunk(&mut self, chunk: &Chunk) {
        let thread = self.settings.trace.streams()[chunk.stream].thread();
        self.slice = Slice {
            stream: chunk.stream,
            context: Context { thread, ..Context::default() },
            now: Time { ns: chunk.start_time, ..Time::default() },
            unheard_from: self.settings.trace.instalment().map_or(0, |it| it.from),
            ..Slice::default()
        };
        (self.following, self.instructions) = (false, 0);
        self.stack.clear();
        self.locator.set_mode(None);
        self.resting = (0, super::graph::NONE);
        self.consumer.on_chunk(chunk);
    }

    /// Tells the consumer where things stand, and from then on what happens.
    pub fn open(&mut self) {
        self.slice.open = true;
        self.apply_selection();
    }

    pub fn report(&mut self, event: &Event) {
        if self.slice.selected {
            let now = self.slice.now;
            self.flush().on_event(event, now);
        }
    }

    /// `until` is the counter's value at which trace resumes.
    pub fn report_gap(&mut self, cause: GapCause, offset: u64, until: Option<u64>) {
        // A loss can become known long after the flow before it.
        let gap = (self.slice.stream, offset);
        if self.settings.trace.instalment().is_some_and(|it| it.fresh_gaps.contains(&gap)) {
            self.slice.unheard_from = 0;
            self.apply_selection();
        }
        let since = Some(self.slice.now.ns).filter(|&since| since != 0);
        let length = until
            .zip(since)
            .and_then(|(until, since)| self.settings.time_of(until).checked_sub(since));
        self.report(&Event::Gap { cause, offset, ip: self.position(), length });
    }

    #[inline]
    pub fn set_time(&mut self, now: Time) {
        if now == self.slice.now {
            return;
        }
        self.slice.now = now;
        let was_selected = self.slice.selected;
        if now.ns >= self.slice.selection_edge {
            self.apply_selection();
        }
        if self.tells_time && was_selected && self.slice.selected {
            self.flush().on_time(now);
        }
    }

    pub fn set_context(&mut self, context: Context) {
        if context == self.slice.context {
            return;
        }
        let leaves_guest = self.slice.context.in_guest && !context.in_guest;
        self.slice.context = context;
        let was_selected = self.slice.selected;
        // Only this tells an exit from an interrupt, so it is said even if the host is not selected.
        if leaves_guest {
            self.report(&Event::Context(context));
        }
        self.apply_selection();
        if was_selected && !leaves_guest {
            self.report(&Event::Context(context));
        }
    }

    /// Turns to the thread and the mappings of `time`, and returns `context` with that thread.
    /// Without `may_switch` the thread stays: no other can take over while user code runs.
    pub fn follow_sideband(
        &mut self,
        mut context: Context,
        time: u64,
        may_switch: bool,
    ) -> Context {
        let trace = self.settings.trace;
        let time = if self.settings.uses_sideband_time() { time } else { u64::MAX };
        let mut next_switch = u64::MAX;
        if let Some(cpu) = trace.streams()[self.slice.stream].cpu()
            && may_switch
        {
            let (thread, until) = trace.sideband().thread_on(cpu, time);
            (context.thread, next_switch) = (thread.or(context.thread), until);
        }
        if !context.in_guest {
            context.guest_thread = None;
        } else if may_switch || context.guest_thread.is_none() {
            let (thread, until) = trace.sideband().guest_thread(&context, time);
            (context.guest_thread, next_switch) = (thread, until.min(next_switch));
        }
        let view = trace.sideband().view(&context, time);
        self.locator.set_view(view, trace.sideband().is_apart(&context));
        self.slice.deadline = view.valid_until().min(next_switch);
        context
    }

    #[cold]
    fn apply_selection(&mut self) {
        let (selection, slice) = (&self.settings.selection, &mut self.slice);
        slice.selection_edge = selection.next_edge(slice.now.ns);
        let instalment = self.settings.trace.instalment();
        let is_deferred = instalment.is_some_and(|it| it.defers(slice.now.ns));
        let is_due = slice.now.ns >= slice.unheard_from;
        let border =
            if is_due { instalment.and_then(|it| it.until) } else { Some(slice.unheard_from) };
        if is_deferred {
            // Its chunk just ends here, and the next instalment goes on with it.
            self.flush();
            self.slice.selected = false;
            return;
        }
        slice.selection_edge = slice.selection_edge.min(border.unwrap_or(u64::MAX));
        let wanted = slice.open
            && is_due
            && (selection.has_thread(slice.context.thread)
                || selection.has_thread(slice.context.guest_thread))
            && selection.has_machine(slice.context.in_guest, slice.context.vmcs)
            && selection.has_time(slice.now.ns);
        if wanted == slice.selected {
            return;
        }
        self.report(&Event::Deselected);
        self.slice.selected = wanted;
        self.report(&Event::Context(self.slice.context));
        if self.tells_time && wanted {
            let now = self.slice.now;
            self.flush().on_time(now);
        }
        if let Some(ip) = self.position() {
            self.report(&Event::Continue { ip });
        }
    }
}

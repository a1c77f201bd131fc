//! Puts lines on a chunk's page, under the head of the moment.

use std::borrow::Cow;

use auxtrace_decode::flow::{Chunk, Context};
use auxtrace_images::View;

use super::Plan;
use super::fields::Columns;
use super::layout::Layout;
use super::line::{
    Body, NOBODY, Origin, Renderer, comm_text, put_fault, put_gap, put_owner, put_spaces,
};
use super::listing::{Form, Shape, Subject};
use super::merge::Page;
use super::snippet::Snippet;
use super::synth::Fault;
use super::tail::Starts;
use crate::stacks::Track;
use crate::text::elapsed;

const USUAL_HEAD: usize = 64;
const USUAL_BODY: usize = 128;

pub(super) struct Pen<'a> {
    plan: &'a Plan<'a>,
    renderer: Renderer<'a>,
    pub page: Page,
    /// How many of the chunk's instructions precede the next line.
    pub instructions: u64,
    starts: &'a Starts,
    chunk: Option<Chunk>,
    /// This thread's lines are wanted from this time on.
    start: u64,
    context: Context,
    origin: Origin,
    comm: Cow<'a, str>,
    view: View,
    /// The code that a VM entry or exit would lead to.
    pub beyond: View,
    /// When the name or the address space next changes.
    valid_until: u64,
    /// Whether this thread's lines are wanted.
    is_down: bool,
    /// The head of branches and instructions. It lacks its time until a line needs it.
    head: String,
    owner_len: usize,
    /// Padding follows.
    head_len: usize,
    has_time: bool,
    line: String,
}

impl<'a> Pen<'a> {
    pub fn new(plan: &'a Plan<'a>, starts: &'a Starts) -> Self {
        let view = plan.trace.sideband().view(&Context::default(), 0);
        Self {
            plan,
            renderer: plan.renderer(),
            page: Page::default(),
            instructions: 0,
            starts,
            chunk: None,
            start: 0,
            context: Context::default(),
            origin: Origin::on_host(NOBODY, None, 0),
            comm: Cow::default(),
            view,
            beyond: view,
            valid_until: 0,
            is_down: false,
            head: String::new(),
            owner_len: 0,
            head_len: 0,
            has_time: false,
            line: String::new(),
        }
    }

    #[inline]
    pub fn is_down(&self) -> bool {
        self.is_down
    }

    #[inline]
    pub fn view(&self) -> View {
        self.view
    }

    pub fn begin_page(&mut self, chunk: &Chunk, page: Page) {
        (self.page, self.has_time) = (page, false);
        (self.chunk, self.instructions) = (Some(*chunk), 0);
        self.origin.cpu = self.plan.trace.streams()[chunk.stream].cpu();
    }

    pub fn set_context(&mut self, context: Context, time: u64) {
        (self.context, self.origin.time) = (context, time);
        let machine = context.thread.unwrap_or(NOBODY).pid;
        self.origin.vcpu =
            context.in_guest.then(|| (machine, self.vcpu_number(context).unwrap_or(-1)));
        self.origin.time_is_uncorrected = context.time_is_uncorrected;
        if let Some(chunk) = self.chunk.filter(|_| self.plan.options.last.is_some()) {
            let track = Track::of(&context, chunk.stream);
            self.start = self.starts.time(&track, &chunk);
            self.page.listing.owners.push((self.page.bytes.len(), track));
        }
        self.consult_sideband();
    }

    /// Numbering the vCPUs takes a pass over the trace, so it is done only for their column.
    fn vcpu_number(&self, context: Context) -> Option<i32> {
        let layouts = [&self.plan.layouts.branches, &self.plan.layouts.synth];
        let is_shown = layouts.iter().any(|layout| layout.columns.has(Columns::VCPU));
        let vcpu = is_shown.then(|| self.plan.trace.guests().vcpu(context.vmcs))??;
        Some(vcpu.number.cast_signed())
    }

    #[inline]
    pub fn set_time(&mut self, time: u64) {
        if time != self.origin.time {
            (self.origin.time, self.has_time) = (time, false);
            if time >= self.valid_until {
                self.consult_sideband();
            }
        }
    }

    fn consult_sideband(&mut self) {
        let time = if self.plan.follows_sideband { self.origin.time } else { u64::MAX };
        let scene = self.renderer.sideband.scene(&self.context, time);
        let mut other = self.context;
        (other.in_guest, other.guest_thread) = (!other.in_guest, None);
        self.beyond = self.renderer.sideband.view(&other, time);
        self.origin.thread = scene.thread.unwrap_or(NOBODY);
        self.comm = comm_text(self.origin.thread, scene.comm);
        (self.view, self.valid_until) = (scene.view, scene.valid_until);
        let is_early = self.origin.time < self.start;
        if is_early {
            self.valid_until = self.valid_until.min(self.start);
        }
        self.is_down = !is_early && self.renderer.admits_comm(&self.comm);
        self.head.clear();
        put_owner(&mut self.head, &self.plan.layouts.branches, &self.comm, self.origin);
        (self.owner_len, self.has_time) = (self.head.len(), false);
    }

    /// Writes a line of a branch or an instruction for each body.
    #[inline]
    pub fn put_bodies<'b>(&mut self, bodies: impl ExactSizeIterator<Item = Snippet<'b>>) {
        if !self.has_time && bodies.len() != 0 {
            self.complete_head();
        }
        let head = Snippet::new(self.head.as_bytes(), 0..self.head_len);
        for body in bodies {
            head.append_to::<USUAL_HEAD>(&mut self.page.bytes);
            body.append_to::<USUAL_BODY>(&mut self.page.bytes);
        }
    }

    #[inline(never)]
    fn complete_head(&mut self) {
        self.head.truncate(self.owner_len);
        self.renderer.put_time(&mut self.head, &self.plan.layouts.branches, self.origin);
        self.page.begin_run(self.origin.time);
        (self.head_len, self.has_time) = (self.head.len(), true);
        put_spaces(&mut self.head, USUAL_HEAD);
    }

    /// The same, and lists each line. The instructions count from the start of their path.
    #[inline]
    pub fn put_listed<'b>(
        &mut self,
        bodies: impl Iterator<Item = Snippet<'b>>,
        shapes: &[(Shape, u32)],
    ) {
        for (body, &(shape, nth)) in bodies.zip(shapes) {
            self.put_bodies(std::iter::once(body));
            let (end, after) = (self.page.bytes.len(), self.instructions + u64::from(nth));
            self.page.listing.add_line(end, shape, after);
        }
    }

    pub fn put(&mut self, layout: &Layout, body: &Body<'_>) {
        if !self.is_down {
            return;
        }
        self.line.clear();
        if self.plan.makes_text {
            self.renderer.put_head(&mut self.line, layout, &self.comm, self.origin);
        }
        let body = body.across(self.beyond);
        if let Some(kind) = layout.deferred {
            self.defer(Subject::Event(kind), self.origin, &body);
        } else if let Some(shape) = self.renderer.put_body(&mut self.line, layout, self.view, &body)
        {
            self.put_line(shape);
        }
    }

    /// Asks for the stack of a recorded sample.
    pub fn put_probe(&mut self, probe: usize) {
        self.line.clear();
        self.defer(Subject::Probe(probe), self.origin, &Body::default());
    }

    /// Ends the line with a byte that holds the sample's place in the page.
    fn defer(&mut self, subject: Subject, origin: Origin, body: &Body<'_>) {
        self.line.push('\n');
        let form = self.page.listing.add_sample(subject, origin, self.view, body);
        self.put_line(form.into());
    }

    pub fn put_fault(&mut self, ip: Option<u64>, fault: Fault<'static>) {
        let (origin, ip) = (self.begin_notice(), ip.unwrap_or(0));
        if self.plan.makes_text {
            put_fault(&mut self.line, origin, ip, fault);
            self.end_notice();
        } else {
            self.defer(Subject::Fault(fault), origin, &Body { ip, ..Body::default() });
        }
    }

    pub fn put_gap(&mut self, ip: Option<u64>, length: Option<u64>, reason: &str) {
        let origin = self.begin_notice();
        let length = length.map(|time| elapsed(time, self.plan.trace.time_base()));
        let length = length.as_deref().unwrap_or("an unknown time");
        put_gap(&mut self.line, origin, ip.unwrap_or(0), length, reason);
        self.end_notice();
    }

    fn begin_notice(&mut self) -> Origin {
        self.line.clear();
        Origin { time: if self.plan.is_timed { self.origin.time } else { 0 }, ..self.origin }
    }

    fn end_notice(&mut self) {
        if self.origin.time >= self.start {
            self.put_line(Form::Notice.into());
        }
    }

    fn put_line(&mut self, shape: Shape) {
        self.page.begin_run(self.origin.time);
        self.page.bytes.extend_from_slice(self.line.as_bytes());
        if self.plan.lists_lines {
            self.page.listing.add_line(self.page.bytes.len(), shape, self.instructions);
        }
    }
}

//! The options of `auxtrace record`, in perf's spelling.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use auxtrace_capture::{
    ByteSize, CallGraph, CpuList, Frequency, Options, RingSizes, Snapshot, SwitchOutput,
};
use auxtrace_emulate::qemu;

use crate::values;

#[derive(clap::Args, Debug)]
#[command(args_override_self = true, after_help = super::AFTER_HELP)]
pub struct Args {
    /// The program to run, and its arguments; with -a, -C, -p or -t, it says how long to record
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    /// Print only warnings and errors
    #[arg(short, long)]
    pub quiet: bool,

    /// Afterwards, pack the recording with its code into FILE [default: OUTPUT.tar.zst]
    #[arg(long, value_name = "FILE", require_equals = true, help_heading = "Output")]
    #[expect(clippy::option_option, reason = "it is how clap spells an optional value")]
    pub archive: Option<Option<PathBuf>>,

    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    events: Events,
    #[command(flatten)]
    limits: super::bounds::Limits,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    triggers: super::triggers::Triggers,
    #[command(flatten)]
    output: Saving,
    #[command(flatten)]
    emulation: Emulation,
    #[command(flatten)]
    always: Always,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "What to trace")]
struct Target {
    /// Everything, on every CPU
    #[arg(short, long)]
    all_cpus: bool,

    /// Everything on these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Option<CpuList>,

    /// These running processes
    #[arg(short, long, value_delimiter = ',', value_parser = values::within::<i32>(1..))]
    pid: Vec<i32>,

    /// These running threads
    #[arg(short, long, value_delimiter = ',', value_parser = values::within::<i32>(1..))]
    tid: Vec<i32>,

    /// Everything in this control group, such as system.slice/nginx.service
    #[arg(short = 'G', long)]
    cgroup: Option<PathBuf>,

    /// Use a ring for each thread instead of each CPU; new threads are not followed
    #[arg(long)]
    per_thread: bool,

    /// Do not follow new threads and children
    #[arg(short = 'i', long)]
    no_inherit: bool,

    /// Give up on the mappings of a running process after this long [default: 500]
    #[arg(long, value_name = "MS", value_parser = milliseconds)]
    proc_map_timeout: Option<Duration>,
}

fn milliseconds(text: &str) -> Result<Duration, &'static str> {
    let time = auxtrace_text::duration_in(text, Duration::from_millis(1));
    time.ok_or("expected milliseconds, or a time such as 2s")
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Events")]
#[expect(
    clippy::doc_markdown,
    clippy::struct_excessive_bools,
    reason = "these are switches and help"
)]
struct Events {
    // First, since parsing takes each value and its place away.
    #[command(flatten)]
    filter_places: super::filter_places::FilterPlaces,

    /// intel_pt/TERMS/uk, cs_etm/@SINK,TERMS/uk, cpu-clock, sched:sched_switch... [default: the
    /// trace hardware]
    #[arg(short, long)]
    event: Vec<String>,

    /// Trace only this code, such as 'filter main @ ./program'; after a tracepoint, record only
    /// these hits, such as 'prev_pid == 1'
    #[arg(long)]
    filter: Vec<String>,

    /// Trace KVM guests; without --host, only them
    #[arg(long)]
    guest: bool,

    /// Trace the host; without --guest, only it
    #[arg(long)]
    host: bool,

    /// Take this many samples a second, or `max`
    #[arg(short = 'F', long, value_name = "HZ")]
    freq: Option<Frequency>,

    /// Take a sample every so many events
    #[arg(short, long, conflicts_with = "freq", value_parser = values::within::<u64>(1..))]
    count: Option<u64>,

    /// Give samples call stacks, from frame pointers
    #[arg(short = 'g')]
    frame_pointers: bool,

    /// Give samples call stacks: fp, dwarf or dwarf,SIZE
    #[arg(long, value_name = "MODE")]
    call_graph: Option<CallGraph>,

    /// Put the latest trace in each sample, instead of saving all of it [default: 4K]
    #[arg(long, value_name = "SIZE", num_args = 0..=1, require_equals = true)]
    #[expect(clippy::option_option, reason = "clap's way to make the value optional")]
    aux_sample: Option<Option<ByteSize>>,

    /// Drop the samples of the recorder itself
    #[arg(long)]
    exclude_perf: bool,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Rings and buffers")]
struct Memory {
    /// The size of each ring: a power of two, in pages or with a unit, such as 512K,4M or ,64M
    #[arg(short, long, value_name = "DATA[,AUX]")]
    mmap_pages: Option<RingSizes>,

    /// The size of the buffer between the rings and the file
    #[arg(long, value_name = "SIZE")]
    user_buffer_size: Option<ByteSize>,

    /// Never cut user stacks to 1 KB when that buffer runs low
    #[arg(long)]
    no_cut_samples: bool,

    /// Keep only the latest trace; save it on SIGUSR2, on a crash and, with -Se, at exit
    #[arg(short = 'S', long, value_name = "[e][SIZE]", num_args = 0..=1, require_equals = true)]
    #[expect(clippy::option_option, reason = "clap's way to make the value optional")]
    snapshot: Option<Option<Snapshot>>,

    /// Keep only the latest samples; save them on SIGUSR2 and at exit
    #[arg(long)]
    overwrite: bool,

    /// Keep the latest SIZE of everything in ordinary memory; save it on SIGUSR2 and at exit
    #[arg(long, value_name = "SIZE")]
    history: Option<ByteSize>,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Output")]
struct Saving {
    /// The file to write, or - for standard output; an earlier one is kept as FILE.old
    #[arg(short = 'o', long = "output", value_name = "FILE", default_value = "perf.data")]
    path: PathBuf,

    /// Make FILE a folder, with the kernel's code and each change to it
    #[arg(long, conflicts_with = "emulate")]
    kcore: bool,

    /// Copy at most SIZE of containers', deleted and JIT files into each file [default: 1G]
    #[arg(long, value_name = "SIZE")]
    keep_files: Option<ByteSize>,

    /// Copy none of them
    #[arg(long, conflicts_with = "keep_files")]
    no_keep_files: bool,

    /// Compress records with zstd; trace stays as it is, as perf requires [default: 1]
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "1", value_parser = values::within::<i32>(0..=22))]
    compression_level: Option<i32>,

    /// Write FILE.TIMESTAMP, and begin another on SIGUSR2, at a size (100M) or after a time (30s)
    #[arg(long, value_name = "signal|SIZE|TIME", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "signal")]
    switch_output: Option<SwitchOutput>,

    /// Keep only the latest N of those files
    #[arg(long, value_name = "N", requires = "switch_output")]
    #[arg(value_parser = values::within::<usize>(1..))]
    switch_max_files: Option<usize>,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Without trace hardware")]
struct Emulation {
    /// Run the program under QEMU: its control flow is exact, and its time is a model
    #[arg(long)]
    emulate: bool,

    /// Where the program's loader and libraries are, such as /usr/aarch64-linux-gnu
    #[arg(long, value_name = "DIR", requires = "emulate")]
    sysroot: Option<PathBuf>,

    /// The emulator [default: qemu-ARCH on the PATH]
    #[arg(long, value_name = "FILE", requires = "emulate")]
    qemu: Option<PathBuf>,

    /// The processor to emulate: QEMU's -cpu
    #[arg(long, value_name = "MODEL", requires = "emulate")]
    qemu_cpu: Option<String>,

    /// Make the program's random bytes repeatable: QEMU's -seed
    #[arg(long, value_name = "N", requires = "emulate")]
    #[arg(value_parser = values::number::<u64>)]
    qemu_seed: Option<u64>,

    /// Read QEMU's execution log, even if it would load the faster plugin
    #[arg(long, requires = "emulate")]
    qemu_log: bool,
}

impl Args {
    /// How to emulate, if that was asked for.
    pub fn emulator(&self) -> Option<qemu::Options> {
        let given = &self.emulation;
        let mut options = qemu::Options::default();
        options.qemu.clone_from(&given.qemu);
        options.sysroot.clone_from(&given.sysroot);
        options.cpu.clone_from(&given.qemu_cpu);
        (options.seed, options.force_log) = (given.qemu_seed, given.qemu_log);
        given.emulate.then_some(options)
    }
}

/// perf's options that ask for what happens here anyway.
#[derive(clap::Args, Debug)]
struct Always {
    #[arg(short = 'N', long, hide = true)]
    no_buildid_cache: bool,
    #[arg(short = 'T', long, hide = true)]
    timestamp: bool,
    #[arg(long, hide = true)]
    no_bpf_event: bool,
}

impl From<Args> for Options {
    fn from(Args { command, target, events, limits, memory, triggers, output, .. }: Args) -> Self {
        let mut options = Self::default();
        options.target.command = command;
        options.target.all_cpus = target.all_cpus;
        options.target.cpus = target.cpu;
        options.target.cgroup = target.cgroup;
        options.bounds = limits.into();
        options.target.pids = target.pid;
        options.target.tids = target.tid;
        options.target.per_thread = target.per_thread;
        options.target.no_inherit = target.no_inherit;
        options.proc_map_timeout = target.proc_map_timeout.unwrap_or(options.proc_map_timeout);
        options.events = events.event;
        options.filters = events.filter;
        options.filter_places = events.filter_places.0;
        options.guest = events.guest;
        options.host = events.host;
        options.frequency = events.freq;
        options.period = events.count;
        options.call_graph =
            events.call_graph.or(events.frame_pointers.then_some(CallGraph::FramePointers));
        options.aux_sample = events.aux_sample.map(|size| size.unwrap_or(Self::DEFAULT_AUX_SAMPLE));
        options.exclude_perf = events.exclude_perf;
        options.ring_sizes = memory.mmap_pages.unwrap_or_default();
        options.user_buffer_size = memory.user_buffer_size;
        options.cut_samples = !memory.no_cut_samples;
        options.snapshot = memory.snapshot.map(Option::unwrap_or_default);
        options.overwrite = memory.overwrite;
        options.history = memory.history;
        triggers.apply(&mut options);
        options.kcore = output.kcore;
        options.keep_files =
            output.keep_files.or(options.keep_files).filter(|_| !output.no_keep_files);
        options.output = output.path;
        options.compression = output.compression_level.filter(|&level| level > 0);
        options.switch_output = output.switch_output;
        options.switch_max_files = output.switch_max_files;
        options
    }
}

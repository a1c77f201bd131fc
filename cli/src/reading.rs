//! The arguments that every reading command takes.

mod live;
mod session;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use auxtrace_decode::vm::TscOffset;
use auxtrace_decode::{
    AddressRange, Archive, CpuModel, ElfFile, GuestData, OpenError, OpenOptions, OpenProblem,
    RawFile, Selection, Stores, TimeRanges, Trace, WarningKind,
};

pub use self::live::Piped;
use self::session::SearchReport;
pub use self::session::Session;
use crate::exit::note;
use crate::machines::Machines;
use crate::{output, progress, values, warn};

const CODE: &str = "Finding code";
const RAW: &str = "Describing a raw trace, as to ptxed";
const GUESTS: &str = "Guests";
const SELECTED: &str =
    "a copy holds the whole trace, so it cannot be selected from; leave that option out";
pub const SELECTION: &str = "Selecting";
/// Unless there are more cores. Idle threads search each other for work, so thousands take minutes.
const MOST_JOBS: usize = 256;

#[derive(clap::Args, Debug)]
pub struct Reading {
    /// A perf.data file or folder, raw PT bytes, an LLDB bundle, an Arm snapshot or an archive;
    /// a file may be compressed; - for standard input [default: perf.data]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// An input, as perf spells it
    #[arg(short, long, value_name = "INPUT")]
    input: Vec<PathBuf>,

    /// Decode on N threads; the output is the same [default: one for each core]
    #[arg(short, long, value_name = "N")]
    #[arg(value_parser = values::above_zero)]
    jobs: Option<NonZeroUsize>,

    /// Exit with status 3 if the trace has gaps or decode errors
    #[arg(long)]
    pub strict: bool,

    /// Look for the traced files under DIR
    #[arg(long, value_name = "DIR", help_heading = CODE)]
    symfs: Option<PathBuf>,

    /// The kernel, as it was linked
    #[arg(short = 'k', long, value_name = "FILE", help_heading = CODE)]
    vmlinux: Option<PathBuf>,

    /// A copy of /proc/kallsyms; under that name, kcore and modules beside it count too
    #[arg(long, value_name = "FILE", help_heading = CODE)]
    kallsyms: Option<PathBuf>,

    /// perf's cache of files by build ID [default: ~/.debug]
    #[arg(long, value_name = "DIR", help_heading = CODE)]
    buildid_dir: Option<PathBuf>,

    /// Look for the traced files in what `perf archive` wrote [default: INPUT.tar.bz2]
    #[arg(long, value_name = "FILE", help_heading = CODE)]
    perf_archive: Vec<PathBuf>,

    /// Load an ELF file with its lowest segment at BASE, or where it was linked
    #[arg(long, value_name = "FILE[:BASE]", help_heading = CODE)]
    elf: Vec<ElfFile>,

    /// Load the bytes FROM up to TO of a file at BASE
    #[arg(long, value_name = "FILE[:FROM[-TO]]:BASE", help_heading = CODE)]
    raw: Vec<RawFile>,

    /// The processor that made the trace, whose errata are then worked around
    #[arg(long, value_name = "FAMILY/MODEL/STEPPING", help_heading = RAW)]
    cpu_model: Option<CpuModel>,

    /// An MTC packet came every 2^N crystal ticks
    #[arg(long, value_name = "N", value_parser = values::within::<u8>(0..=15), help_heading = RAW)]
    mtc_freq: Option<u8>,

    /// The nominal core-to-bus ratio
    #[arg(long, value_name = "N", value_parser = values::within::<u8>(1..=255), help_heading = RAW)]
    nom_freq: Option<u8>,

    /// The denominator of the TSC-to-crystal ratio
    #[arg(long = "cpuid-0x15.eax", value_name = "N", requires = "numerator")]
    #[arg(value_parser = values::within::<u32>(1..), help_heading = RAW)]
    denominator: Option<u32>,

    /// Its numerator
    #[arg(long = "cpuid-0x15.ebx", value_name = "N", requires = "denominator")]
    #[arg(value_parser = values::within::<u32>(1..), help_heading = RAW)]
    numerator: Option<u32>,

    /// An address filter limited tracing to the code from FIRST to LAST
    #[arg(long, value_name = "FIRST-LAST", help_heading = RAW)]
    filter_range: Vec<AddressRange>,

    /// A guest's TSC minus the host's, for these VMCSs or for all, in place of what is learnt
    #[arg(long, value_name = "OFFSET[:VMCS,...]", allow_hyphen_values = true, help_heading = GUESTS)]
    tsc_offset: Vec<TscOffset>,

    /// Guests run code that their hypervisor process has mapped, at the same addresses
    #[arg(long, help_heading = GUESTS)]
    guest_code: bool,

    /// The guests' kernel, as it was linked
    #[arg(long, value_name = "FILE", help_heading = GUESTS)]
    guestvmlinux: Option<PathBuf>,

    /// A copy of the guest's /proc/kallsyms; under that name, kcore and modules beside it count too
    #[arg(long, value_name = "FILE", help_heading = GUESTS)]
    guestkallsyms: Option<PathBuf>,

    /// A copy of the guest's /proc/modules
    #[arg(long, value_name = "FILE", help_heading = GUESTS)]
    guestmodules: Option<PathBuf>,

    /// DIR/PID is the root of the guest whose hypervisor process is PID
    #[arg(long, value_name = "DIR", help_heading = GUESTS)]
    guestmount: Option<PathBuf>,

    /// A recording made inside the guest of process PID gives its threads and their code
    #[arg(long, value_name = "FILE,PID[,OFFSET[,SCALE]]", help_heading = GUESTS)]
    guest_data: Vec<GuestData>,

    /// Do not order snapshots by their TSC values; a trace with guests needs no telling
    #[arg(long, help_heading = GUESTS)]
    ooo_tsc: bool,

    /// Only these times: "START,STOP ..." in seconds or as times of day, or shares such as 10%/2
    #[arg(long, value_name = "RANGES", help_heading = SELECTION)]
    time: Option<TimeRanges>,

    /// Only these CPUs, such as 0,2-3
    #[arg(short = 'C', long, value_name = "CPUS", value_delimiter = ',')]
    #[arg(value_parser = cpu_range, help_heading = SELECTION)]
    cpu: Vec<RangeInclusive<u32>>,

    /// Only these processes
    #[arg(long, value_name = "PIDS", value_delimiter = ',', help_heading = SELECTION)]
    #[arg(value_parser = values::task)]
    pid: Vec<i32>,

    /// Only these threads
    #[arg(long, value_name = "TIDS", value_delimiter = ',', help_heading = SELECTION)]
    #[arg(value_parser = values::task)]
    tid: Vec<i32>,

    /// Only this buffer of an Arm snapshot
    #[arg(long, value_name = "NAME", help_heading = SELECTION)]
    #[arg(value_parser = values::name)]
    buffer: Option<String>,

    /// Only the Arm trace source with this ID, such as 0x10
    #[arg(long, value_name = "N", value_parser = trace_id, help_heading = SELECTION)]
    trace_id: Option<u8>,

    #[command(flatten)]
    machines: Machines,
}

impl Reading {
    /// Opens the inputs, and prints what is wrong with them.
    pub fn open(&self) -> anyhow::Result<Session> {
        self.open_together(self.paths()?, false)
    }

    /// As [`Self::open`], for a command that has tracepoints to show even without a trace.
    fn open_for_tracepoints(&self) -> anyhow::Result<Session> {
        self.open_together(self.paths()?, true)
    }

    /// Opens the inputs as one trace or, if they are unrelated, one after another.
    pub fn open_each(&self, mut visit: impl FnMut(&Session)) -> anyhow::Result<()> {
        let paths = self.paths()?;
        match self.open_together(paths.clone(), false) {
            Err(error) if self.are_unrelated(&error) => {
                for path in paths {
                    visit(&self.open_together(vec![path], false)?);
                }
            }
            session => visit(&session?),
        }
        Ok(())
    }

    /// Whether opening failed only because the inputs must be read one after another.
    pub fn are_unrelated(&self, error: &anyhow::Error) -> bool {
        let problem = error.downcast_ref::<OpenError>().map(|error| &error.problem);
        // Standard input cannot be read again.
        matches!(problem, Some(OpenProblem::Incompatible { .. }))
            && self.paths().is_ok_and(|paths| !paths.contains(&"-".into()))
    }

    /// Opens the inputs to be packed.
    pub fn gather(&self) -> anyhow::Result<Archive> {
        self.check_folders()?;
        let are_all = self.cpu.is_empty() && self.pid.is_empty() && self.tid.is_empty();
        let is_partial = self.time.is_some() || self.buffer.is_some() || self.trace_id.is_some();
        if is_partial || !are_all {
            bail!(SELECTED);
        }
        let options = self.options();
        let _search = SearchReport(options.stores.notices().clone());
        let _shown = progress::busy("finding code");
        let archive = Archive::gather(self.paths()?, &options)?;
        if self.machines.select(archive.trace())? != Selection::default() {
            bail!(SELECTED);
        }
        Ok(archive)
    }

    fn check_folders(&self) -> anyhow::Result<()> {
        for (option, folder) in [
            ("--symfs", &self.symfs),
            ("--buildid-dir", &self.buildid_dir),
            ("--guestmount", &self.guestmount),
        ] {
            if let Some(folder) = folder.as_ref().filter(|folder| !folder.is_dir()) {
                bail!("{option} {} is not a folder", folder.display());
            }
        }
        if let Some(file) = self.perf_archive.iter().find(|file| !file.is_file()) {
            bail!("--perf-archive {} is not a file", file.display());
        }
        Ok(())
    }

    fn open_together(
        &self,
        inputs: Vec<PathBuf>,
        shows_tracepoints: bool,
    ) -> anyhow::Result<Session> {
        self.check_folders()?;
        let options = self.options();
        let search = SearchReport(options.stores.notices().clone());
        // Whatever feeds a pipe may be using the terminal.
        let are_files = inputs.iter().all(|input| input.is_file() || input.is_dir());
        let opening = are_files.then(|| progress::busy("opening"));
        let trace = Trace::open(&inputs, &options)?;
        drop(opening);
        self.session(trace, inputs, search, shows_tracepoints)
    }

    /// Prints what is wrong with `trace`.
    fn session(
        &self,
        trace: Trace,
        inputs: Vec<PathBuf>,
        search: SearchReport,
        shows_tracepoints: bool,
    ) -> anyhow::Result<Session> {
        let needs_no_trace = shows_tracepoints
            && trace.recordings().iter().any(|it| it.data.features().tracing_data().is_some());
        let warnings = trace.warnings().iter();
        warnings.filter(|it| !needs_no_trace || it.kind != WarningKind::NoAuxData).for_each(warn);
        if trace.is_emulated() {
            note(auxtrace_analysis::EMULATED);
        }
        for &vmcs in self.tsc_offset.iter().flat_map(|given| &given.vmcs) {
            if !trace.guests().vcpus().iter().any(|vcpu| vcpu.has_vmcs(vmcs)) {
                warn(format!(
                    "--tsc-offset names VMCS {vmcs:#x}, which the trace lacks; `auxtrace vm-time` \
                     lists those that it has"
                ));
            }
        }
        let selection = self.selection(&trace)?;
        Ok(Session {
            trace,
            selection,
            inputs,
            jobs: self.job_count(),
            strict: self.strict,
            _search: search,
            is_partial: self.buffer.is_some() || self.trace_id.is_some(),
        })
    }

    fn job_count(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.jobs.map_or(cores, |jobs| jobs.get().min(cores.max(MOST_JOBS)))
    }

    /// Refuses an output that would replace an input, the code given for it, or a guest's files.
    pub fn check_apart(&self, output: &Path) -> anyhow::Result<()> {
        let code = self.elf.iter().map(|elf| &elf.path).chain(self.raw.iter().map(|raw| &raw.path));
        let mut files = self.paths()?;
        files.extend(code.chain(&self.perf_archive).cloned().chain(self.machine_files()));
        output::check_apart(output, &files)
    }

    fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        let paths: Vec<_> = self.input.iter().chain(&self.inputs).cloned().collect();
        if paths.contains(&"-".into()) && io::stdin().is_terminal() {
            bail!("standard input is a terminal; pipe a trace into it, or name a file");
        }
        if paths.is_empty() && matches!(Path::new("perf.data").try_exists(), Ok(false)) {
            bail!("there is no perf.data here; name a trace, or make one with `auxtrace record`");
        }
        Ok(if paths.is_empty() { vec!["perf.data".into()] } else { paths })
    }

    /// Those that describe kernels and guests.
    fn machine_files(&self) -> Vec<PathBuf> {
        let kernel = [
            &self.vmlinux,
            &self.kallsyms,
            &self.guestvmlinux,
            &self.guestkallsyms,
            &self.guestmodules,
        ];
        let recordings = self.guest_data.iter().map(|data| &data.path);
        kernel.into_iter().flatten().chain(recordings).cloned().collect()
    }

    fn options(&self) -> OpenOptions {
        let mut options = OpenOptions::default();
        options.symfs.clone_from(&self.symfs);
        options.vmlinux.clone_from(&self.vmlinux);
        options.kallsyms.clone_from(&self.kallsyms);
        options.stores = Stores::from_environment(self.buildid_dir.clone());
        self.perf_archive.iter().for_each(|file| options.stores.add_perf_archive(file.clone()));
        options.elf_files.clone_from(&self.elf);
        options.raw_files.clone_from(&self.raw);
        options.cpu_model = self.cpu_model;
        options.mtc_period = self.mtc_freq;
        options.nominal_ratio = self.nom_freq;
        options.tsc_per_crystal = self.numerator.zip(self.denominator);
        options.tsc_offsets.clone_from(&self.tsc_offset);
        options.guests.in_hypervisor = self.guest_code;
        options.guests.vmlinux.clone_from(&self.guestvmlinux);
        options.guests.kallsyms.clone_from(&self.guestkallsyms);
        options.guests.modules.clone_from(&self.guestmodules);
        options.guests.mount.clone_from(&self.guestmount);
        options.guests.data.clone_from(&self.guest_data);
        options.unordered_tsc = self.ooo_tsc;
        options.buffer.clone_from(&self.buffer);
        options.trace_id = self.trace_id;
        options.threads = self.jobs.and_then(|_| NonZeroUsize::new(self.job_count()));
        options.filters.clone_from(&self.filter_range);
        options
    }

    fn selection(&self, trace: &Trace) -> anyhow::Result<Selection> {
        let streams = trace.streams();
        if !self.cpu.is_empty() && !streams.is_empty() && !trace.is_per_cpu() {
            bail!("--cpu needs a trace that was recorded per CPU, and this one was not");
        }
        let times = self.time.as_ref().map(|time| time.resolve_in(trace));
        Ok(self
            .machines
            .select(trace)?
            .cpus(self.cpu.iter().cloned())
            .pids(self.pid.iter().copied())
            .tids(self.tid.iter().copied())
            .times(times.transpose().context("--time")?.unwrap_or_default()))
    }
}

fn trace_id(text: &str) -> Result<u8, &'static str> {
    values::within(0..=0x7f)(text).or(Err("expected a number below 128, such as 16 or 0x10"))
}

fn cpu_range(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    auxtrace_text::range(text).ok_or("expected CPU numbers and rising ranges, such as 0,2-3")
}

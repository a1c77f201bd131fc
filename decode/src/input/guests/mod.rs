//! The code and sideband of virtual machines.

mod clock;
mod options;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use auxtrace_images::{Images, KernelFiles, Mapping, SearchPaths};

use self::clock::Clock;
pub use self::options::{GuestData, GuestOptions};
use super::error::{OpenError, OpenProblem};
use super::{Input, WarningKind, files, folder_of, input_folder, perf};
use crate::flow::Thread;
use crate::sideband::{Anchor, GuestHistory};
use crate::trace::{InputKind, Trace};

/// perf's name for a guest's kernel.
const KERNEL: &str = "[guest.kernel.kallsyms]";

/// What describing guests takes, apart from the trace.
pub(super) struct Sources<'a> {
    pub options: &'a GuestOptions,
    pub images: Images,
    /// The code that the user gave for the host.
    pub supplied: Vec<Mapping>,
    /// Where the host's recording says that its guests' kernel was.
    pub anchor: Option<Anchor>,
}

impl Sources<'_> {
    /// Gives each of the trace's guests its code. This reads the packets only if the options name
    /// hypervisor processes.
    pub fn describe(&mut self, trace: &mut Trace) -> Result<(), OpenError> {
        let options = self.options;
        let kernel = self.load_kernel(&self.given_kernel(), SearchPaths::default())?;
        // A raw trace has no processes, so the code that is given for it serves everyone.
        if trace.is_raw() && kernel.is_empty() && options.data.is_empty() {
            return Ok(());
        }
        let sees_hypervisor = options.in_hypervisor || trace.is_raw();
        if !sees_hypervisor {
            self.supplied.clear();
        }
        let without_data = |supplied: &[Mapping], kernel: Vec<Mapping>| GuestHistory {
            kernel: [supplied, &kernel].concat(),
            changes: None,
            sees_hypervisor,
        };
        trace.sideband.add_guest(None, without_data(&self.supplied, kernel));
        let mut described = BTreeSet::new();
        for data in &options.data {
            if !described.insert(data.pid) {
                return Err(OpenProblem::SecondGuestData(data.pid).at(&data.path));
            }
            self.add_recorded(trace, data)?;
        }
        if options.mount.is_none() {
            return Ok(());
        }
        let pids: BTreeSet<_> = vcpu_threads(trace).map(|thread| thread.pid).collect();
        for &pid in pids.difference(&described) {
            if let Some(root) = self.root(pid, trace) {
                let files = self.own_kernel(&[root.join("proc")], None);
                let kernel = self.load_kernel(&files, SearchPaths::default())?;
                trace.sideband.add_guest(Some(pid), without_data(&self.supplied, kernel));
            }
        }
        Ok(())
    }

    fn add_recorded(&mut self, trace: &mut Trace, data: &GuestData) -> Result<(), OpenError> {
        let hosts: Vec<_> = vcpu_threads(trace).map(|thread| thread.pid).collect();
        if !hosts.contains(&data.pid) {
            let found = BTreeSet::from_iter(hosts).into_iter().collect();
            return Err(OpenProblem::NoSuchGuest { pid: data.pid, found }.at(&data.path));
        }
        let (folder, root) =
            (input_folder(self.images.files(), &data.path), self.root(data.pid, trace));
        // With a root named, the host's file of the same path serves only by its build ID.
        let search = SearchPaths::new(root.clone().or(Some(folder.clone())), Some(folder));
        self.images.enter_guest(search.clone());
        let Input { mut history, facts, .. } = read_recording(&data.path, &mut self.images)?;
        let clock = Clock::new(trace, data, &facts.recordings[0]);
        let clock = clock.map_err(|problem| problem.at(&data.path))?;
        history.changes.iter_mut().for_each(|(time, _)| *time = clock.host_time(*time));
        let dated = history.kernel_changes.iter_mut().filter(|(time, _)| *time > 0);
        dated.for_each(|(time, _)| *time = clock.host_time(*time));

        let folders = [Some(data.path.join("kcore_dir")), root.map(|root| root.join("proc"))];
        let folders: Vec<_> = folders.into_iter().flatten().collect();
        let files = self.own_kernel(&folders, history.anchor.take());
        history.kernel.extend(self.load_kernel(&files, search)?);
        super::kernel::apply_changes(&mut history, &mut self.images);
        let (kernel, changes) = (history.kernel, Some(history.changes));
        let guest = GuestHistory { kernel, changes, sees_hypervisor: false };
        trace.sideband.add_guest(Some(data.pid), guest);

        let is_lost = |it: Thread| it.pid == data.pid && trace.sideband.guest_cpu(it).is_none();
        let unnumbered = vcpu_threads(trace).any(is_lost).then_some(WarningKind::UnnumberedVcpus);
        let own = facts.warnings.into_iter().filter(|it| it.kind != WarningKind::NoAuxData);
        trace.facts.warnings.extend(own.chain(unnumbered.map(|kind| kind.at(&data.path))));
        Ok(())
    }

    fn given_kernel(&self) -> KernelFiles {
        let mut files = KernelFiles::default();
        files.vmlinux.clone_from(&self.options.vmlinux);
        files.kallsyms.clone_from(&self.options.kallsyms);
        files.modules.clone_from(&self.options.modules);
        files.anchor.clone_from(&self.anchor);
        if let Some(path) = self.options.kallsyms.as_ref().filter(|it| it.ends_with("kallsyms")) {
            files.complete_from(self.images.files(), &folder_of(path));
        }
        files
    }

    /// The first of `folders` to have a kallsyms describes the kernel, unless the user named one.
    fn own_kernel(&self, folders: &[PathBuf], anchor: Option<Anchor>) -> KernelFiles {
        let mut files = self.given_kernel();
        let folder =
            folders.iter().find(|folder| self.images.files().exists(&folder.join("kallsyms")));
        if let Some(folder) = folder.filter(|_| files.kallsyms.is_none()) {
            files.complete_from(self.images.files(), folder);
        }
        files.anchor = anchor.or(files.anchor);
        files
    }

    fn load_kernel(
        &mut self,
        files: &KernelFiles,
        search: SearchPaths,
    ) -> Result<Vec<Mapping>, OpenError> {
        self.images.enter_guest(search);
        let loaded = files.load(KERNEL, &mut self.images);
        loaded.map_err(|error| OpenProblem::Kernel(error.problem).at(&error.path))
    }

    /// The guest's root under the mount. Warns if there is a mount without one.
    fn root(&self, pid: i32, trace: &mut Trace) -> Option<PathBuf> {
        let mount = self.options.mount.as_ref()?;
        let root =
            Some(mount.join(pid.to_string())).filter(|root| self.images.files().is_dir(root));
        if root.is_none() {
            trace.facts.warnings.push(WarningKind::NoGuestRoot(pid).at(mount));
        }
        root
    }
}

fn vcpu_threads(trace: &Trace) -> impl Iterator<Item = Thread> {
    trace.guests().vcpus().iter().filter_map(|vcpu| vcpu.thread)
}

fn read_recording(path: &Path, images: &mut Images) -> Result<Input, OpenError> {
    let (path, mut bytes) = files::load_input(images.files(), path)?;
    let mut warnings = Vec::new();
    super::compressed::unpack(&path, &mut bytes, &mut warnings)?;
    if !matches!(files::recognise(&bytes), Ok(InputKind::PerfData)) {
        return Err(OpenProblem::NotGuestData.at(&path));
    }
    let mut input = perf::read(perf::parse_files(images.files(), &path, bytes)?, None, images)?;
    input.facts.warnings.splice(..0, warnings);
    WarningKind::for_losses(input.facts.losses).for_each(|kind| input.warn(kind));
    Ok(input)
}

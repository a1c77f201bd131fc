//! QEMU's log. No QEMU runs: a script gives its version, and this process writes the log.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;

use auxtrace_emulate::qemu::{Options, Run};
use auxtrace_emulate::step::{Block, BlockId, Event, Steps, Thread};
use auxtrace_fuzz::{Folder, accepted};

/// What any pipe takes without a reader.
const MOST_BYTES: usize = 4096;

static FOLDER: LazyLock<Folder> = LazyLock::new(|| {
    let folder = Folder::with_programs();
    folder.write("qemu", "#!/bin/sh\necho qemu-x86_64 version 7.2\n");
    for name in ["qemu", "demo"] {
        fs::set_permissions(folder.path(name), Permissions::from_mode(0o700)).unwrap();
    }
    folder
});

#[derive(Default)]
struct Checker(HashSet<BlockId>);

impl Steps for Checker {
    fn define(&mut self, _: Thread, id: BlockId, block: Block<'_>) {
        let length: usize = block.lengths.iter().copied().map(usize::from).sum();
        assert_eq!(length, block.bytes.len());
        self.0.insert(id);
    }

    fn ran(&mut self, _: Thread, blocks: &[BlockId]) {
        assert!(blocks.iter().all(|id| self.0.contains(id)));
    }

    fn event(&mut self, _: Thread, _: Event<'_>) {}
}

/// After a crash, the reader removes the program's core file from its working folder. It goes by
/// this process's ID and a name that only QEMU gives, so there is none.
pub fn read(log: &[u8]) {
    let mut options = Options::default();
    (options.qemu, options.force_log) = (Some(FOLDER.path("qemu")), true);
    let mut run = Run::prepare(&options, &[FOLDER.path("demo").into()]).unwrap();
    run.started(std::process::id());
    let fifo = run.command().iter().skip_while(|word| *word != "-D").nth(1).unwrap();
    fs::write(fifo, &log[..log.len().min(MOST_BYTES)]).unwrap();
    accepted(run.finish(&mut Checker::default()));
}

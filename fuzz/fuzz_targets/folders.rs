//! Inputs of several files: Arm snapshots, LLDB bundles, perf's folders and our archives.

#![no_main]

use auxtrace_fuzz::{Folder, commands, files};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
});

fn run(input: &[u8]) -> Option<()> {
    let (&[choice, command], bytes) = input.split_first_chunk()?;
    let folder = Folder::with_programs();
    let name = match choice % 3 {
        0 => {
            files(bytes).for_each(|(name, contents)| folder.write(name, contents));
            if folder.path("perf.data").exists() { "perf.data" } else { "" }
        }
        1 => {
            let members: Vec<_> = files(bytes).filter_map(member).collect();
            folder.write("archive", members.concat());
            "archive"
        }
        _ => {
            folder.write("archive", bytes);
            "archive"
        }
    };
    commands::run(&folder.open(name)?, command);
    Some(())
}

/// An archive's member with the right checksum, so that its contents are reached.
fn member((name, contents): (&str, &[u8])) -> Option<Vec<u8>> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name).ok()?;
    header.set_size(contents.len() as u64);
    zstd::bulk::compress(&[header.as_bytes(), contents].concat(), 1).ok()
}

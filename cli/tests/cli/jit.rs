//! Traces through generated code, and through files that the recording holds.

use auxtrace_perf_data::{
    AuxtraceInfo, FileId, FileKey, Inode, KeptFile, Mmap, MmapDetails, Record,
};

use crate::recording::{BASE, LONG, LONG_BURST, Recording, SHORT, SHORT_BURST, burst, mapping};
use crate::support::{Scratch, pick};

pub const COUNTER: u64 = 1;

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// `first` at 100, replaced by `second` at 200; `third`, made elsewhere, moves there at 300.
/// The process is 9 in its own namespace. The file is begun at 50, and its clock is `ahead`.
pub fn dump(flags: u64, ahead: u64) -> Vec<u8> {
    let load = |time: u64, address, index, name: &str, code: &[u8]| {
        let (size, len) = ((57 + name.len() + code.len()) as u64, code.len() as u64);
        let fields = words(&[size << 32, time + ahead, 9, address, address, len, index]);
        [&fields, name.as_bytes(), &[0], code].concat()
    };
    [
        words(&[1 << 32 | 0x4a69_5444, 62 << 32 | 0x28, 9 << 32, 50 + ahead, flags]),
        load(100, BASE, 1, "first", SHORT),
        load(150, 0x8000, 2, "third", SHORT),
        load(200, BASE, 3, "second", LONG),
        words(&[64 << 32 | 1, 300 + ahead, 9, BASE, 0x8000, BASE, SHORT.len() as u64, 2]),
    ]
    .concat()
}

/// Runs the code at 110, 210, 220 and 310. perf's clock is 1,000 ahead of the counter.
pub fn traced() -> Scratch {
    let AuxtraceInfo::IntelPt(mut info) = Recording::info() else { unreachable!() };
    info.time_conv.zero = 1000;
    let mut recording = Recording::new(None, Some(AuxtraceInfo::IntelPt(info)));
    recording.exec(1010, 1, "//anon");
    recording.add(1050, 1, &Record::Mmap(Mmap { start: 0x9000, ..mapping(1, "/gone/jit-9.dump") }));
    recording.add(1205, 1, &Record::Mmap(mapping(1, "//anon")));
    recording.trace(1, 0, &[110, 210, 220, 310].map(burst).concat());
    recording.save()
}

#[test]
fn each_version_of_the_code_is_used_at_its_time_on_either_clock() {
    for (dump, place, option) in [
        (dump(COUNTER, 0), "jit-9.dump", ""),
        (dump(0, 77_000), "root/gone/jit-9.dump", "--symfs root"),
    ] {
        let scratch = traced();
        scratch.write(place, dump);
        let run = scratch.run(&format!("report --json {option}"));
        let functions = pick(&run.json()["functions"], &["name", "instructions"]);
        let expected = [("second", 2 * LONG_BURST), ("first", SHORT_BURST), ("third", SHORT_BURST)];
        assert_eq!(functions, serde_json::json!(expected));
        assert_eq!(run.err.contains("only estimated"), !option.is_empty(), "{run:?}");
    }
}

#[test]
fn a_missing_or_cut_jitdump_is_named_and_used_as_far_as_it_goes() {
    let (scratch, dump) = (traced(), dump(COUNTER, 0));
    scratch.run("stats").assert_warns("jit-9.dump: generated code is missing");
    scratch.write("jit-9.dump", &dump[..dump.len() - 1]);
    let run = scratch.run("stats --json");
    run.assert_warns("jit-9.dump: generated code is missing: the jitdump is cut short");
    assert_eq!(run.json()["instructions"], SHORT_BURST + 3 * LONG_BURST);
}

#[test]
fn a_kept_file_belongs_to_its_inode_and_an_incomplete_one_is_refused() {
    let mut recording = Recording::per_thread();
    // Each maps `/bin/short`. The first has the host's; the second's is `LONG`; the others are lost.
    let copies = [None, Some((LONG.len(), LONG)), Some((0, &[][..])), Some((99, SHORT))];
    for (pid, copy) in (1..).zip(copies) {
        let file = FileId::Inode(Inode { number: pid as u64, ..Inode::default() });
        let details = Some(MmapDetails { file, prot: 5, flags: 2 });
        let mmap = Mmap { details, ..mapping(pid, "/bin/short") };
        recording.add(10, pid, &Record::Mmap(mmap)).trace(pid, 0, &burst(110));
        let Some((size, bytes)) = copy else { continue };
        let (key, size, (head, tail)) =
            (FileKey::of(&mmap), size as u64, bytes.split_at(bytes.len() / 2));
        for (offset, bytes) in [(0, head), (head.len() as u64, tail)] {
            recording.add(10, pid, &Record::KeptFile(KeptFile::new(key, size, offset, bytes)));
        }
    }
    let run = recording.save().run("stats --json");
    assert_eq!(run.json()["instructions"], SHORT_BURST + LONG_BURST);
    assert!(run.err.contains("could not keep a copy"), "{run:?}");
}

#[test]
fn an_archive_holds_the_jitdump() {
    let scratch = traced();
    scratch.write("jit-9.dump", dump(COUNTER, 0));
    let run = crate::archives::sent(&scratch, "").run("stats --json a");
    assert_eq!(run.instructions(), 2 * (SHORT_BURST + LONG_BURST));
}

#[test]
fn an_archive_holds_a_perf_map_but_no_other_file_of_its_name() {
    let mut recording = Recording::per_thread();
    recording.exec(100, 1, "//anon").trace(1, 0, &burst(110));
    let scratch = recording.save();
    scratch.write("perf-1.map", "1000 10 generated\n");
    assert!(scratch.run("archive -o out").out.contains("perf-1.map"));
    std::fs::remove_file(scratch.path("perf-1.map")).unwrap();
    assert!(scratch.run("script --itrace=qi -F ip,sym out").out.contains("generated"));
    scratch.write("perf-1.map", "a secret\n");
    scratch.run("archive -o out").assert_warns("./perf-1.map is not packed");
}

#[test]
fn a_fifo_or_device_in_place_of_a_jitdump_or_perf_map_blocks_nothing() {
    for maker in ["mkfifo $0", "ln -s /dev/zero $0"] {
        let scratch = traced();
        for name in ["jit-9.dump", "perf-1.map"] {
            let mut shell = std::process::Command::new("sh");
            assert!(shell.args(["-c", maker]).arg(scratch.path(name)).status().unwrap().success());
        }
        for command in ["stats", "archive -o out"] {
            let run = scratch.run(command);
            run.assert_warns("missing: cannot read ./jit-9.dump: not a regular file");
            run.assert_warns("perf-1.map: not a regular file");
        }
    }
}

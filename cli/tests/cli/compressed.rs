//! Inputs that were compressed as a whole.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::recording::{SHORT_BURST, burst, programs};
use crate::support::demo_trace;

type Pack = fn(&[u8]) -> Vec<u8>;
const FORMATS: [(&str, Pack); 2] = [("gzip", gzip), ("zstd", zstd)];

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

#[test]
fn members_are_joined_whatever_the_name() {
    let (scratch, truth) = demo_trace("perf");
    let plain = fs::read(scratch.path("perf.data")).unwrap();
    for (format, pack) in FORMATS {
        let packed: Vec<_> = plain.chunks(100_000).flat_map(pack).collect();
        scratch.write("input", &packed);
        for run in [scratch.run("stats --json input"), scratch.pipe("stats --json -", packed)] {
            assert_eq!(run.instructions(), truth["instructions"], "{format}");
        }
    }
}

#[test]
fn raw_trace_opens_from_a_pipe_and_after_a_skippable_frame() {
    let skippable = b"\x50\x2a\x4d\x18\x01\0\0\0\0";
    for packed in [gzip(&burst(1)), [&skippable[..], &zstd(&burst(1))].concat()] {
        let run = programs().pipe("script --itrace=i1i -F ip --raw short:0x1000 -", packed);
        assert_eq!((run.out.lines().count() as u64, &*run.err), (SHORT_BURST, ""));
    }
}

#[test]
fn a_cut_file_gives_what_precedes_the_cut() {
    let scratch = programs();
    for (format, pack) in FORMATS {
        let (first, second) = (pack(&burst(1)), pack(&burst(2)));
        scratch.write("cut", [&first, &second[..7]].concat());
        let run = scratch.run("stats --json --raw short:0x1000 cut");
        run.assert_warns(&format!("cut: unpacking it as {format} failed after 37 bytes"));
        assert_eq!(run.json()["instructions"], SHORT_BURST);
        assert_eq!(scratch.run("stats --strict --raw short:0x1000 cut").status, Some(3));
        scratch.write("cut", &first[..7]);
        scratch
            .run("stats cut")
            .assert_fails(1, &format!("a {format} file that cannot be unpacked"));
    }
}

#[test]
fn a_wrong_checksum_is_told() {
    let (scratch, mut packed) = (programs(), gzip(&burst(1)));
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    scratch.pipe("stats --raw short:0x1000 -", packed).assert_warns("checksum");
}

#[test]
fn other_packings_are_named_with_their_command() {
    let tar = [&[0; 257][..], b"ustar", &burst(1)].concat();
    let lz4 = [&b"\x04\x22\x4d\x18"[..], &burst(1)].concat();
    for (bytes, command) in [(zstd(&tar), "`tar -xf`"), (lz4, "`lz4 -d`")] {
        programs().pipe("stats -", bytes).assert_fails(1, command);
    }
}

#[test]
fn copies_and_shards_are_those_of_the_plain_file() {
    let (scratch, _) = demo_trace("guests");
    let packed = zstd(&fs::read(scratch.path("perf.data")).unwrap());
    scratch.write("packed", &packed);
    for command in ["stitch", "vm-time", "inject --itrace=i100000i"] {
        let [plain, unpacked] = ["perf.data", "packed"].map(|input| {
            let run = scratch.run(&format!("{command} {input} -o copy"));
            assert_eq!(run.status, Some(0), "{run:?}");
            fs::read(scratch.path("copy")).unwrap()
        });
        assert!(plain == unpacked, "{command}");
    }
    scratch.run("vm-time --in-place packed").assert_fails(1, "compressed");
    assert!(fs::read(scratch.path("packed")).unwrap() == packed);

    let (scratch, truth) = demo_trace("perf");
    scratch.write("packed", gzip(&fs::read(scratch.path("perf.data")).unwrap()));
    scratch.run("stats packed --shard 1/2 -o 1");
    scratch.run("stats perf.data --shard 2/2 -o 2");
    assert_eq!(scratch.run("merge --json 1 2").instructions(), truth["instructions"]);
    scratch.run("archive packed -o archive");
    fs::remove_file(scratch.path("packed")).unwrap();
    assert_eq!(scratch.run("stats --json archive").instructions(), truth["instructions"]);
}

//! Arm snapshot folders, as tools write them and as they go wrong.

use std::fs;
use std::process::Command;

use auxtrace_cs_packets::Atoms;
use auxtrace_cs_packets::etm4::{Address, Context, Packet, TraceInfo};
use auxtrace_cs_packets::frames::Formatter;
use serde_json::json;

use crate::arm::{FILES, encode, snapshot};
use crate::support::{Run, Scratch};

const TAKEN: Packet = Packet::Atoms(Atoms { bits: 1, count: 1 });

fn at(value: u64) -> Address {
    Address { value, thumb: false }
}

fn trace_from(start: u64, packets: &[Packet]) -> Vec<u8> {
    let enter = Packet::AddressContext(at(start), Context { aarch64: true, ..Context::default() });
    encode(&[&[Packet::Async, Packet::TraceInfo(TraceInfo::default()), enter], packets].concat())
}

fn exception(address: u64) -> [Packet; 2] {
    let exception = Packet::Exception { number: 14, at_target: false, fault_pending: false };
    [exception, Packet::Address(at(address))]
}

/// The five instructions from 0x1008 to the `eret`.
pub fn five() -> Vec<u8> {
    trace_from(0x1008, &[TAKEN])
}

fn edit(scratch: &Scratch, name: &str, old: &str, new: &str) {
    let text = fs::read_to_string(scratch.path(name)).unwrap();
    assert!(text.contains(old), "{name} has no {old}");
    scratch.write(name, text.replace(old, new));
}

fn stats_with(name: &str, old: &str, new: &str) -> Run {
    let scratch = snapshot(&five());
    edit(&scratch, name, old, new);
    scratch.run("stats --json .")
}

fn addresses(scratch: &Scratch) -> String {
    let listing = scratch.run("script --itrace=i1i -F ip .").out;
    listing.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Frames in `ETB_0`, where a second source has the ID 0x14 and is of this type.
pub fn two_sources(model: &str, writes: &[(u8, &[u8])]) -> Scratch {
    let (mut frames, mut formatter) = (Vec::new(), Formatter::default());
    for (id, bytes) in writes {
        formatter.push(*id, bytes, &mut frames);
    }
    formatter.flush(&mut frames);
    let scratch = snapshot(&frames);
    let other = FILES[2].1.replace("=etm", "=other").replace("0x12", "0x14").replace("ETM4", model);
    scratch.write("other.ini", other);
    edit(&scratch, "snapshot.ini", "[trace]", "device2=other.ini\n[trace]");
    edit(&scratch, "trace.ini", "source_data", "coresight");
    edit(&scratch, "trace.ini", "etm=ETB_0", "etm=ETB_0\nother=ETB_0");
    edit(&scratch, "trace.ini", "cpu=etm", "cpu=etm\ncpu=other");
    scratch
}

#[test]
fn ini_files_read_the_same_however_they_are_written() {
    let styles: [fn(&str) -> Vec<u8>; 9] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{}", text.trim_end()).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("; a=b\n# [c]\n{}", text.replace('\n', " ; why\n\n")).into(),
        |text| text.to_uppercase().into(),
        |text| text.replace('=', " =\t").replace('\n', " \n  ").replace('[', "[ ").into(),
        |text| {
            text.replace("IDR0=", "IDR0(id:0x78,size:32)=").replace("=code", "=\".\\code\"").into()
        },
    ];
    for (number, style) in styles.iter().enumerate() {
        let scratch = snapshot(&five());
        for (name, text) in FILES {
            scratch.write(name, style(text));
        }
        fs::copy(scratch.path("snapshot.ini"), scratch.path("renamed")).unwrap();
        for input in [".", "snapshot.ini", "renamed"] {
            assert_eq!(scratch.run(&format!("stats --json {input}")).instructions(), 5, "{number}");
        }
    }
}

#[test]
fn a_fault_in_a_description_is_named_with_its_file_and_line() {
    for (name, old, new, words) in [
        ("snapshot.ini", "1.0", "2.0", "snapshot.ini: line 2: version is `2.0`, but must be 1.0"),
        ("snapshot.ini", "[trace]", "[other]", "snapshot.ini: it has no section [trace]"),
        ("snapshot.ini", "=etm.ini", "=gone.ini", "gone.ini: No such file"),
        (
            "cpu.ini",
            "0x1000",
            "0x10g0",
            "cpu.ini: line 7: address is `0x10g0`, but must be a number",
        ),
        ("cpu.ini", "address=0x1000", "", "cpu.ini: line 5: [dump] has no `address`"),
        ("cpu.ini", "class=", "class ", "cpu.ini: line 3: expected a [section], or KEY=VALUE"),
        ("etm.ini", "TRCIDR0", "TRCIDR7", "etm.ini: [regs] has no `TRCIDR0`"),
        ("etm.ini", "0x488", "0x100000488", "must be a number of 32 bits"),
        ("trace.ini", "=buffer\n", "=lost\n", "trace.ini: it has no section [lost]"),
        ("trace.ini", "=buffer\n", "=buffer,buffer\n", "buffers with different names"),
        ("trace.ini", "file=trace", "file=gone", "gone: No such file"),
        (
            "trace.ini",
            "etm=ETB_0",
            "etm=ETB_9",
            "ETB_0 has no frames, so [source_buffers] must give it one source, not 0",
        ),
    ] {
        stats_with(name, old, new).assert_fails(1, words);
    }
}

#[test]
fn unsupported_trace_is_refused_by_name() {
    let data = ("0x6001\nTRCTRACEIDR=0x12\nTRCIDR0=0x28018ea1", "0x30007\nTRCIDR0=0x28018ebf");
    for (name, (old, new), words) in [
        ("etm.ini", data, "etm.ini: data trace is not supported"),
        ("etm.ini", ("0x6001", "0x6003"), "loads and stores as P0 instructions is not supported"),
        ("etm.ini", ("ETM4", "MTB"), "the protocol `MTB` is not supported"),
        ("trace.ini", ("source_data", "swo"), "the buffer format `swo` is not supported"),
    ] {
        stats_with(name, old, new).assert_fails(1, words);
    }
}

#[test]
fn other_sources_are_named_and_the_rest_decodes() {
    for (model, id, words, status) in [
        ("STM", 0x14, "skipped 3 bytes with the trace ID 0x14: STM is not instruction trace", 0),
        ("ITM", 0x14, "ITM is not instruction trace", 0),
        ("MTB", 0x14, "other.ini: the protocol `MTB` is not supported; that trace is left out", 3),
        ("ETM4", 0x30, "no source has the trace ID 0x30, so its 3 bytes cannot be decoded", 3),
    ] {
        let scratch = two_sources(model, &[(id, b"abc"), (0x12, &five())]);
        let run = scratch.run("stats --json .");
        run.assert_warns(words);
        assert_eq!(run.json()["instructions"], 5);
        assert_eq!(scratch.run("stats --strict .").status, Some(status), "{model}");
        assert_eq!(scratch.run("stats --json --trace-id 18 .").instructions(), 5);
    }
}

#[test]
fn many_trace_ids_without_a_source_make_one_warning() {
    let writes: Vec<_> = (0x20..0x2a).map(|id| (id, &b"ab"[..])).collect();
    let run = two_sources("ETM4", &writes).run("stats --json .");
    run.assert_warns("0x26, 0x27 and 2 more, so their 20 bytes cannot be decoded");
    run.assert_warns("the snapshot has no instruction trace");
    assert_eq!(run.json()["skipped_sources"].as_array().unwrap().len(), 10);
}

#[test]
fn buffers_and_trace_ids_are_all_decoded_unless_one_is_chosen() {
    let scratch = two_sources("ETM4", &[(0x12, &five()), (0x14, &trace_from(0x1014, &[TAKEN]))]);
    let raw = trace_from(0x1018, &[TAKEN]);
    scratch.write("start", &raw[..14]);
    scratch.write("end", &raw[14..]);
    let buffer = "=buffer, b\n[b]\nname=ETB_1\nfile=start, end\nformat=source_data\n";
    edit(&scratch, "trace.ini", "=buffer\n", buffer);
    edit(&scratch, "trace.ini", "etm=ETB_0", "etm(stream:0)=ETB_0,ETB_1");
    for (options, count) in [
        ("", 8),
        ("--buffer etb_0", 7),
        ("--trace-id 0x12", 6),
        ("--buffer ETB_0 --trace-id 20", 2),
    ] {
        assert_eq!(scratch.run(&format!("stats --json {options} .")).instructions(), count);
    }
    let refused = |options, words| scratch.run(&format!("stats {options}")).assert_fails(1, words);
    refused("--buffer ETR .", r#"no buffer "ETR"; its buffers are ["ETB_0", "ETB_1"]"#);
    refused("--trace-id 7 .", "no instruction trace has the ID 0x7; other IDs: 0x12, 0x14");
    assert_eq!(scratch.run("stats --trace-id 128 .").status, Some(2));
}

#[test]
fn a_recording_has_trace_ids_but_no_buffers() {
    let scratch = crate::arm::demo_folder().0;
    let all = scratch.run("stats --json").instructions();
    assert_eq!(scratch.run("stats --json --trace-id 0x10").instructions(), all);
    scratch.run("stats --trace-id 0x12").assert_fails(1, "other IDs: 0x10");
    scratch.run("stats --buffer ETB_0").assert_fails(1, "--buffer needs an Arm snapshot");
}

#[test]
fn doubts_about_cores_and_dumps_are_named_and_the_rest_decodes() {
    let dump = |keys| format!("0x1000\n[dump2]\n{keys}\n");
    for (name, old, new, words) in [
        ("cpu.ini", "Cortex-A53", "Kryo".into(), "cpu.ini: the core \"Kryo\" is unknown"),
        ("trace.ini", "cpu=etm", "cpu7=etm".into(), "the core \"cpu7\" is unknown"),
        ("trace.ini", "cpu=etm", String::new(), "no core has this source"),
        ("cpu.ini", "0x1000", dump("file=gone\naddress=0\nlength=0x2000"), "gone: the memory dump"),
        ("cpu.ini", "0x1000", "0x1000\nlength=0xffffffffffffffff".into(), "it has 40 bytes"),
        ("cpu.ini", "0x1000", dump("file=code\naddress=0\noffset=99"), "0 bytes from offset 0x63"),
        ("cpu.ini", "0x1000", dump("file=code\naddress=0x1008\nspace=EL2"), "overlap from 0x1008"),
    ] {
        let run = stats_with(name, old, &new);
        run.assert_warns(words);
        assert_eq!(run.json()["instructions"], 5, "{words}");
    }
}

#[test]
fn a_dump_shows_only_its_part_of_a_file() {
    assert_eq!(stats_with("cpu.ini", "0x1000", "0x1008\noffset=8\nlength=20").instructions(), 5);
    let stats = stats_with("cpu.ini", "0x1000", "0x1008\noffset=8\nlength=16").json();
    assert_eq!([&stats["instructions"], &stats["errors"]], [4, 1]);
}

#[test]
fn a_source_is_found_by_its_location_and_one_buffer_needs_no_routes() {
    let scratch = snapshot(&five());
    edit(&scratch, "etm.ini", "[regs]", "location=ap:1,address:0x8000\n[regs]");
    edit(&scratch, "trace.ini", "cpu=etm", "cpu=@ap:1,address:0x8000");
    edit(&scratch, "trace.ini", "[source_buffers]\netm=ETB_0\n", "");
    assert_eq!(scratch.run("stats --json .").instructions(), 5);
}

#[test]
fn a_pipe_or_folder_in_place_of_a_file_is_never_opened() {
    for name in ["snapshot.ini", "trace.ini", "etm.ini", "trace", "code"] {
        for maker in ["mkfifo", "mkdir"] {
            let scratch = snapshot(&five());
            fs::remove_file(scratch.path(name)).unwrap();
            assert!(Command::new(maker).arg(scratch.path(name)).status().unwrap().success());
            let run = scratch.run("stats .");
            if name == "code" {
                run.assert_warns("not a regular file");
            } else {
                run.assert_fails(1, &format!("{name}: not a regular file"));
            }
        }
    }
}

#[test]
fn atoms_straight_after_an_exception_go_on_at_its_return_address() {
    let scratch = snapshot(&trace_from(0x1008, &[&exception(0x100c)[..], &[TAKEN]].concat()));
    assert_eq!(addresses(&scratch), "1008 100c 1010 1014 1018");
    assert_eq!(scratch.run("stats --strict .").status, Some(0));
}

#[test]
fn an_exception_cannot_lie_beyond_a_branch_that_has_no_atom() {
    let stats = snapshot(&trace_from(0x1014, &exception(0x1024))).run("stats --json .").json();
    assert_eq!(json!([stats["instructions"], stats["errors"]]), json!([2, 1]));
}

#[test]
fn an_indirect_call_pops_the_return_stack_before_it_pushes() {
    let code = [
        0x9400_0003_u32, // 1000 bl 100c
        0xd503_201f,     // 1004 nop
        0xd65f_03c0,     // 1008 ret
        0xd63f_03c0,     // 100c blr x30
        0x1400_0000,     // 1010 b 1010
    ];
    let scratch = snapshot(&trace_from(0x1000, &[TAKEN; 5]));
    scratch.write("code", code.map(u32::to_le_bytes).concat());
    edit(&scratch, "etm.ini", "0x6001", "0x7001");
    assert_eq!(addresses(&scratch), "1000 100c 1004 1008 1010 1010");
}

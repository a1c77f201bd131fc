//! Archives: made of each kind of input, read where nothing else is, and damaged.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Command;

use auxtrace_perf_data::SeriesPart;
use serde_json::{Value, json};

use crate::recording::{BASE, LONG, LONG_BURST, Recording, SHORT, SHORT_BURST, burst, single};
use crate::support::{Run, Scratch, demo, demo_trace};

const SECRET: &[u8] = b"root:a-secret-that-must-stay:19000:0:99999:7:::\n";
pub const FRAME: &[u8] = b"\x28\xb5\x2f\xfd";

/// An ELF executable whose 120 bytes of headers are followed by `code`, which it loads at `BASE`.
fn elf(code: &[u8]) -> Vec<u8> {
    crate::guest_code::elf(BASE, code)
}

#[track_caller]
fn packed(scratch: &Scratch, run: &Run) -> Vec<u8> {
    assert_eq!(run.status, Some(0), "{run:?}");
    fs::read(scratch.path("out")).unwrap()
}

/// A folder with nothing but the archive of `arguments`, as `a`.
#[track_caller]
pub fn sent(scratch: &Scratch, arguments: &str) -> Scratch {
    let run = scratch.run(&format!("archive --strict -o out {arguments}"));
    Scratch::with(&[("a", &packed(scratch, &run))])
}

/// Where each member starts, and the end marker.
fn frames(archive: &[u8]) -> Vec<usize> {
    (0..archive.len()).filter(|&at| archive[at..].starts_with(FRAME)).collect()
}

/// The archive with another manifest.
pub fn edited(archive: &[u8], edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    rewritten(archive, |text| {
        let mut manifest = serde_json::from_slice(text).unwrap();
        edit(&mut manifest);
        *text = manifest.to_string().into();
    })
}

/// The archive with another text in place of its manifest.
pub fn rewritten(archive: &[u8], edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let (first, rest) = archive.split_at(frames(archive)[1]);
    let member = zstd::decode_all(first).unwrap();
    let mut text = member[512..].split(|&byte| byte == 0).next().unwrap().to_vec();
    edit(&mut text);
    let mut header = member[..512].to_vec();
    write!(&mut header[124..136], "{:011o}\0", text.len()).unwrap();
    [&zstd::encode_all(&[header, text].concat()[..], 1).unwrap(), rest].concat()
}

fn demo_archive() -> (Vec<u8>, Value) {
    let (scratch, truth) = demo_trace("perf");
    (fs::read(sent(&scratch, "").path("a")).unwrap(), truth)
}

#[test]
fn every_command_reads_an_archive_as_it_read_the_trace() {
    let (home, truth) = demo_trace("perf");
    let away = sent(&home, "");
    assert_eq!(away.run("stats --json --digest --strict a").json()["digest"], truth["digest"]);
    for command in [
        "report --json",
        "calls --json",
        "script --itrace=i10000i -F ip,sym,dso,srcline",
        "stitch --json",
        "vm-time --json",
    ] {
        let (here, there) = (home.run(command), away.run(&format!("{command} a")));
        assert_eq!((there.status, &there.out), (Some(0), &here.out), "{command}: {}", there.err);
    }
    assert!(away.run("script --itrace=i100000i -F ip,srcline a").out.contains("demo.c:"));
    for command in ["stitch", "inject --itrace=i10000i", "export --format flamegraph"] {
        assert_eq!(away.run(&format!("{command} a -o perf.data")).status, Some(0), "{command}");
    }
    away.run("vm-time --in-place a").assert_fails(1, "use -o FILE");
    away.run("stats a perf.data").assert_fails(1, "an archive is read alone");
}

#[test]
fn tar_unpacks_what_is_listed() {
    let (scratch, _) = demo_trace("perf");
    let listing = scratch.run("archive -o out").out;
    let size = |name| fs::read(demo(name)).unwrap().len().to_string();
    let words: Vec<_> = listing.split_whitespace().collect();
    assert_eq!(words, ["file", &size("perf.data"), "perf.data", "code", &size("demo"), "./demo"]);
    scratch.write("tar", zstd::decode_all(&fs::read(scratch.path("out")).unwrap()[..]).unwrap());
    let tar = Command::new("tar").args(["-xf", "tar"]).current_dir(scratch.path("")).status();
    assert!(tar.unwrap().success());
    assert_eq!(fs::read(scratch.path("code/1-demo")).unwrap(), fs::read(demo("demo")).unwrap());
}

#[test]
fn folders_pipes_and_archives_are_packed() {
    for name in ["perf", "arm64"] {
        let (home, truth) = demo_trace(name);
        let data = fs::read(home.path("perf.data")).unwrap();
        home.write("folder/data", &data);
        let piped = packed(&home, &home.pipe("archive -o out -", data));
        let run = Scratch::new().pipe("stats --json -", piped);
        assert_eq!(run.instructions(), truth["instructions"]);
        for program in ["demo", "demo-arm64"] {
            fs::rename(home.path(program), home.path("folder").join(program)).unwrap();
        }
        let once = sent(&home, "folder");
        let twice = sent(&once, "a");
        assert_eq!(twice.run("stats --json a").instructions(), truth["instructions"]);
        assert_eq!(fs::read(once.path("a")).unwrap(), fs::read(twice.path("a")).unwrap());
    }
}

#[test]
fn a_series_is_packed_whole() {
    let (scratch, packets) = (Scratch::with(&[("code", SHORT)]), burst(110));
    for (sequence, piece) in [(0, 0..32), (1, 32..packets.len())] {
        let mut file = Recording::with(None, Some(Recording::info()), |head| {
            head.features.set_series_part(SeriesPart::new([1; 16], sequence));
        });
        file.exec(100, 1, "/bin/gone").trace(1, piece.start, &packets[piece]);
        scratch.write(&format!("part.{sequence}"), file.bytes());
    }
    let away = sent(&scratch, "part.1 part.0 --raw code:4096");
    assert_eq!(away.run("stats --json a").instructions(), SHORT_BURST);
}

#[test]
fn raw_trace_keeps_its_options_and_the_readers_go_first() {
    let both = [SHORT, LONG].concat();
    let home = Scratch::with(&[("pt", &burst(1)), ("both", &both), ("elf", &elf(LONG))]);
    for code in ["--raw both:6:0x1000", "--elf elf"] {
        let away = sent(&home, &format!("pt {code} --cpu-model 6/85/4"));
        away.write("both", [0; 32]);
        away.write("elf", elf(SHORT));
        away.write("short", SHORT);
        assert_eq!(away.run("stats --json a").instructions(), LONG_BURST);
        assert!(away.run("stats a").out.contains("6/85/4"));
        assert_eq!(away.run("stats --json a --raw short:4096").instructions(), SHORT_BURST);
    }
}

fn bundle(trace: &str) -> Scratch {
    let module = json!({"systemPath": "/gone", "file": "modules/long", "loadAddress": BASE});
    let process =
        json!({"pid": 7, "threads": [{"tid": 8, "iptTrace": trace}], "modules": [module]});
    let description = json!({"type": "intel-pt", "processes": [process]}).to_string();
    Scratch::with(&[
        ("bundle/trace.json", description.as_bytes()),
        ("bundle/pt", &burst(1)),
        ("bundle/modules/long", &elf(LONG)),
        ("secret", SECRET),
    ])
}

#[test]
fn bundles_and_snapshots_are_packed() {
    for input in ["bundle", "bundle/trace.json"] {
        assert_eq!(sent(&bundle("pt"), input).run("stats --json a").instructions(), LONG_BURST);
    }
    let snapshot = crate::arm::snapshot(&crate::arm_snapshots::five());
    fs::rename(snapshot.path("code"), snapshot.path("CODE")).unwrap();
    for input in [".", "snapshot.ini"] {
        assert_eq!(sent(&snapshot, input).run("stats --json a").instructions(), 5);
    }
}

#[test]
fn a_guests_kernel_is_packed() {
    let home = crate::guest_code::host("qemu", &[200]).save();
    home.write("mount/50/proc/kallsyms", "1000 T _stext\n1001 T count\n");
    home.write("mount/50/proc/kcore", elf(LONG));
    for options in ["--guestmount mount", "--guestkallsyms mount/50/proc/kallsyms"] {
        let away = sent(&home, &format!("--raw short:4096 {options}"));
        assert_eq!(away.run("stats --json a").instructions(), 2 * SHORT_BURST + LONG_BURST);
        assert!(away.run("report a").out.contains("count"));
    }
}

#[test]
fn a_trace_cannot_have_a_private_file_packed() {
    let holds_secret = |archive: Vec<u8>| {
        zstd::decode_all(&archive[..]).unwrap().windows(SECRET.len()).any(|it| it == SECRET)
    };
    let scratch = single(1, 100, "/etc/secret").save();
    scratch.write("secret", SECRET);
    let run = scratch.run("archive -o out");
    run.assert_warns("secret is not packed: it is no ELF executable");
    assert!(!holds_secret(packed(&scratch, &run)));
    scratch.run("stats out").assert_warns("the archive lacks it");
    assert_eq!(scratch.run("archive --strict -o out").status, Some(3));
    assert!(holds_secret(packed(&scratch, &scratch.run("archive -o out --raw secret:0x9000"))));

    for name in ["../secret", "link"] {
        let scratch = bundle(name);
        symlink("../secret", scratch.path("bundle/link")).unwrap();
        scratch.run("archive -o out bundle").assert_fails(1, "outside its folder");
        assert!(!scratch.path("out").exists());
    }
}

#[test]
fn what_was_missing_is_named_and_can_be_added() {
    let (home, truth) = demo_trace("perf");
    fs::remove_file(home.path("demo")).unwrap();
    home.run("archive -o out").assert_warns("demo is not packed: the file was not found");
    home.write("demo", fs::read(demo("demo")).unwrap());
    assert_eq!(home.run("stats --json out").json()["instructions"], 0);
    home.write("root/tmp/auxtrace-demo/demo", fs::read(demo("demo")).unwrap());
    fs::rename(home.path("out"), home.path("first")).unwrap();
    let away = sent(&home, "first --symfs root");
    assert_eq!(away.run("stats --json a").instructions(), truth["instructions"]);
}

#[test]
fn an_archive_replaces_nothing_that_it_packs() {
    let (scratch, _) = demo_trace("perf");
    for output in ["perf.data", "demo"] {
        scratch.run(&format!("archive -o {output}")).assert_fails(1, "would be lost");
    }
    scratch.run("archive -o out --tid 1").assert_fails(1, "cannot be selected from");
    if cfg!(target_os = "linux") {
        scratch.run("record --archive -o - -- true").assert_fails(1, "can be read again");
        scratch.run("record --archive=x -o x -- true").assert_fails(1, "the same file");
        scratch.run("record --archive=gone/x -- true").assert_fails(1, "there is no folder");
    }
}

#[test]
fn a_damaged_member_is_named_and_spares_the_rest() {
    let home = Scratch::with(&[("demo", &fs::read(demo("demo")).unwrap())]);
    home.write("perf.data", fs::read(demo("perf.data")).unwrap());
    let archive = fs::read(sent(&home, "").path("a")).unwrap();
    let [_, trace, code, end] = frames(&archive)[..] else { panic!() };
    let flipped = |at: usize| [&archive[..at], &[!archive[at]], &archive[at + 1..]].concat();
    let stats = |bytes: Vec<u8>| Scratch::new().pipe("stats --json --packets -", bytes);
    let packets = stats(archive.clone()).json()["packets"].clone();
    for at in [code, code + 20, code.midpoint(end), end - 1] {
        for run in [stats(flipped(at)), stats(archive[..at].to_vec())] {
            run.assert_warns("member code/1-demo is damaged or cut off, and is skipped");
            assert_eq!(
                (&run.json()["packets"], &run.json()["instructions"]),
                (&packets, &json!(0))
            );
        }
    }
    for damage in [flipped(code - 1), archive[..trace.midpoint(code)].to_vec()] {
        stats(damage).assert_fails(1, "member file/0-perf.data is damaged or cut off");
    }
    for damage in [flipped(trace - 1), archive[..trace - 9].to_vec()] {
        stats(damage).assert_fails(1, "the archive is damaged or cut short");
    }
}

#[test]
fn a_manifest_is_not_trusted() {
    let (archive, truth) = demo_archive();
    let scratch = Scratch::new();
    assert!(Command::new("mkfifo").arg(scratch.path("fifo")).status().unwrap().success());
    let stats = |edit: fn(&mut Value)| scratch.pipe("stats --json -", edited(&archive, edit));
    assert_eq!(stats(|it| it["later"] = json!(1)).instructions(), truth["instructions"]);
    stats(|it| *it = json!({"version": 2})).assert_fails(1, "format version 2");
    stats(|it| it["inputs"] = json!([])).assert_fails(1, "no input");
    stats(|it| it["inputs"] = json!(["fifo"])).assert_fails(1, "the archive lacks it");
    stats(|it| it["options"]["kallsyms"] = json!("fifo")).assert_fails(1, "the archive lacks it");
    stats(|it| it["members"]["code/1-demo"] = json!(1 << 30)).assert_warns("is skipped");
    stats(|it| it["members"]["code/1-demo"] = json!(u64::MAX)).assert_fails(1, "over the limit");
    stats(|it| it["entries"][1]["member"] = json!("../escaped")).assert_warns("is skipped");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

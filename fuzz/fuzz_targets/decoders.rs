//! The fast decoders against the plain ones, on any code and any trace.

#![no_main]

#[path = "../../decode/tests/flow/recorder.rs"]
mod recorder;

use std::fmt::Write;

use auxtrace_decode::{Decoder, OpenOptions, Trace};
use auxtrace_fuzz::{Folder, accepted, split, take_words};

use self::recorder::{Item, addresses, record};

/// Enough for a table of paths to become hot.
const MOST_TRACE_BYTES: usize = 8 << 10;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
});

fn run(input: &[u8]) -> Option<()> {
    let (&[protocol, chunk, repeats, hole], mut rest) = input.split_first_chunk()?;
    let [low, high, cut] = take_words(&mut rest)?;
    let registers = take_words(&mut rest)?;
    let (code, packets) = split(rest);
    let repeats = usize::from(repeats).min(MOST_TRACE_BYTES / packets.len().max(1));
    let packets = packets.repeat(repeats.max(1));

    // Two mappings, and between them perhaps addresses without code.
    let base = u64::from(high) << 32 | u64::from(low);
    let end = code.len().min(cut as usize);
    let start = code.len().min(end + usize::from(hole));
    let code = [(base, &code[..end]), (base.checked_add(start as u64)?, &code[start..])];
    let folder;
    let trace = if protocol % 8 < 4 {
        intel_pt(registers, code, packets)?
    } else {
        folder = arm_snapshot(protocol, registers, code, &packets);
        folder.open("")?
    };

    let fast = Decoder::new(&trace).jobs(1).chunk_bytes(1 + 8 * usize::from(chunk));
    let plain = fast.clone().plain(true);
    let expected = record::<false>(&plain);
    assert_same(&record::<false>(&fast), &expected);
    match protocol / 16 % 4 {
        0 | 1 => assert_same(&record::<true>(&fast), &record::<true>(&plain)),
        2 => assert_same(&record::<false>(&fast.cache_bytes(0)), &expected),
        _ => {
            let whole = record::<false>(&Decoder::new(&trace).jobs(1));
            assert!(addresses(&whole) == addresses(&expected), "the chunks' size matters");
        }
    }
    Some(())
}

#[track_caller]
fn assert_same(fast: &[Item], plain: &[Item]) {
    let mut pairs = (0..fast.len().max(plain.len())).map(|at| (at, fast.get(at), plain.get(at)));
    if let Some((at, fast, plain)) = pairs.find(|(_, fast, plain)| fast != plain) {
        panic!("item {at}: fast {fast:x?}, plain {plain:x?}");
    }
}

fn intel_pt(words: [u32; 6], code: [(u64, &[u8]); 2], packets: Vec<u8>) -> Option<Trace> {
    let [model, mtc_period, ratio, numerator, denominator, _] = words;
    let mut options = OpenOptions::default();
    options.cpu_model = format!("6/{}/{}", model as u8, (model >> 8) % 16).parse().ok();
    options.mtc_period = Some(mtc_period as u8 % 16);
    options.nominal_ratio = Some(ratio as u8).filter(|&ratio| ratio > 0);
    options.tsc_per_crystal = (numerator.min(denominator) > 0).then_some((numerator, denominator));
    let code = code.into_iter().filter(|(_, bytes)| !bytes.is_empty());
    accepted(Trace::from_raw(packets, code.map(|(at, bytes)| (at, bytes.to_vec())), &options))
}

fn arm_snapshot(protocol: u8, words: [u32; 6], code: [(u64, &[u8]); 2], packets: &[u8]) -> Folder {
    const ETM4: &[&str] = &["TRCCONFIGR", "TRCIDR0", "TRCIDR1", "TRCIDR2", "TRCIDR8", "TRCDEVARCH"];
    const ARMV7: &[&str] = &["ETMCR", "ETMCCER", "ETMIDR"];
    let kinds = [("ETM4", ETM4), ("ETE", ETM4), ("ETM3", ARMV7), ("PTM", ARMV7)];
    let (kind, names) = kinds[usize::from(protocol % 4)];
    let mut unit = format!("[device]\nname=etm\nclass=trace_source\ntype={kind}\n[regs]\n");
    for (name, word) in names.iter().zip(words) {
        writeln!(unit, "{name}={word:#x}").unwrap();
    }
    let folder = Folder::default();
    let model = if protocol & 8 == 0 { "Cortex-A53" } else { "Cortex-M4" };
    let mut cpu = format!("[device]\nname=cpu\nclass=core\ntype={model}\n");
    for (name, (address, bytes)) in ["dump1", "dump2"].into_iter().zip(code) {
        if !bytes.is_empty() {
            writeln!(cpu, "[{name}]\nfile={name}\naddress={address:#x}").unwrap();
            folder.write(name, bytes);
        }
    }
    folder.write("snapshot.ini", include_bytes!("../../testdata/snapshot/snapshot.ini"));
    folder.write("trace.ini", include_bytes!("../../testdata/snapshot/trace.ini"));
    folder.write("cpu.ini", cpu);
    folder.write("etm.ini", unit);
    folder.write("trace", packets);
    folder
}

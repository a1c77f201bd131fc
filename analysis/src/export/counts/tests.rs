use auxtrace_decode::{OpenOptions, Shard, Trace};
use auxtrace_pt_packets::Packet::{Fup, Ovf, Psb, PsbEnd, ShortTnt, Tip, TipPgd, TipPge};
use auxtrace_pt_packets::{Ip, Packet, Tnt};

use super::*;
use crate::parts::{Part, Whole};

/// `0: nop; 1: jnz 0; 3: nop; 4: jnz 0; 6: nop; 7: jmp rax`, and a byte that never runs.
const CODE: [u8; 10] = [0x90, 0x75, 0xfd, 0x90, 0x75, 0xfa, 0x90, 0xff, 0xe0, 0xcc];
const BASE: u64 = 0x1000;
const STOP: Packet = TipPgd(Ip::Suppressed);

fn at(offset: u64) -> Ip {
    Ip::Full(BASE + offset)
}

fn outcomes(bits: u64, count: u8) -> Packet {
    ShortTnt(Tnt { bits, count })
}

fn trace(packets: &[&[Packet]]) -> Trace {
    let bytes: Vec<_> =
        packets.concat().iter().flat_map(|p| p.encode().unwrap().to_vec()).collect();
    Trace::from_raw(bytes, [(BASE, CODE.to_vec())], &OpenOptions::default()).unwrap()
}

/// Ways to decode that cut paths and chunks at different places.
fn decoders(trace: &Trace) -> [Decoder<'_>; 5] {
    let whole = Decoder::new(trace);
    [
        whole.clone().plain(true),
        whole.clone().cache_bytes(0),
        whole.clone().chunk_bytes(1).jobs(1),
        whole.clone().chunk_bytes(1).jobs(3).cache_bytes(0),
        whole,
    ]
}

fn tally(decoder: &Decoder<'_>) -> Tally {
    let mut counts = Counts::default();
    counts.add(decoder);
    assert_eq!(counts.files.len(), 1);
    counts.files.pop_first().unwrap().1.tally
}

fn plain(runs: Vec<(tally::Run, u64)>) -> Vec<(u64, u64, u64)> {
    runs.into_iter().map(|(run, count)| (run.first, run.last, count)).collect()
}

/// The runs of `count` shards, merged from the last to the first.
fn merged_runs(decoder: &Decoder<'_>, count: u32) -> Vec<(tally::Run, u64)> {
    let part = |number| {
        let decoder = decoder.clone().shard(Shard::new(number, count).unwrap());
        let mut bytes = Vec::new();
        Counts::part(&decoder, Format::Drcov, None).write(&mut bytes).unwrap();
        Part::read(&bytes[..]).unwrap()
    };
    let mut all = part(count);
    (1..count).rev().for_each(|number| all.merge(part(number)).unwrap());
    let (Whole::Counts(merged), _) = all.finish().unwrap() else { unreachable!() };
    merged.counts().files.values().flat_map(|file| file.tally.sorted_runs()).collect()
}

#[track_caller]
fn assert_runs(packets: &[&[Packet]], expected: &[(u64, u64, u64)]) {
    for decoder in decoders(&trace(packets)) {
        assert_eq!(plain(tally(&decoder).sorted_runs()), expected);
        for count in [1, 2, 3, 16] {
            assert_eq!(plain(merged_runs(&decoder, count)), expected, "in {count} shards");
        }
    }
}

#[test]
fn runs_reach_from_a_target_to_the_next_taken_branch() {
    let packets =
        [Psb, PsbEnd, TipPge(at(0)), outcomes(0b10_1100, 6), Tip(at(3)), outcomes(0, 1), STOP];
    assert_runs(&[&packets], &[(0, 1, 2), (0, 4, 1), (0, 7, 1), (3, 7, 1)]);
    let blocks = tally(&Decoder::new(&trace(&[&packets]))).blocks();
    assert_eq!(plain(blocks), [(0, 1, 4), (3, 4, 3), (6, 7, 2)]);
}

#[test]
fn a_run_is_whole_across_any_number_of_chunks() {
    let sync = |offset| [Psb, Fup(at(offset)), PsbEnd];
    let (start, untaken) = ([Psb, PsbEnd, TipPge(at(0))], [outcomes(0, 1)]);
    let packets: [&[_]; 10] = [
        &start,
        &sync(1),
        &untaken,
        &sync(3),
        &sync(3),
        &untaken,
        &sync(7),
        &[Tip(at(6))],
        &sync(6),
        &[STOP],
    ];
    assert_runs(&packets, &[(0, 7, 1), (6, 7, 1)]);
}

#[test]
fn gaps_and_interrupts_cut_runs_even_where_flow_goes_straight_on() {
    let start = [Psb, PsbEnd, TipPge(at(0)), outcomes(0, 1)];
    let end = [outcomes(0, 1), STOP];
    assert_runs(&[&start, &[Ovf, Fup(at(3))], &end], &[(0, 1, 1), (3, 7, 1)]);
    assert_runs(&[&start, &[Fup(at(4)), STOP, TipPge(at(4))], &end], &[(0, 3, 1), (4, 7, 1)]);
    let new_chunk = [Fup(at(4)), STOP, Psb, PsbEnd, TipPge(at(4))];
    assert_runs(&[&start, &new_chunk, &end], &[(0, 3, 1), (4, 7, 1)]);
}

#[test]
fn an_indirect_branch_is_counted_for_each_target() {
    let packets = [Psb, PsbEnd, TipPge(at(6)), Tip(at(7)), Tip(at(6)), Tip(at(7)), STOP];
    for decoder in decoders(&trace(&[&packets])) {
        let (mut edges, mut text) = (Edges::default(), Vec::new());
        edges.add(&decoder);
        edges.write(&mut text).unwrap();
        assert_eq!(text, b"1007 1006 1\n1007 1007 2\n");

        let jumps = tally::summed(tally(&decoder).jumps.iter().map(|(it, count)| (it.to, *count)));
        assert_eq!(jumps, [(None, 1), (Some(6), 1), (Some(7), 2)]);
    }
}

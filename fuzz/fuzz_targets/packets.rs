//! Packets, frames and instructions.

#![no_main]

use std::cell::RefCell;
use std::fmt::{Debug, Display};

use auxtrace_cs_packets::frames::{Deformatter, Framing, Piece};
use auxtrace_cs_packets::{ParseError, etm3, etm4, ptm};
use auxtrace_fuzz::take_words;
use auxtrace_isa::{Disassembler, Instructions, MAX_INSTRUCTION_LEN, Mode};
use auxtrace_pt_packets as pt;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
});

fn run(input: &[u8]) -> Option<()> {
    let (&[choice, detail], mut bytes) = input.split_first_chunk()?;
    let m_profile = detail % 2 == 1;
    match choice % 6 {
        0 => intel_pt(bytes),
        1 => {
            let [trcconfigr, trcidr0, trcidr1, trcidr2, trcidr8, trcdevarch] =
                take_words(&mut bytes)?;
            let config = etm4::Config::new(etm4::Registers {
                trcconfigr,
                trcidr0,
                trcidr1,
                trcidr2,
                trcidr8,
                trcdevarch,
                m_profile,
            });
            arm(etm4::Parser::new(config), etm4::Parser::parse, bytes);
        }
        choice @ (2 | 3) => {
            let [etmcr, etmccer, etmidr] = take_words(&mut bytes)?;
            let registers = ptm::Registers { etmcr, etmccer, etmidr, m_profile };
            if choice == 2 {
                arm(etm3::Parser::new(etm3::Config::new(registers)), etm3::Parser::parse, bytes);
            } else {
                arm(ptm::Parser::new(ptm::Config::new(registers)), ptm::Parser::parse, bytes);
            }
        }
        4 => {
            let framing = [Framing::Memory, Framing::Tpiu, Framing::Dstream][detail as usize % 3];
            let whole = deformat(framing, bytes, usize::MAX);
            assert_eq!(deformat(framing, bytes, 1 + detail as usize / 3), whole);
        }
        _ => {
            let modes = [Mode::X86_16, Mode::X86_32, Mode::X86_64, Mode::A64, Mode::A32, Mode::T32];
            instructions(modes[detail as usize % modes.len()], &bytes[..bytes.len().min(32)]);
        }
    }
    Some(())
}

/// What parses encodes to the same packet, and iteration reaches the end.
fn intel_pt(bytes: &[u8]) {
    let (mut rest, mut context) = (bytes, pt::Context::default());
    while !rest.is_empty() {
        let mut before = context;
        let Ok((packet, len)) = pt::parse(rest, &mut context) else {
            rest = &rest[1..];
            continue;
        };
        assert!((1..=pt::MAX_PACKET_LEN).contains(&len) && !packet.to_string().is_empty());
        let encoded = packet.encode().unwrap();
        assert_eq!(pt::parse(&encoded, &mut before), Ok((packet, encoded.len())));
        rest = &rest[len..];
    }
    assert_eq!(pt::find_psb(bytes).is_some(), pt::rfind_psb(bytes).is_some());
    assert!(pt::Packets::from_first_psb(bytes).count() <= bytes.len());
}

type Parse<P, T> = fn(&mut P, &[u8]) -> Result<(T, usize), ParseError>;

/// A packet needs its last byte and no later one, and an error leaves the parser as it was.
fn arm<P, T>(mut parser: P, parse: Parse<P, T>, mut rest: &[u8])
where
    P: Clone + PartialEq + Debug,
    T: Display + PartialEq + Debug,
{
    while !rest.is_empty() {
        let mut before = parser.clone();
        let Ok((packet, len)) = parse(&mut parser, rest) else {
            assert_eq!(parser, before);
            rest = &rest[1..];
            continue;
        };
        assert!(!packet.to_string().is_empty());
        assert_eq!(parse(&mut before, &rest[..len - 1]), Err(ParseError::Truncated));
        assert_eq!(parse(&mut before, &rest[..len]), Ok((packet, len)));
        rest = &rest[len..];
    }
}

/// Each data byte with its trace ID and its offset, when the input comes `step` bytes at a time.
fn deformat(framing: Framing, bytes: &[u8], step: usize) -> Vec<(u8, u8, u64)> {
    let mut data = Vec::new();
    let mut sink = |piece: Piece<'_>| {
        if let Piece::Data(run) = piece {
            let bytes = run.bytes.iter().enumerate();
            data.extend(bytes.map(|(at, &byte)| (run.id, byte, run.offset_of(at))));
        }
    };
    let mut deformatter = Deformatter::new(framing);
    for part in bytes.chunks(step) {
        deformatter.push(part, &mut sink);
    }
    deformatter.finish(sink);
    data
}

/// A cursor finds what a new decoder finds, and an instruction needs no later byte.
fn instructions(mode: Mode, code: &[u8]) {
    let mut cursor = Instructions::new(mode, code);
    for at in 0..code.len() {
        cursor.seek(at);
        let found = auxtrace_isa::decode(mode, &code[at..]);
        assert_eq!(cursor.next_instruction(), found);
        if let Ok(instruction) = found {
            let len = usize::from(instruction.len);
            assert!((1..=MAX_INSTRUCTION_LEN).contains(&len));
            assert_eq!(auxtrace_isa::decode(mode, &code[at..at + len]), found);
        }
    }
    thread_local!(static TEXT: RefCell<Disassembler> = Disassembler::new().into());
    TEXT.with_borrow_mut(|text| text.append(mode, code, u64::MAX - 3, &mut String::new()).ok());
}

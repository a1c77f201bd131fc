//! Tries a model of processor on a tiny program, before any recording is begun or moved.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use object::elf;

use super::Error;
use super::host::{memory_file, path_of};
use crate::step::Architecture;

/// The tiny program's exit status, which QEMU never has itself.
const RAN: u8 = 42;
const LOAD_ADDRESS: u64 = 0x40_0000;
const FILE_HEADER_SIZE: u16 = 64;
const PROGRAM_HEADER_SIZE: u16 = 56;

pub fn check_cpu(qemu: &Path, cpu: &str, architecture: Architecture) -> Result<(), Error> {
    let program = memory_file("auxtrace-trial", &tiny_program(architecture))?;
    let complaint = |options: &[&str]| -> io::Result<Option<String>> {
        let mut trial = Command::new(qemu);
        let output = trial.args(options).arg(path_of(&program)).stdin(Stdio::null()).output()?;
        let text = String::from_utf8_lossy(&output.stderr);
        let last = text.lines().next_back().unwrap_or("it runs nothing");
        Ok((output.status.code() != Some(RAN.into())).then(|| last.to_owned()))
    };
    match complaint(&["-cpu", cpu])? {
        // If QEMU's own choice fails too, the model is not to blame.
        Some(reason) if complaint(&[])?.is_none() => {
            Err(Error::Cpu { qemu: qemu.to_owned(), cpu: cpu.to_owned(), reason })
        }
        _ => Ok(()),
    }
}

/// An ELF file of one segment, which only calls `exit`.
fn tiny_program(architecture: Architecture) -> Vec<u8> {
    let (machine, code) = match architecture {
        // mov edi, RAN; mov eax, 60; syscall
        Architecture::X86_64 => {
            (elf::EM_X86_64, [0xbf, RAN, 0, 0, 0, 0xb8, 60, 0, 0, 0, 0x0f, 0x05].to_vec())
        }
        // mov x0, RAN; mov x8, 93; svc 0
        Architecture::Aarch64 => {
            let words = [0xd280_0000 | u32::from(RAN) << 5, 0xd280_0ba8, 0xd400_0001];
            (elf::EM_AARCH64, words.map(u32::to_le_bytes).concat())
        }
    };
    let headers = u64::from(FILE_HEADER_SIZE + PROGRAM_HEADER_SIZE);
    let size = headers + code.len() as u64;
    let parts = [
        b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
        [elf::ET_EXEC, machine, elf::EV_CURRENT.into(), 0].map(u16::to_le_bytes).concat(),
        [LOAD_ADDRESS + headers, FILE_HEADER_SIZE.into(), 0].map(u64::to_le_bytes).concat(),
        [0, 0, FILE_HEADER_SIZE, PROGRAM_HEADER_SIZE, 1, 0, 0, 0].map(u16::to_le_bytes).concat(),
        [elf::PT_LOAD, elf::PF_R | elf::PF_X].map(u32::to_le_bytes).concat(),
        [0, LOAD_ADDRESS, LOAD_ADDRESS, size, size, 0x1_0000].map(u64::to_le_bytes).concat(),
        code,
    ];
    parts.concat()
}

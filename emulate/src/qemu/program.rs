//! The program's file and its loader: whether QEMU can run them, and where their code lands.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use auxtrace_capture::internals::find_program;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache, elf};

use super::Error;
use super::host::under_sysroot;
use crate::step::{Architecture, Event, Mapping, Steps, Thread};

const PAGE: u64 = 4096;

pub struct Program {
    /// As found on the `PATH`. The program sees this as its name.
    pub path: PathBuf,
    pub architecture: Architecture,
    pub sysroot: Option<PathBuf>,
    image: Image,
    loader: Option<Image>,
}

struct Image {
    path: PathBuf,
    architecture: Architecture,
    entry: u64,
    code: Vec<elf::ProgramHeader64<LE>>,
    loader: Option<PathBuf>,
}

impl Program {
    pub fn find(command: &[OsString], sysroot: Option<&Path>) -> Result<Self, Error> {
        let name = command.first().cloned().unwrap_or_default();
        let path = find_program(&name).map_err(|_| Error::NoProgram(name.into()))?;
        let sysroot = sysroot.map(std::path::absolute).transpose()?;
        if let Some(path) = &sysroot {
            path.read_dir().map_err(|cause| Error::Unreadable { path: path.clone(), cause })?;
        }
        let image = Image::read(&path)?;
        let read_loader = |loader: &PathBuf| {
            Image::read(&under_sysroot(sysroot.as_deref(), loader))
                .ok()
                .filter(|found| found.architecture == image.architecture)
                .ok_or_else(|| Error::NoLoader { path: path.clone(), loader: loader.clone() })
        };
        let loader = image.loader.as_ref().map(read_loader).transpose()?;
        Ok(Self { path, architecture: image.architecture, sysroot, image, loader })
    }

    /// Tells what QEMU mapped itself, given the program's lowest code and the first instruction.
    pub fn tell_mappings(&self, thread: Thread, lowest: u64, entry: u64, steps: &mut impl Steps) {
        let linked = self.image.code.iter().map(|segment| segment.p_vaddr(LE)).min();
        self.image.tell(thread, lowest.wrapping_sub(linked.unwrap_or_default()), steps);
        if let Some(loader) = &self.loader {
            loader.tell(thread, entry.wrapping_sub(loader.entry), steps);
        }
    }
}

/// The event for an `mmap` or `munmap`. Code with no path that can be opened is not a file's.
pub fn mapped(address: u64, length: u64, offset: u64, path: &Path) -> Event<'_> {
    let length = length.checked_next_multiple_of(PAGE).unwrap_or(length);
    if path.is_absolute() && path.is_file() {
        Event::Mapped(Mapping { address, length, offset, path })
    } else {
        Event::Unmapped { address, length }
    }
}

impl Image {
    fn read(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause| Error::Unreadable { path: path.to_owned(), cause };
        let not_elf = || Error::NotElf(path.to_owned());
        if !path.is_file() {
            return Err(not_elf());
        }
        let file = File::open(path).map_err(unreadable)?;
        let mut start = [0; 256];
        let length = file.read_at(&mut start, 0).map_err(unreadable)?;
        let architecture = architecture_of(path, &start[..length])?;

        let data = &ReadCache::new(file);
        let header = elf::FileHeader64::<LE>::parse(data).map_err(|_| not_elf())?;
        let segments = header.program_headers(LE, data).map_err(|_| not_elf())?;
        let is_code = |segment: &&elf::ProgramHeader64<LE>| {
            segment.p_type(LE) == elf::PT_LOAD && segment.p_flags(LE) & elf::PF_X != 0
        };
        let code: Vec<_> = segments.iter().filter(is_code).copied().collect();
        if code.is_empty() {
            return Err(not_elf());
        }
        let loader = segments.iter().find_map(|segment| segment.interpreter(LE, data).transpose());
        let loader = loader.transpose().map_err(|_| not_elf())?;
        Ok(Self {
            path: path.canonicalize().map_err(unreadable)?,
            architecture,
            entry: header.e_entry(LE),
            code,
            loader: loader.map(|name| OsStr::from_bytes(name).into()),
        })
    }

    fn tell(&self, thread: Thread, bias: u64, steps: &mut impl Steps) {
        for segment in &self.code {
            let slack = segment.p_offset(LE) % PAGE;
            let address = segment.p_vaddr(LE).wrapping_add(bias).wrapping_sub(slack);
            let length = segment.p_filesz(LE).saturating_add(slack);
            steps.event(thread, mapped(address, length, segment.p_offset(LE) - slack, &self.path));
        }
    }
}

fn architecture_of(path: &Path, start: &[u8]) -> Result<Architecture, Error> {
    if let Some(script) = start.strip_prefix(b"#!") {
        let line = String::from_utf8_lossy(script);
        let line = line.lines().next().unwrap_or_default().trim();
        let interpreter = line.strip_prefix("/usr/bin/env ").unwrap_or(line);
        let interpreter = interpreter.escape_debug().to_string();
        return Err(Error::Script { path: path.display().to_string(), interpreter });
    }
    let Some(&[0x7f, b'E', b'L', b'F', class, order, .., low, high]) = start.first_chunk::<20>()
    else {
        return Err(Error::NotElf(path.to_owned()));
    };
    let is_little = order == elf::ELFDATA2LSB;
    let machine = u16::from_le_bytes(if is_little { [low, high] } else { [high, low] });
    let name = match (machine, class == elf::ELFCLASS64 && is_little) {
        (elf::EM_X86_64, true) => return Ok(Architecture::X86_64),
        (elf::EM_AARCH64, true) => return Ok(Architecture::Aarch64),
        (elf::EM_386 | elf::EM_X86_64, _) => "32-bit x86".to_owned(),
        (elf::EM_ARM, _) => "32-bit Arm".to_owned(),
        (elf::EM_RISCV, _) => "RISC-V".to_owned(),
        _ => format!("another architecture (ELF machine {machine})"),
    };
    Err(Error::Architecture { path: path.to_owned(), name })
}

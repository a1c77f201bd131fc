//! The threads and mappings in `/proc`. Any of them may vanish while it is read.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use auxtrace_perf_data::{
    AttrFlags, Comm, CpuMode, FileId, Inode, Misc, Mmap, MmapDetails, Record, TaskChange,
};
use rustc_hash::FxHashMap;

use super::{Synthesizer, hex, vcpus};
use crate::machine::Machine;

/// How to describe a process's mappings.
#[derive(Clone, Copy)]
pub struct Maps {
    /// The most to spend on one process.
    pub timeout: Duration,
    /// Whether those that are not executable are wanted too.
    pub with_data: bool,
}

/// The threads of the process that `pid` belongs to.
pub fn threads_of(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("proc/{pid}/task"))
}

/// Names a process that is about to `exec`, whose mappings will never be traced.
pub fn name(pid: i32, out: &mut Synthesizer<'_>) {
    if let Some(name) = thread_name(pid, pid) {
        out.put(&Record::Comm(Comm { pid, tid: pid, is_exec: false, name: &name }), Misc(0));
    }
}

/// Describes the processes of `tids`, or all.
pub fn tasks(tids: Option<&[i32]>, wanted: Maps, out: &mut Synthesizer<'_>) {
    let pids: BTreeSet<_> = match tids {
        Some(tids) => tids.iter().filter_map(|&tid| status_field(tid, "Tgid")).collect(),
        None => numbered_entries("proc").into_iter().collect(),
    };
    let sees_guests = !out.attr.flags.contains(AttrFlags::EXCLUDE_GUEST);
    let vcpus = if sees_guests { vcpus::names(&Machine::host()) } else { FxHashMap::default() };
    for pid in pids {
        let mut threads = threads_of(pid);
        threads.sort_by_key(|&tid| tid != pid);
        for &tid in &threads {
            thread(pid, tid, vcpus.get(&tid), out);
        }
        // A first thread that has exited shows no mappings.
        let has_maps = |tid: &i32| {
            let mut maps = BufReader::new(File::open(format!("/proc/{pid}/task/{tid}/maps")).ok()?);
            maps.fill_buf().is_ok_and(|bytes| !bytes.is_empty()).then_some(maps)
        };
        if let Some(maps) = threads.iter().find_map(has_maps) {
            mappings(pid, maps, wanted, out);
        }
    }
}

fn thread(pid: i32, tid: i32, vcpu: Option<&String>, out: &mut Synthesizer<'_>) {
    let Some(name) = thread_name(pid, tid) else { return };
    let parent = if tid == pid { status_field(pid, "PPid").unwrap_or(0) } else { pid };
    let fork = TaskChange { pid, ppid: parent, tid, ptid: parent, time: 0 };
    // The flag keeps readers from copying the parent's mappings.
    out.put(&Record::Fork(fork), Misc::FORK_EXEC);
    let name = vcpu.map_or(&name[..], |name| name.as_bytes());
    out.put(&Record::Comm(Comm { pid, tid, is_exec: false, name }), Misc(0));
}

fn mappings(pid: i32, maps: impl BufRead, wanted: Maps, out: &mut Synthesizer<'_>) {
    let start = Instant::now();
    for line in maps.split(b'\n').map_while(Result::ok) {
        let Some(mmap) = parse_mapping(pid, &line) else { continue };
        if start.elapsed() >= wanted.timeout {
            // The flag on a last record is what tells readers that the rest is missing.
            let misc = Misc::from(CpuMode::USER) | Misc::PROC_MAP_PARSE_TIMEOUT;
            return out.put(&Record::Mmap(mmap), misc);
        }
        if wanted.with_data || !mmap.is_data {
            out.put(&Record::Mmap(mmap), CpuMode::USER.into());
        }
    }
}

/// Reads `START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH`.
pub fn parse_mapping(pid: i32, line: &[u8]) -> Option<Mmap<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (start, end) = text()?.split_once('-')?;
    let (permissions, pgoff) = (text()?, hex(text()?)?);
    let (major, minor) = text()?.split_once(':')?;
    let (major, minor, number) = (hex(major)? as u32, hex(minor)? as u32, text()?.parse().ok()?);
    let path = fields.next().map(<[u8]>::trim_ascii_start).filter(|path| !path.is_empty());
    let bit = |letter, bit: i32| if permissions.contains::<char>(letter) { bit as u32 } else { 0 };
    Some(Mmap {
        pid,
        tid: pid,
        start: hex(start)?,
        len: hex(end)?.checked_sub(hex(start)?)?,
        pgoff,
        is_data: !permissions.contains('x'),
        details: Some(MmapDetails {
            file: FileId::Inode(Inode { major, minor, number, generation: 0 }),
            prot: bit('r', libc::PROT_READ)
                | bit('w', libc::PROT_WRITE)
                | bit('x', libc::PROT_EXEC),
            flags: bit('s', libc::MAP_SHARED) | bit('p', libc::MAP_PRIVATE),
        }),
        path: path.unwrap_or(b"//anon"),
    })
}

fn thread_name(pid: i32, tid: i32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop_if(|last| *last == b'\n');
    // Kernel threads show longer names here than the kernel's own records can hold.
    name.truncate(15);
    Some(name)
}

fn status_field(tid: i32, key: &str) -> Option<i32> {
    Machine::host().root.value(&format!("proc/{tid}/status"), key)?.parse().ok()
}

fn numbered_entries(folder: &str) -> Vec<i32> {
    Machine::host().root.names(folder).iter().filter_map(|name| name.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use auxtrace_perf_data::Attr;

    use super::*;

    const MAPS: &[u8] = b"1000-2000 r--p 00000000 fe:01 77     /bin/a\n\
        2000-5000 r-xp 00001000 fe:01 77                       /bin/a b\xff (deleted)\n\
        7000-8000 rwxs 00000000 00:00 0 \n";

    /// The `misc` field of each record.
    fn miscs(timeout: Duration, with_data: bool) -> Vec<u16> {
        let mut miscs = Vec::new();
        let mut emit = |record: &[u8]| miscs.push(u16::from_le_bytes([record[4], record[5]]));
        mappings(
            5,
            MAPS,
            Maps { timeout, with_data },
            &mut Synthesizer::new(&Attr::default(), &mut emit),
        );
        miscs
    }

    #[test]
    fn mappings_keep_their_paths_as_bytes() {
        let maps: Vec<_> =
            MAPS.split(|&it| it == b'\n').filter_map(|it| parse_mapping(5, it)).collect();
        let [_, code, anonymous] = maps[..] else { panic!("{maps:?}") };
        assert_eq!((code.start, code.len, code.pgoff), (0x2000, 0x3000, 0x1000));
        assert_eq!(code.path, b"/bin/a b\xff (deleted)");
        let file = FileId::Inode(Inode { major: 0xfe, minor: 1, number: 77, generation: 0 });
        assert_eq!(code.details, Some(MmapDetails { file, prot: 5, flags: 2 }));
        assert_eq!(anonymous.path, b"//anon");
    }

    #[test]
    fn data_is_described_on_request_and_a_timeout_is_flagged_once() {
        assert_eq!(miscs(Duration::MAX, false), [2, 2]);
        assert_eq!(miscs(Duration::MAX, true), [2 | 1 << 13, 2, 2]);
        assert_eq!(miscs(Duration::ZERO, false), [2 | 1 << 12 | 1 << 13]);
    }
}

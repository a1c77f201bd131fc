//! A tar file in which each member is a zstd frame of its own, so that damage to one spares the rest.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Range;

use auxtrace_perf_data::{Bytes, spool};
use auxtrace_storage::{Limit, pieces, touch};
use tar::Header;

const MAGIC: [u8; 4] = *b"\x28\xb5\x2f\xfd";
const BLOCK: usize = 512;
/// The copy of an APK, of which only the directory is kept, is gigabytes of zeros.
const UNPACKED: Limit = Limit::bytes(8 << 30, "an archive's contents");

type Frame<'a> = zstd::Decoder<'static, &'a [u8]>;

pub(super) fn write_member(out: &mut impl Write, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_path(name)?;
    header.set_size(bytes.len() as u64);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_cksum();
    let mut frame = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    frame.include_checksum(true)?;
    frame.write_all(header.as_bytes())?;
    // In a block of its own, the name can be read whatever becomes of the rest.
    frame.flush()?;
    pieces(bytes).try_for_each(|piece| frame.write_all(piece))?;
    frame.write_all(&[0; BLOCK][..bytes.len().wrapping_neg() % BLOCK])?;
    frame.finish().map(drop)
}

pub(super) fn write_end(out: &mut impl Write) -> io::Result<()> {
    zstd::stream::copy_encode(&[0; 2 * BLOCK][..], &mut *out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    out.flush()
}

/// The member that `bytes` start with.
pub(super) struct Member<'a> {
    pub name: String,
    pub size: u64,
    unread: u64,
    frame: Frame<'a>,
}

impl<'a> Member<'a> {
    pub fn at(bytes: &'a [u8]) -> Option<Self> {
        let bytes = bytes.starts_with(&MAGIC).then_some(bytes)?;
        let mut frame = Frame::with_buffer(bytes).ok()?.single_frame();
        let mut header = Header::new_old();
        frame.read_exact(header.as_mut_bytes()).ok()?;
        let (name, size) = (header.path().ok()?.to_str()?.to_owned(), header.entry_size().ok()?);
        Some(Self { name, size, unread: size, frame })
    }

    /// What follows it, once it has been read.
    fn rest(self) -> &'a [u8] {
        self.frame.finish()
    }
}

/// It ends without an error only if the size and the checksum are right.
impl Read for Member<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread == 0 {
            let padding = io::copy(&mut (&mut self.frame).take(BLOCK as u64), &mut io::sink())?;
            let is_padding = padding < BLOCK as u64;
            return if is_padding { Ok(0) } else { Err(io::ErrorKind::InvalidData.into()) };
        }
        let count = (&mut self.frame).take(self.unread).read(buffer)?;
        touch(self.frame.get_ref().get(..1).unwrap_or_default());
        self.unread -= count as u64;
        if count == 0 && !buffer.is_empty() {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(count)
        }
    }
}

/// Those of the `wanted` members that are whole and have the size given. They share one unlinked
/// temporary file, unless they are small.
pub(super) fn unpack(
    archive: &[u8],
    wanted: BTreeMap<&str, u64>,
) -> io::Result<BTreeMap<String, Bytes>> {
    let size = wanted.values().copied().fold(0, u64::saturating_add);
    UNPACKED.unpacking(archive.len()).check(size)?;
    let mut members = Members { rest: archive, wanted, current: None, given: 0, whole: Vec::new() };
    let all = spool(&mut members)?;
    Ok(members.whole.into_iter().map(|(name, place)| (name, all.slice(place))).collect())
}

/// Gives the contents of one member after another.
struct Members<'a> {
    rest: &'a [u8],
    wanted: BTreeMap<&'a str, u64>,
    /// With the offset at which its contents began.
    current: Option<(Member<'a>, usize)>,
    given: usize,
    whole: Vec<(String, Range<usize>)>,
}

impl<'a> Members<'a> {
    /// Searches for the frame, since damage leaves no other way to it.
    fn next_wanted(&mut self) -> Option<Member<'a>> {
        while !self.wanted.is_empty() {
            let from_frame = &self.rest[memchr::memmem::find(self.rest, &MAGIC)?..];
            self.rest = &from_frame[MAGIC.len()..];
            let member = Member::at(from_frame);
            let member = member.filter(|it| self.wanted.remove(&*it.name) == Some(it.size));
            if member.is_some() {
                return member;
            }
        }
        None
    }
}

impl Read for Members<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let next = self.current.take().or_else(|| Some((self.next_wanted()?, self.given)));
            let Some((mut member, start)) = next else { break };
            match member.read(buffer) {
                Ok(0) => {
                    self.whole.push((member.name.clone(), start..self.given));
                    self.rest = member.rest();
                }
                Ok(count) => {
                    self.given += count;
                    self.current = Some((member, start));
                    return Ok(count);
                }
                Err(_) => {}
            }
        }
        Ok(0)
    }
}

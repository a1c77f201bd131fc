//! perf's `--control` protocol: a command to a line, and an acknowledgement for each.

use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::process;
use crate::doctor::Fault;
use crate::options::Control;

/// perf sends the NUL too, and its clients read five bytes.
const ACK: &[u8] = b"ack\n\0";
/// The rest of a longer line is dropped.
const LONGEST_LINE: usize = 64;

pub struct Channel {
    /// `None` after its end.
    commands: Option<File>,
    acks: Option<File>,
    line: Vec<u8>,
}

impl Channel {
    /// Call this before opening anything else, which could take a mistaken descriptor's number.
    pub fn open(control: &Control) -> Result<Self, Fault> {
        let (commands, acks) = match control {
            Control::Fifos(commands, acks) => {
                (fifo(commands)?, acks.as_deref().map(fifo).transpose()?)
            }
            Control::Descriptors(commands, acks) => {
                // The first copy must not take the number of the second, if that is not open.
                let above = acks.map_or(0, |acks| acks.saturating_add(1));
                let copy = |fd| {
                    process::duplicate(fd, above).map_err(|error| {
                        let problem = format!("--control cannot use descriptor {fd}: {error}");
                        Fault::new(problem, "open it before starting auxtrace")
                    })
                };
                (copy(*commands)?, acks.map(copy).transpose()?)
            }
        };
        Ok(Self { commands: Some(commands), acks, line: Vec::new() })
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(File::as_fd)
    }

    /// The whole lines that have come. It never waits.
    pub fn lines(&mut self) -> Vec<String> {
        let (mut bytes, mut lines) = ([0; 512], Vec::new());
        let ready = self.commands.as_mut().filter(|file| is_ready(file, PollFlags::POLLIN));
        let new = match ready.map(|file| file.read(&mut bytes)) {
            None => &[][..],
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => &[],
            Some(Ok(len @ 1..)) => &bytes[..len],
            Some(_) => {
                self.commands = None;
                b"\n"
            }
        };
        for &byte in new {
            if matches!(byte, b'\n' | b'\r' | 0) {
                let line = auxtrace_text::decode(&self.line).trim().to_owned();
                lines.extend((!line.is_empty()).then_some(line));
                self.line.clear();
            } else if self.line.len() < LONGEST_LINE {
                self.line.push(byte);
            }
        }
        lines
    }

    /// A client that reads none must not hold up the recording, so a full pipe gets no more.
    pub fn acknowledge(&mut self) {
        if let Some(acks) = self.acks.as_mut().filter(|file| is_ready(file, PollFlags::POLLOUT)) {
            let _ = acks.write_all(ACK);
        }
    }
}

/// Opened both ways, it waits for no peer, and does not end when one leaves.
fn fifo(path: &Path) -> Result<File, Fault> {
    let open = || {
        let check = |found: Metadata| {
            found.file_type().is_fifo().then_some(()).ok_or(io::Error::other("it is not a FIFO"))
        };
        check(path.metadata()?)?;
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).write(true).custom_flags(flags).open(path)?;
        // Had a file taken its place, acknowledgements would overwrite that.
        check(file.metadata()?).map(|()| file)
    };
    open().map_err(|error| {
        let problem = format!("--control cannot use {}: {error}", path.display());
        Fault::new(problem, "make it with mkfifo")
    })
}

fn is_ready(file: &File, events: PollFlags) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), events)], PollTimeout::ZERO) == Ok(1)
}

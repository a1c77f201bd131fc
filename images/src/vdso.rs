//! The library that the kernel maps into every process.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use crate::contents::Contents;
use crate::{BuildId, Cause};

/// The bytes of this process's vDSO, where Linux shows them.
pub fn own_vdso() -> Option<Vec<u8>> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let mut bounds = line.split(['-', ' ']).map(|hex| u64::from_str_radix(hex, 16).ok());
    let (start, end) = (bounds.next()??, bounds.next()??);
    let mut bytes = vec![0; end.checked_sub(start)? as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    Some(bytes)
}

/// Makes up for a vDSO that was not found with this process's, if that is the one recorded.
pub(crate) fn or_own(cause: Cause, recorded: Option<&BuildId>) -> Result<Contents, Cause> {
    let matching = |id| Some(Contents::from_bytes(own_vdso()?)).filter(|it| it.has_build_id(id));
    recorded.filter(|_| matches!(cause, Cause::Vdso)).and_then(matching).ok_or(cause)
}

//! Where a user says that guests' code is.

use std::path::PathBuf;
use std::str::FromStr;

use auxtrace_text::number;

use crate::input::ParseOptionError;
use crate::vm::signed_number;

/// Where the code that ran in virtual machines is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GuestOptions {
    /// Guests run code that their hypervisor process has mapped, at the same addresses.
    pub in_hypervisor: bool,
    /// The guests' kernel, as it was linked.
    pub vmlinux: Option<PathBuf>,
    /// A copy of a guest's `/proc/kallsyms`. If it has that name, `kcore` and `modules` beside it
    /// are used too.
    pub kallsyms: Option<PathBuf>,
    /// A copy of a guest's `/proc/modules`.
    pub modules: Option<PathBuf>,
    /// A folder with each guest's root, under the pid of its hypervisor process.
    pub mount: Option<PathBuf>,
    /// Recordings that were made inside guests, one for each.
    pub data: Vec<GuestData>,
}

impl GuestOptions {
    pub(in crate::input) fn is_given(&self) -> bool {
        let files = [&self.vmlinux, &self.kallsyms, &self.modules, &self.mount];
        self.in_hypervisor || !self.data.is_empty() || files.iter().any(|file| file.is_some())
    }
}

/// A recording made inside a guest, written `FILE,PID[,OFFSET[,SCALE]]` as for perf.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GuestData {
    /// The `perf.data` file or folder.
    pub path: PathBuf,
    /// The hypervisor process.
    pub pid: i32,
    /// The guest's TSC is the host's times the second, plus the first. `None` to learn them.
    pub clock: Option<(u64, f64)>,
}

impl FromStr for GuestData {
    type Err = ParseOptionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A comma may be part of the file's name.
        let mut splits = text.match_indices(',').filter(|&(at, _)| at > 0);
        let parsed = splits.find_map(|(at, _)| parse(&text[..at], &text[at + 1..]));
        parsed.ok_or(ParseOptionError("FILE,PID[,OFFSET[,SCALE]]"))
    }
}

fn parse(path: &str, numbers: &str) -> Option<GuestData> {
    let is_number = |word: &str| word.trim().parse::<f64>().is_ok() || number(word).is_some();
    if path.rsplit_once(',').is_some_and(|(_, last)| is_number(last)) {
        return None;
    }
    let (pid, clock) = match numbers.split(',').collect::<Vec<_>>()[..] {
        [pid] => (pid, None),
        [pid, offset] => (pid, Some((signed_number(offset)?, 1.0))),
        [pid, offset, scale] => {
            let scale = scale.trim().parse().ok().filter(|it: &f64| it.is_normal() && *it > 0.0)?;
            (pid, Some((signed_number(offset)?, scale)))
        }
        _ => return None,
    };
    let pid = number(pid)?.try_into().ok().filter(|&pid| pid > 0)?;
    Some(GuestData { path: path.into(), pid, clock })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_follow_the_name() {
        let data = |path: &str, pid, clock| Ok(GuestData { path: path.into(), pid, clock });
        assert_eq!("a,b.data,7".parse(), data("a,b.data", 7, None));
        assert_eq!("a,7,-0x10".parse(), data("a", 7, Some((u64::MAX - 15, 1.0))));
        assert_eq!("a,7,5,1.25".parse(), data("a", 7, Some((5, 1.25))));
        for text in ["a", ",7", "a,0", "a,7,x", "a,7,5,0", "a,7,5,inf", "a,7,5,1,9"] {
            assert!(text.parse::<GuestData>().is_err(), "{text}");
        }
    }
}

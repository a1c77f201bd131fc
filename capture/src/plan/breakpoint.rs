//! Hardware breakpoints as events: `mem:ADDRESS[/LENGTH][:ACCESS][/TERMS/][:MODIFIERS]`.

use auxtrace_perf_data::Attr;
use auxtrace_text::number;

use super::spec::{Spec, Term};
use crate::doctor::Fault;

pub(super) const PREFIX: &str = "mem:";
pub(super) const PMU: u32 = 5;

const READ: u32 = 1;
const WRITE: u32 = 2;
const EXECUTE: u32 = 4;
/// The only length that the kernel takes for an instruction.
const INSTRUCTION_LENGTH: u64 = if cfg!(target_arch = "x86_64") { 8 } else { 4 };

/// The name keeps the address, the length and the access.
pub(super) fn parse(text: &str) -> Option<Spec> {
    let opens_terms = |&(at, _): &(usize, &str)| !starts_length(&text[at + 1..]);
    let (name, terms, modifiers) = if let Some((at, _)) = text.match_indices('/').find(opens_terms)
    {
        let (terms, modifiers) = text[at + 1..].split_once('/')?;
        (&text[..at], Some(Term::parse_list(terms)), modifiers.trim_start_matches(':'))
    } else {
        let is_access = |last: &str| last.starts_with(['r', 'w', 'x']);
        let split = text.rsplit_once(':').filter(|it| it.0.contains(':') && !is_access(it.1));
        let (name, modifiers) = split.unwrap_or((text, ""));
        (name, None, modifiers)
    };
    Some(Spec {
        text: text.into(),
        name: name.into(),
        terms,
        modifiers: modifiers.into(),
        ..Spec::default()
    })
}

/// Whether the slash before `rest` is that of a length. No term starts with a digit.
pub(super) fn starts_length(rest: &str) -> bool {
    rest.starts_with(|c: char| c.is_ascii_digit())
}

/// `place` is what follows [`PREFIX`] in the name.
pub(super) fn attr(place: &str) -> Result<Attr, Fault> {
    read(place).ok_or_else(|| {
        let fix = "write mem:ADDRESS[/LENGTH][:ACCESS], with a length of 1, 2, 4 or 8 and an \
                   access of r, w, rw or x";
        Fault::new(format!("`{PREFIX}{place}` is not a breakpoint"), fix)
    })
}

pub(crate) fn execution_breakpoint(address: u64) -> Attr {
    breakpoint(EXECUTE, address, INSTRUCTION_LENGTH)
}

fn breakpoint(bp_type: u32, address: u64, length: u64) -> Attr {
    Attr { pmu_type: PMU, bp_type, config1: address, config2: length, ..Attr::default() }
}

fn read(place: &str) -> Option<Attr> {
    let (range, access) = place.split_once(':').unwrap_or((place, "rw"));
    let bp_type = match access {
        "r" => READ,
        "w" => WRITE,
        "rw" | "wr" => READ | WRITE,
        "x" => EXECUTE,
        _ => return None,
    };
    let (address, length) = match range.split_once('/') {
        Some((address, length)) => (address, number(length).filter(|n| [1, 2, 4, 8].contains(n))?),
        None => (range, if bp_type == EXECUTE { INSTRUCTION_LENGTH } else { 4 }),
    };
    Some(breakpoint(bp_type, auxtrace_text::address(address)?, length))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::spec;

    #[test]
    fn each_part_may_be_left_out() {
        let list = "mem:0x10/2:w,mem:16:u,mem:0x10:x/aux-action=pause,period=2/k,mem:0x10/8:rw:u";
        let specs = spec::parse(&[list.into()]).unwrap();
        let parts = |spec: &Spec| {
            let attr = attr(&spec.name[PREFIX.len()..]).unwrap();
            let terms = spec.terms.iter().flatten().count();
            (attr.config1, attr.config2, attr.bp_type, terms, spec.modifiers.chars().next())
        };
        let expected = [
            (16, 2, 2, 0, None),
            (16, 4, 3, 0, Some('u')),
            (16, INSTRUCTION_LENGTH, 4, 2, Some('k')),
            (16, 8, 3, 0, Some('u')),
        ];
        assert_eq!(specs.iter().map(parts).collect::<Vec<_>>(), expected);
        assert!(["", "main", "0x10/3", "0x10:wx"].iter().all(|place| attr(place).is_err()));
    }
}

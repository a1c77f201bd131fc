//! Which columns to print: perf's `-F`.

use super::SyntaxError;

/// A set of columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Columns(u32);

impl Columns {
    pub const COMM: Self = Self(1);
    pub const PID: Self = Self(1 << 1);
    pub const TID: Self = Self(1 << 2);
    pub const CPU: Self = Self(1 << 3);
    pub const TIME: Self = Self(1 << 4);
    pub const PERIOD: Self = Self(1 << 5);
    pub const EVENT: Self = Self(1 << 6);
    pub const FLAGS: Self = Self(1 << 7);
    pub const SYNTH: Self = Self(1 << 8);
    pub const IP: Self = Self(1 << 9);
    pub const ADDR: Self = Self(1 << 10);
    pub const SYM: Self = Self(1 << 11);
    pub const SYMOFF: Self = Self(1 << 12);
    pub const DSO: Self = Self(1 << 13);
    pub const BRSTACK: Self = Self(1 << 14);
    pub const INSNLEN: Self = Self(1 << 15);
    pub const INSN: Self = Self(1 << 16);
    pub const DISASM: Self = Self(1 << 17);
    pub const IPC: Self = Self(1 << 18);
    pub const MACHINE_PID: Self = Self(1 << 19);
    pub const VCPU: Self = Self(1 << 20);
    pub const BRSTACKSYM: Self = Self(1 << 21);
    pub const CALLINDENT: Self = Self(1 << 22);
    pub const TOD: Self = Self(1 << 31);
    pub const SRCLINE: Self = Self(1 << 23);
    pub const TRACE: Self = Self(1 << 24);

    const NAMED: [(&str, Self); 26] = [
        ("tod", Self::TOD),
        ("comm", Self::COMM),
        ("pid", Self::PID),
        ("tid", Self::TID),
        ("cpu", Self::CPU),
        ("time", Self::TIME),
        ("period", Self::PERIOD),
        ("event", Self::EVENT),
        ("flags", Self::FLAGS),
        ("synth", Self::SYNTH),
        ("ip", Self::IP),
        ("addr", Self::ADDR),
        ("sym", Self::SYM),
        ("symoff", Self::SYMOFF),
        ("dso", Self::DSO),
        ("brstack", Self::BRSTACK),
        ("insnlen", Self::INSNLEN),
        ("insn", Self::INSN),
        ("disasm", Self::DISASM),
        ("ipc", Self::IPC),
        ("machine_pid", Self::MACHINE_PID),
        ("vcpu", Self::VCPU),
        ("brstacksym", Self::BRSTACKSYM),
        ("callindent", Self::CALLINDENT),
        ("srcline", Self::SRCLINE),
        ("trace", Self::TRACE),
    ];

    pub fn of(columns: &[Self]) -> Self {
        columns.iter().fold(Self::default(), |all, &column| all.with(column, true))
    }

    /// Whether any of `columns` is in the set.
    #[inline]
    pub fn has(self, columns: Self) -> bool {
        self.0 & columns.0 != 0
    }

    pub fn with(self, columns: Self, present: bool) -> Self {
        Self(if present { self.0 | columns.0 } else { self.0 & !columns.0 })
    }

    pub fn shared(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Whether lines are left out altogether. Flags alone make no line.
    pub fn is_blank(self) -> bool {
        self.with(Self::FLAGS, false).0 == 0
    }

    /// The name of the first column in the set.
    pub fn name(self) -> &'static str {
        Self::NAMED.iter().find(|(_, column)| self.has(*column)).map_or("", |(name, _)| name)
    }
}

/// perf's other fields. They are never printed, so taking one away is allowed.
const UNSUPPORTED: &str = "bpf-output brstackinsn brstackinsnlen brstackoff \
    code_page_size data_page_size data_src ins_lat iregs metric misc phys_addr srccode \
    uregs weight";

/// The kinds of event that have columns of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// Hardware counters, and the branches, instructions and transactions of a trace.
    Hardware,
    Software,
    Tracepoint,
    Cache,
    Raw,
    Breakpoint,
    /// A trace's other events.
    Synth,
    Other,
}

impl Class {
    /// The first six are in the order of their `PERF_TYPE_` numbers.
    pub const ALL: [Self; 8] = [
        Self::Hardware,
        Self::Software,
        Self::Tracepoint,
        Self::Cache,
        Self::Raw,
        Self::Breakpoint,
        Self::Synth,
        Self::Other,
    ];

    pub fn of_pmu(pmu_type: u32) -> Self {
        Self::ALL[..Self::Synth as usize].get(pmu_type as usize).copied().unwrap_or(Self::Other)
    }

    fn named(name: &str) -> Result<Self, SyntaxError> {
        Ok(match name {
            "hw" => Self::Hardware,
            "sw" => Self::Software,
            "trace" => Self::Tracepoint,
            "raw" => Self::Raw,
            "break" => Self::Breakpoint,
            "synth" => Self::Synth,
            _ => return Err(SyntaxError::UnknownEventType(name.to_owned())),
        })
    }

    fn default_columns(self) -> Columns {
        use Columns as C;
        let origin = C::of(&[C::COMM, C::TID, C::CPU, C::TIME, C::EVENT]);
        let located = C::of(&[origin, C::IP, C::SYM, C::SYMOFF, C::DSO]);
        match self {
            Self::Tracepoint => C::of(&[origin, C::TRACE]),
            Self::Synth => C::of(&[located, C::SYNTH]),
            Self::Raw => C::of(&[located, C::PERIOD, C::ADDR]),
            _ => C::of(&[located, C::PERIOD]),
        }
    }
}

/// The columns of one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Choice {
    pub columns: Columns,
    /// Those that the user named.
    pub asked: Columns,
    /// Those that the user took away.
    pub declined: Columns,
    /// Whether the user touched the defaults.
    pub edited: bool,
}

/// The columns for each type of event. The default is perf's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fields {
    choices: [Choice; Class::ALL.len()],
    /// As in perf, flags are on or off for all types at once.
    flags: bool,
}

impl Default for Fields {
    fn default() -> Self {
        let choice =
            |class: Class| Choice { columns: class.default_columns(), ..Choice::default() };
        Self { choices: Class::ALL.map(choice), flags: false }
    }
}

impl Fields {
    /// Applies one argument of `-F`: `[TYPE:]FIELD,...` replaces the columns, and
    /// `[TYPE:]+FIELD,-FIELD,...` edits them.
    pub fn apply(&mut self, argument: &str) -> Result<(), SyntaxError> {
        let (classes, list) = match argument.split_once(':') {
            Some((class, list)) => {
                let class = Class::named(class)? as usize;
                (class..class + 1, list)
            }
            None if argument.is_empty() => return Err(SyntaxError::NoFields),
            None => (0..Class::ALL.len(), argument),
        };
        let choices = &mut self.choices[classes];
        let edits = list.trim_start().starts_with(['+', '-']);
        if !edits {
            choices.fill(Choice { edited: true, ..Choice::default() });
        }
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            if item.starts_with(['+', '-']) != edits {
                return Err(SyntaxError::MixedFields);
            }
            let wanted = !item.starts_with('-');
            let column = column_named(&item[usize::from(edits)..], wanted)?;
            if column == Columns::FLAGS {
                self.flags = wanted;
                continue;
            }
            for choice in &mut *choices {
                choice.columns = choice.columns.with(column, wanted);
                choice.asked = choice.asked.with(column, wanted);
                choice.declined = choice.declined.with(column, !wanted);
                choice.edited = true;
            }
        }
        Ok(())
    }

    /// Prints assembly wherever an instruction's bytes were asked for.
    pub fn disassemble(&mut self) {
        for Choice { columns, .. } in &mut self.choices {
            if columns.has(Columns::INSN) {
                *columns = columns.with(Columns::INSN, false).with(Columns::DISASM, true);
            }
        }
    }

    pub(super) fn has_time_of_day(&self) -> bool {
        self.choices.iter().any(|choice| choice.columns.has(Columns::TOD))
    }

    pub(super) fn choice(&self, class: Class) -> Choice {
        let choice = self.choices[class as usize];
        Choice { columns: choice.columns.with(Columns::FLAGS, self.flags), ..choice }
    }
}

fn column_named(name: &str, wanted: bool) -> Result<Columns, SyntaxError> {
    if let Some((_, column)) = Columns::NAMED.iter().find(|(known, _)| *known == name) {
        Ok(*column)
    } else if !UNSUPPORTED.split(' ').any(|known| known == name) {
        Err(SyntaxError::UnknownField(name.to_owned()))
    } else if wanted {
        Err(SyntaxError::UnsupportedField(name.to_owned()))
    } else {
        Ok(Columns::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(arguments: &[&str]) -> Result<Fields, SyntaxError> {
        let mut fields = Fields::default();
        arguments.iter().try_for_each(|argument| fields.apply(argument))?;
        Ok(fields)
    }

    #[test]
    fn lists_replace_and_signs_edit() {
        let fields = apply(&["ip,sym,flags", "+addr,-sym,-weight", "sw:"]).unwrap();
        let expected = Columns::of(&[Columns::IP, Columns::ADDR, Columns::FLAGS]);
        assert_eq!(fields.choice(Class::Hardware).columns, expected);
        assert!(fields.choice(Class::Software).columns.is_blank());
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(apply(&["ip,+sym"]), Err(SyntaxError::MixedFields));
        assert_eq!(apply(&["+ip,sym"]), Err(SyntaxError::MixedFields));
        assert_eq!(apply(&[""]), Err(SyntaxError::NoFields));
        assert_eq!(apply(&["é"]), Err(SyntaxError::UnknownField("é".into())));
        assert_eq!(apply(&["+uregs"]), Err(SyntaxError::UnsupportedField("uregs".into())));
        assert_eq!(apply(&["soft:ip"]), Err(SyntaxError::UnknownEventType("soft".into())));
    }
}

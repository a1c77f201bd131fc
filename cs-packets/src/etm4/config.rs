//! What a trace unit's registers say about its trace.

use crate::reader::bit;

/// The registers that a recording keeps. One that it lacks is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Registers {
    /// What is turned on.
    pub trcconfigr: u32,
    /// What the unit can trace.
    pub trcidr0: u32,
    /// The version of ETMv4.
    pub trcidr1: u32,
    /// The sizes of fields.
    pub trcidr2: u32,
    /// The greatest speculation depth.
    pub trcidr8: u32,
    /// The architecture, which tells ETE from ETMv4.
    pub trcdevarch: u32,
    /// Whether the core is a Cortex-M, which no trace register says.
    pub m_profile: bool,
}

/// How to read one trace unit's packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    registers: Registers,
}

impl Config {
    /// The configuration of a unit with these registers.
    pub const fn new(registers: Registers) -> Self {
        Self { registers }
    }

    /// The registers that it was made from.
    pub const fn registers(&self) -> Registers {
        self.registers
    }

    /// The major and minor version. ETE counts as major version 5.
    #[inline]
    pub fn version(&self) -> (u8, u8) {
        let Registers { trcidr1, trcdevarch, .. } = self.registers;
        let nibble = |register: u32, shift: u32| (register >> shift & 0xf) as u8;
        // All ones in TRCIDR1 defer to TRCDEVARCH.
        if nibble(trcdevarch, 12) >= 5 || (nibble(trcidr1, 8) == 0xf && trcdevarch != 0) {
            (nibble(trcdevarch, 12), nibble(trcdevarch, 16))
        } else if nibble(trcidr1, 8) == 0xf {
            (5, 0)
        } else {
            (4, nibble(trcidr1, 4))
        }
    }

    /// Whether the protocol is ETE.
    #[inline]
    pub fn is_ete(&self) -> bool {
        self.version().0 >= 5
    }

    /// Whether the core is a Cortex-M.
    #[inline]
    pub fn m_profile(&self) -> bool {
        self.registers.m_profile
    }

    /// How many P0 elements may be uncommitted. One more commits the oldest.
    #[inline]
    pub fn max_speculation(&self) -> u32 {
        self.registers.trcidr8
    }

    /// Whether a return to the top of the return stack is traced without its address.
    #[inline]
    pub fn return_stack(&self) -> bool {
        bit(self.registers.trcconfigr, 12)
    }

    /// Whether direct branches may be traced with their addresses too.
    pub fn branch_broadcast(&self) -> bool {
        bit(self.registers.trcconfigr, 3)
    }

    /// Whether context IDs are traced.
    pub fn traces_context_id(&self) -> bool {
        bit(self.registers.trcconfigr, 6)
    }

    /// Whether VMIDs are traced.
    pub fn traces_vmid(&self) -> bool {
        bit(self.registers.trcconfigr, 7)
    }

    /// Whether timestamps are traced.
    pub fn timestamps(&self) -> bool {
        bit(self.registers.trcconfigr, 11)
    }

    /// The size of a context ID in bytes: 0 or 4.
    pub fn context_id_len(&self) -> u8 {
        if self.registers.trcidr2 >> 5 & 0x1f == 4 { 4 } else { 0 }
    }

    /// The size of a VMID in bytes: 0, 1, 2 or 4.
    pub fn vmid_len(&self) -> u8 {
        match self.registers.trcidr2 >> 10 & 0x1f {
            len @ (1 | 2 | 4) => len as u8,
            _ => 0,
        }
    }

    /// Whether WFI, WFE and their timed forms are P0 instructions, which take an atom.
    pub fn wfx_is_waypoint(&self) -> bool {
        bit(self.registers.trcidr2, 31) && self.version() >= (4, 3)
    }

    /// Whether the start of a transaction is a P0 element, which counts in commits and cancels.
    pub fn transaction_start_is_p0(&self) -> bool {
        !bit(self.registers.trcidr0, 30)
    }

    /// Whether a marker precedes each timestamp, at the place that the time belongs to.
    pub fn timestamp_markers(&self) -> bool {
        bit(self.registers.trcidr0, 23) && self.version() >= (4, 6)
    }

    /// Whether cycle count packets also commit P0 elements.
    pub fn cycle_counts_commit(&self) -> bool {
        !(bit(self.registers.trcidr0, 29) && bit(self.registers.trcidr0, 7))
    }

    /// The feature, if one is on, under which atoms no longer stand for branches alone. The
    /// packets of such a trace can still be parsed.
    pub fn unsupported(&self) -> Option<&'static str> {
        if self.data_trace() {
            Some("data trace")
        } else if self.load_store_p0() {
            Some("tracing of loads and stores as P0 instructions")
        } else if self.conditional_trace() {
            Some("conditional instruction trace")
        } else {
            None
        }
    }

    fn load_store_p0(&self) -> bool {
        self.registers.trcconfigr & 0b110 != 0
    }

    pub(super) fn data_trace(&self) -> bool {
        self.registers.trcconfigr >> 16 & 0b11 != 0 && self.registers.trcidr0 >> 3 & 0b11 != 0
    }

    pub(super) fn conditional_trace(&self) -> bool {
        self.registers.trcconfigr >> 8 & 0b111 != 0 && bit(self.registers.trcidr0, 6)
    }

    pub(super) fn has_q_elements(&self) -> bool {
        self.registers.trcidr0 >> 15 & 0b11 != 0
    }

    /// The bits that the cycle counter has.
    pub(super) fn cycle_mask(&self) -> u32 {
        (1 << (12 + (self.registers.trcidr2 >> 25 & 0xf))) - 1
    }
}

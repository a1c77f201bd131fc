//! Selecting the host, guests, or some of their virtual CPUs.

use anyhow::bail;
use auxtrace_decode::vm::Vcpu;
use auxtrace_decode::{Selection, Trace};

use crate::reading::SELECTION;
use crate::values;

/// What these name adds up.
#[derive(clap::Args, Debug)]
pub struct Machines {
    /// Only the host; with the next three, the host too
    #[arg(long, help_heading = SELECTION)]
    host: bool,

    /// Only guests
    #[arg(long, help_heading = SELECTION)]
    guest: bool,

    /// Only these virtual CPUs, as vm-time numbers them
    #[arg(long, value_name = "VCPUS", value_delimiter = ',', help_heading = SELECTION)]
    #[arg(value_parser = values::number::<u32>)]
    vcpu: Vec<u32>,

    /// Only the virtual CPUs with these VMCSs, in hex
    #[arg(long, value_name = "VMCS,...", value_delimiter = ',')]
    #[arg(value_parser = hex, help_heading = SELECTION)]
    vmcs: Vec<u64>,
}

impl Machines {
    pub fn names_vcpus(&self) -> bool {
        !(self.vcpu.is_empty() && self.vmcs.is_empty())
    }

    pub fn select(&self, trace: &Trace) -> anyhow::Result<Selection> {
        let mut named = Vec::new();
        for number in &self.vcpu {
            named.extend(find(trace, &format!("vCPU {number}"), |vcpu| vcpu.number == *number)?);
        }
        for &vmcs in &self.vmcs {
            named.extend(find(trace, &format!("VMCS {vmcs:#x}"), |vcpu| vcpu.has_vmcs(vmcs))?);
        }
        let all = Selection::default();
        Ok(match (self.host, self.guest, named.is_empty()) {
            (false, false, true) | (true, true, true) => all,
            (false, true, true) => all.without_host(),
            (false, _, false) => all.without_host().vcpus(named),
            (true, ..) => all.vcpus(named),
        })
    }
}

/// Several machines can each have a vCPU of one number.
fn find(
    trace: &Trace,
    name: &str,
    is_meant: impl Fn(&Vcpu) -> bool,
) -> anyhow::Result<Vec<Option<u64>>> {
    let vcpus = trace.guests().vcpus().iter().filter(|vcpu| is_meant(vcpu));
    let found: Vec<_> = vcpus.map(|vcpu| vcpu.vmcs).collect();
    if found.is_empty() {
        bail!("the trace has no {name}; `auxtrace vm-time` lists those that it has");
    }
    Ok(found)
}

fn hex(text: &str) -> Result<u64, &'static str> {
    auxtrace_text::hex(text).ok_or("expected a number in hex, such as 0x1f2e3d")
}

//! Arm CoreSight: each CPU's trace unit, sinks, default terms, and `AUXTRACE_INFO`.

use auxtrace_perf_data::{Attr, CoreSightInfo, Etm3Registers, Etm4Registers, TraceUnit};

use super::pmu::Pmu;
use crate::doctor::Fault;
use crate::machine::Folder;
use crate::options::CpuList;

/// The ID that kernels before 6.3 give CPU 0; each later CPU's is two more.
const FIRST_LEGACY_TRACE_ID: u32 = 0x10;
/// After this many CPUs, those IDs would reach the reserved ones from 0x70 on.
const LEGACY_TRACE_IDS: u32 = 48;

/// Something that a trace unit may lack.
struct Feature {
    term: &'static str,
    /// Its bits of `TRCCONFIGR`.
    configuration: u32,
    in_etm4: fn(&Etm4Registers) -> bool,
    in_etm3: fn(&Etm3Registers) -> bool,
}

const FEATURES: [Feature; 6] = [
    Feature {
        term: "branch_broadcast",
        configuration: 1 << 3,
        in_etm4: |r| r.trcidr0 & 1 << 5 != 0, // TRCBB
        in_etm3: |_| false,
    },
    Feature {
        term: "cycacc",
        configuration: 1 << 4,
        in_etm4: |r| r.trcidr0 & 1 << 7 != 0, // TRCCCI
        in_etm3: |_| true,
    },
    Feature {
        term: "contextid1",
        configuration: 1 << 6,
        in_etm4: |r| r.trcidr2 >> 5 & 0x1f == 4, // CIDSIZE
        in_etm3: |_| false,
    },
    Feature {
        term: "contextid2",
        configuration: 1 << 7 | 1 << 15,
        in_etm4: |r| r.trcidr2 >> 29 & 3 != 0 && r.trcidr2 >> 10 & 0x1f >= 4, // VMIDOPT, VMIDSIZE
        in_etm3: |_| false,
    },
    Feature {
        term: "timestamp",
        configuration: 1 << 11,
        in_etm4: |r| r.trcidr0 >> 24 & 0x1f != 0, // TSSIZE
        in_etm3: |r| r.etmccer & 1 << 22 != 0,
    },
    Feature {
        term: "retstack",
        configuration: 1 << 12,
        in_etm4: |r| r.trcidr0 & 1 << 9 != 0, // RETSTACK
        in_etm3: |r| r.etmccer & 1 << 23 != 0,
    },
];

impl Feature {
    /// Before Linux 5.12 there is only `contextid`. Since then it is another name for whichever of
    /// the two registers holds the thread ID.
    fn is_on(&self, pmu: &Pmu, attr: &Attr) -> bool {
        let is_old_name = self.term == "contextid1" && pmu.mask(self.term) == 0;
        pmu.get(attr, if is_old_name { "contextid" } else { self.term }) != 0
    }
}

/// The trace units that sysfs links to the PMU, by CPU.
#[derive(Clone, Debug)]
pub(crate) struct Units(Vec<(u32, TraceUnit)>);

impl Units {
    /// Those of `wanted`, or of every CPU.
    pub fn read(pmu: &Pmu, wanted: Option<&CpuList>) -> Self {
        let names = pmu.folder.names("");
        let cpus: CpuList =
            names.iter().filter_map(|n| n.strip_prefix("cpu")?.parse().ok()).collect();
        let cpus = cpus.as_slice().iter().filter(|&&cpu| wanted.is_none_or(|w| w.contains(cpu)));
        let unit = |cpu| read_unit(&pmu.folder.join(format!("cpu{cpu}")), cpu);
        Self(cpus.filter_map(|&cpu| Some((cpu, unit(cpu)?))).collect())
    }

    pub fn cpus(&self) -> CpuList {
        self.0.iter().map(|(cpu, _)| *cpu).collect()
    }

    /// Each optional term, with the CPUs that support it.
    pub fn support(&self) -> impl Iterator<Item = (&'static str, CpuList)> {
        FEATURES.iter().map(|feature| (feature.term, self.cpus_where(feature, true)))
    }

    /// Turns on timestamps and thread IDs, which order the CPUs' traces and say whose they are.
    pub(super) fn set_defaults(
        &self,
        pmu: &Pmu,
        attr: &mut Attr,
        finest_clock: bool,
    ) -> Result<(), Fault> {
        for term in ["timestamp", "contextid"].into_iter().chain(finest_clock.then_some("cycacc")) {
            let mut with_term = *attr;
            pmu.set_default(&mut with_term, term, 1)?;
            if self.check(pmu, &with_term).is_ok() {
                *attr = with_term;
            }
        }
        Ok(())
    }

    /// Refuses what a unit lacks: the driver would trace nothing there, or ignore the term.
    pub(super) fn check(&self, pmu: &Pmu, attr: &Attr) -> Result<(), Fault> {
        for feature in FEATURES.iter().filter(|feature| feature.is_on(pmu, attr)) {
            let lacking = self.cpus_where(feature, false);
            if !lacking.as_slice().is_empty() {
                let usable = self.support().filter(|(_, cpus)| *cpus == self.cpus());
                let usable: Vec<_> = usable.map(|(term, _)| term).collect();
                return Err(Fault::new(
                    format!("the trace unit of CPU {lacking} does not support {}", feature.term),
                    format!("leave it out; all traced CPUs support: {}", usable.join(", ")),
                ));
            }
        }
        // The driver would accept the event, and then fail each time that it starts it.
        if pmu.get(attr, "contextid2") != 0 && pmu.mask("contextid") != pmu.mask("contextid2") {
            return Err(Fault::new("contextid2 needs a kernel that runs at EL2", "use contextid"));
        }
        Ok(())
    }

    pub(super) fn info(&self, pmu: &Pmu, attr: &Attr, snapshot: bool) -> CoreSightInfo {
        let enabled = FEATURES.iter().filter(|feature| feature.is_on(pmu, attr));
        let configuration = enabled.fold(0, |bits, feature| bits | feature.configuration);
        let mut info = CoreSightInfo::default();
        (info.pmu_type, info.snapshot, info.units) = (pmu.number, snapshot, self.0.clone());
        for (_, unit) in &mut info.units {
            match unit {
                TraceUnit::Etm4(registers) => registers.trcconfigr = configuration,
                // The terms were placed to match this register.
                TraceUnit::Etm3(registers) => registers.etmcr = attr.config as u32,
                _ => {}
            }
        }
        info
    }

    fn cpus_where(&self, feature: &Feature, is_supported: bool) -> CpuList {
        let supports = |unit: &TraceUnit| match unit {
            TraceUnit::Etm4(registers) => (feature.in_etm4)(registers),
            TraceUnit::Etm3(registers) => (feature.in_etm3)(registers),
            _ => false,
        };
        let units = self.0.iter().filter(|(_, unit)| supports(unit) == is_supported);
        units.map(|(cpu, _)| *cpu).collect()
    }
}

pub(super) fn set_sink(pmu: &Pmu, attr: &mut Attr, sink: &str) -> Result<(), Fault> {
    let id = pmu.folder.join("sinks").hex(sink).ok_or_else(|| {
        let sinks = pmu.folder.names("sinks");
        let problem = format!("{} has no sink `{sink}`", pmu.name);
        if sinks.is_empty() {
            Fault::new(problem, "leave it out")
        } else {
            Fault::new(problem, format!("use one of: @{}", sinks.join(", @")))
        }
    })?;
    pmu.set(attr, "sinkid", id)
}

fn read_unit(folder: &Folder, cpu: u32) -> Option<TraceUnit> {
    let register = |path| folder.hex(path).map(|value| value as u32);
    let trace_id = FIRST_LEGACY_TRACE_ID + 2 * (cpu % LEGACY_TRACE_IDS);
    let Some(trcidr0) = register("trcidr/trcidr0") else {
        let mut registers = Etm3Registers::default();
        registers.etmtraceidr = trace_id;
        registers.etmccer = register("mgmt/etmccer")?;
        registers.etmidr = register("mgmt/etmidr")?;
        return Some(TraceUnit::Etm3(registers));
    };
    let mut registers = Etm4Registers::default();
    registers.trctraceidr = trace_id;
    registers.trcidr0 = trcidr0;
    registers.trcidr1 = register("trcidr/trcidr1")?;
    registers.trcidr2 = register("trcidr/trcidr2")?;
    registers.trcidr8 = register("trcidr/trcidr8")?;
    registers.trcauthstatus = register("mgmt/trcauthstatus")?;
    registers.timestamp_source = folder.parse("ts_source");
    registers.trcdevarch = register("mgmt/trcdevarch");
    if !registers.is_ete() {
        registers.trcdevarch = None;
    }
    Some(TraceUnit::Etm4(registers))
}

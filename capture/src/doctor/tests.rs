use std::io::Error;

use super::explain::cause;
use super::{Diagnosis, Step};
use crate::machine::fake::{ETM, Fake};

fn diagnose(fake: &Fake) -> Diagnosis {
    Diagnosis::of(&fake.machine(), None)
}

#[test]
fn a_machine_without_trace_hardware_is_told_why() {
    for (cpuinfo, words, is_amd, is_virtual) in [
        ("vendor_id\t: AuthenticAMD\nflags\t\t: fpu hypervisor", "AMD", true, true),
        ("vendor_id\t: GenuineIntel\nflags\t\t: fpu hypervisor", "virtual machine", false, true),
        ("vendor_id\t: GenuineIntel\nflags\t\t: fpu", "lacks Intel PT", false, false),
        ("CPU implementer\t: 0x41", "no CoreSight", false, false),
    ] {
        let found = diagnose(&Fake::bare().with("proc/cpuinfo", cpuinfo));
        assert!(!found.can_trace() && !found.can_trace_guests && found.tracer.is_none());
        assert!(found.faults[0].problem.contains(words), "{found:?}");
        assert_eq!((found.is_amd, found.is_virtual), (is_amd, is_virtual));
    }
}

#[test]
fn root_has_no_limits_and_a_user_has_three() {
    let root = diagnose(&Fake::skylake());
    assert!(root.can_trace() && root.can_trace_guests && root.limits.is_empty(), "{root:?}");
    let tracer = root.tracer.unwrap();
    assert!(tracer.capabilities.contains(&("mtc_periods".into(), "0x249".into())));
    assert_eq!((root.lockable_bytes, tracer.address_filters), (None, 2));

    let user = diagnose(&Fake::skylake().unprivileged());
    assert!(user.can_trace() && !user.can_trace_guests);
    assert_eq!(user.lockable_bytes, Some((4 * 516 + 64) << 10));
    let fixes = ["ulimit -l", "paranoid=0", "paranoid=1"];
    assert_eq!(user.limits.len(), fixes.len());
    assert!(user.limits.iter().zip(fixes).all(|(limit, fix)| limit.fix.contains(fix)), "{user:?}");
}

#[test]
fn coresight_needs_a_sink() {
    let fake = Fake::juno(&[0, 1]);
    let found = diagnose(&fake);
    assert!(found.can_trace() && !found.can_trace_guests);
    let tracer = found.tracer.unwrap();
    assert_eq!(tracer.sinks, ["tmc_etf0", "tmc_etr0"]);
    assert!(tracer.capabilities.contains(&("timestamp".into(), "0-1".into())));
    assert!(!diagnose(&fake.without(&format!("{ETM}/sinks"))).can_trace());
}

#[test]
fn the_kernels_refusals_are_traced_to_their_settings() {
    let fake = Fake::skylake().unprivileged().with("proc/1/status", "Uid:\t0\t0\t0\t0");
    for (step, errno, has_kernel, words) in [
        (Step::Open { pid: -1 }, libc::EACCES, true, "paranoid=0"),
        (Step::Open { pid: 0 }, libc::EACCES, true, "paranoid=1"),
        (Step::Open { pid: 1 }, libc::EACCES, false, "another user"),
        (Step::Open { pid: 0 }, libc::EPERM, false, "seccomp"),
        (Step::Open { pid: 9 }, libc::ESRCH, false, "thread 9"),
        (Step::Open { pid: 0 }, libc::EBUSY, false, "one recording at a time"),
        (Step::Open { pid: 0 }, libc::ENOSPC, false, "no hardware breakpoint is free"),
        (Step::MapAux, libc::EPERM, false, "only 2128K"),
        (Step::MapAux, libc::ENOMEM, false, "@SINK"),
    ] {
        let fault = cause(&fake.machine(), step, &Error::from_raw_os_error(errno), has_kernel);
        assert!(fault.to_string().contains(words), "{step:?}: {fault}");
    }
    let debian = fake.with("proc/sys/kernel/perf_event_paranoid", "3");
    let found = Diagnosis::of(&debian.machine(), Some(&Error::from_raw_os_error(libc::EACCES)));
    assert!(found.faults[0].fix.contains("paranoid=2"), "{found:?}");
}

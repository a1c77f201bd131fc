//! What each kind of error and gap means, and what to do about it.

use auxtrace_decode::Trace;
use auxtrace_decode::flow::{ErrorCause, GapCause};
use auxtrace_decode::vm::Guests;

use crate::text::escape;
use crate::vm_time::vcpu_name;

pub(super) fn mistimed_guests(trace: &Trace) -> impl Iterator<Item = String> {
    let vcpus = trace.guests_seen().into_iter().flat_map(Guests::vcpus);
    vcpus.filter(|vcpu| vcpu.is_uncorrected() || vcpu.has_wrong_offset()).map(|vcpu| {
        let fault = if vcpu.is_uncorrected() {
            "cannot be learnt, so its times are uncorrected; give it with --tsc-offset, or trace \
             the host too"
        } else {
            "is not what --tsc-offset says, going by the host's clock, so its times are wrong; \
             leave that option out to have it learnt"
        };
        format!("the TSC offset of {} {fault}", vcpu_name(vcpu))
    })
}

pub(super) fn explain_error(cause: &ErrorCause, trace: &Trace) -> String {
    let remedy = match cause {
        ErrorCause::MissingCode(image) => {
            let text = match image.bytes() {
                Err(missing) => missing.to_string(),
                Ok(_) => format!(
                    "{} ends before the code that ran; supply the whole file with --symfs DIR",
                    image.name()
                ),
            };
            return escape(text.as_bytes()).into_owned();
        }
        ErrorCause::NoGuestCode => {
            "give its kernel with --guestvmlinux, --guestkallsyms and --guestmodules or with \
             --guestmount, its processes with --guest-data, or --guest-code if the hypervisor \
             process has it mapped"
        }
        ErrorCause::Unmapped if trace.is_raw() => {
            "a raw trace names no code, so give it with --elf FILE[:BASE] or --raw FILE:BASE"
        }
        ErrorCause::Unmapped if trace.is_coresight() && trace.recordings().is_empty() => {
            "the snapshot's memory dumps lack it, so give it with --elf FILE[:BASE] or --raw FILE:BASE"
        }
        ErrorCause::Unmapped => {
            "the recording lacks its mapping; give the code with --elf FILE:BASE or --raw FILE:BASE"
        }
        ErrorCause::BadPacket | ErrorCause::UnexpectedPacket => {
            "the trace is damaged there, and `auxtrace dump` shows how"
        }
        _ if trace.is_raw() => {
            "check that --elf and --raw give the files that ran, and their bases"
        }
        _ if trace.is_coresight() && trace.recordings().is_empty() => {
            "check that the snapshot's memory dumps hold the code that ran, at its addresses"
        }
        _ => "if a file has changed since it ran, supply the old one with --symfs DIR",
    };
    format!("{cause}; {remedy}")
}

pub(super) fn gap_remedy(cause: GapCause, trace: &Trace) -> &'static str {
    match cause {
        GapCause::Overflow if trace.is_coresight() => {
            "the trace unit made trace faster than its sink took it; \
             record without cycacc, or trace less code with an address filter"
        }
        GapCause::UnknownReturn if trace.is_coresight() => {
            "a return's call was not decoded; mend the errors before it, or record without retstack"
        }
        GapCause::ConflictingSnapshots if trace.is_coresight() => {
            "two snapshots contradict each other, so execution may be repeated; \
             `auxtrace stitch` lists them"
        }
        _ => explain_gap(cause).1,
    }
}

/// The cause's fixed name, and what it means with its remedy.
pub(crate) fn explain_gap(cause: GapCause) -> (&'static str, &'static str) {
    match cause {
        GapCause::Overflow => (
            "overflow",
            "the processor made trace faster than it could write it; \
             record without cyc, or trace less code with an address filter",
        ),
        GapCause::LostData => (
            "lost_data",
            "a buffer was full; after truncations record with a larger -m,SIZE, and otherwise with \
             a larger --user-buffer-size or --history",
        ),
        GapCause::SwitchedOff => ("switched_off", "tracing was switched off, as was asked"),
        GapCause::BetweenSnapshots => (
            "between_snapshots",
            "execution fell between two snapshots; take larger ones, or take them more often",
        ),
        GapCause::ConflictingSnapshots => (
            "conflicting_snapshots",
            "two snapshots have an equal TSC but different bytes, so one is damaged and execution \
             may be repeated; `auxtrace stitch` lists them",
        ),
        GapCause::WithoutPath => (
            "without_path",
            "the trace unit counted instructions without tracing their path; record with Q elements off",
        ),
        GapCause::UnknownReturn => (
            "unknown_return",
            "a return's call was not decoded; mend the errors before it, or record with noretcomp",
        ),
        GapCause::AfterError => {
            ("after_error", "flow was lost again after a decode error; mend that first")
        }
        _ => ("other", "execution is missing"),
    }
}

//! Selections that skip trace, on a recording whose every burst is known.

use crate::recording::{Recording, burst};
use crate::support::Scratch;

const BURSTS: u64 = 3000;
/// Process 3 has CPU 1 for these bursts only.
const VISIT: std::ops::Range<u64> = 700..760;

fn time(cpu: u32, nth: u64) -> u64 {
    1000 + 100 * nth + 10 * u64::from(cpu)
}

fn pid(cpu: u32, nth: u64) -> i32 {
    if cpu == 1 && VISIT.contains(&nth) { 3 } else { cpu.cast_signed() + 1 }
}

/// Two CPUs of some sixty chunks each. A bad packet follows burst 1500 on CPU 0.
fn recording() -> Scratch {
    let mut recording = Recording::per_cpu();
    recording.exec(1, 1, "/bin/short").exec(2, 2, "/bin/short").exec(3, 3, "/bin/short");
    for cpu in 0..2 {
        recording.cpu = Some(cpu);
        for turn in [0..VISIT.start, VISIT, VISIT.end..BURSTS] {
            let (start, end) = (time(cpu, turn.start) - 20, time(cpu, turn.end) - 30);
            recording.turn(pid(cpu, turn.start), start, end);
        }
        let mut bursts: Vec<_> = (0..BURSTS).map(|nth| burst(time(cpu, nth))).collect();
        bursts[1500].extend(if cpu == 0 { [0x02, 0xff] } else { [0, 0] });
        recording.trace(-1, 0, &bursts.concat());
    }
    recording.save()
}

/// The process and time of each burst that `script` shows.
fn shown(scratch: &Scratch, selection: &str) -> Vec<(i32, u64)> {
    let run = scratch.run(&format!("script --itrace=b -F tid,time,flags --ns {selection}"));
    assert_eq!(run.status, Some(0), "{run:?}");
    let read = |line: &str| {
        let (tid, rest) = line.trim().split_once(' ').unwrap();
        let digits = rest.trim().split_once(':').unwrap().0.replace('.', "");
        (tid.parse().unwrap(), digits.parse().unwrap())
    };
    run.out.lines().filter(|line| line.contains("tr strt")).map(read).collect()
}

fn bursts(is_kept: impl Fn(i32, u64) -> bool) -> Vec<(i32, u64)> {
    let all = (0..BURSTS).flat_map(|nth| [0, 1].map(|cpu| (pid(cpu, nth), nth, time(cpu, nth))));
    all.filter(|&(pid, nth, _)| is_kept(pid, nth)).map(|(pid, _, time)| (pid, time)).collect()
}

#[test]
fn a_window_or_a_thread_has_all_its_bursts() {
    let scratch = recording();
    let window = "--time 0.000076000,0.000201010";
    assert_eq!(shown(&scratch, window), bursts(|_, nth| (750..=2000).contains(&nth)));
    assert_eq!(shown(&scratch, "--tid 3"), bursts(|pid, _| pid == 3));
    assert_eq!(
        shown(&scratch, &format!("--pid 2 {window}")),
        bursts(|pid, nth| pid == 2 && (750..=2000).contains(&nth))
    );
}

#[test]
fn the_last_lines_include_those_of_a_thread_that_ended_early() {
    let scratch = recording();
    let last = |count| move |pid, nth| nth + count >= if pid == 3 { VISIT.end } else { BURSTS };
    // A burst has four lines, in 38 bytes. The second count needs more trace than is first tried.
    assert_eq!(shown(&scratch, "--last 8"), bursts(last(2)));
    assert_eq!(shown(&scratch, "--last 4000"), bursts(last(1000)));
}

#[test]
fn the_last_lines_need_no_more_than_the_ends() {
    let scratch = recording();
    let status = |options| scratch.run(&format!("script --itrace=b --strict {options}")).status;
    assert_eq!((status("--last 8"), status("--last 12000")), (Some(0), Some(3)));
}

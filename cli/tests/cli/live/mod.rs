//! `script -` on a pipe that is still being written.

mod instalments;

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use auxtrace_perf_data::{
    Aux, AuxFlags, FileKey, KeptFile, PerfData, Preamble, ProgressMark, Record, Writer,
};

use crate::recording::{LONG, LONG_BURST, Recording, SHORT_BURST, burst, programs};
use crate::support::{Run, Scratch, auxtrace};

/// Only there so that a hang fails the test.
const PATIENCE: Duration = Duration::from_mins(1);
const LISTING: &str = "--itrace=i1ie --ns -F cpu,tid,time,ip";

fn mark(recording: &mut Recording, time: u64) {
    recording.add(0, 0, &Record::Progress(ProgressMark::new(time)));
}

/// The recording in the pipe format, cut after each mark.
fn parts(recording: Recording, compression: Option<i32>) -> Vec<Vec<u8>> {
    let data = PerfData::parse(recording.bytes().into()).unwrap();
    let mut preamble = Preamble::new(data.events(), data.features());
    preamble.compression = compression;
    let mut writer = Writer::pipe(Vec::new(), &preamble).unwrap();
    let mut ends = vec![0];
    for record in data.records() {
        writer.copy(&record).unwrap();
        if let Ok(Record::Progress(_)) = record.parse() {
            ends.push(writer.position() as usize);
        }
    }
    let bytes = writer.finish().unwrap();
    ends.windows(2).map(|ends| bytes[ends[0]..ends[1]].to_vec()).collect()
}

/// A running `script -`.
struct Script {
    child: Child,
    lines: Receiver<String>,
    out: String,
}

impl Script {
    fn spawn(scratch: &Scratch, options: &str) -> Child {
        let mut command = auxtrace();
        command.env_clear().current_dir(scratch.path("")).args(["script", "-"]);
        command.args(options.split(' ')).stdin(Stdio::piped()).stderr(Stdio::piped());
        command.stdout(Stdio::piped()).spawn().unwrap()
    }

    fn start(scratch: &Scratch, options: &str) -> Self {
        let (mut child, (sender, lines)) = (Self::spawn(scratch, options), mpsc::channel());
        let mut out = BufReader::new(child.stdout.take().unwrap()).lines();
        thread::spawn(move || out.try_for_each(|line| sender.send(line.unwrap() + "\n")));
        Self { child, lines, out: String::new() }
    }

    /// Writes `bytes`, and waits for this many more lines.
    #[track_caller]
    fn feed(&mut self, bytes: &[u8], lines: u64) {
        self.child.stdin.as_mut().unwrap().write_all(bytes).unwrap();
        for _ in 0..lines {
            self.out += &self.lines.recv_timeout(PATIENCE).unwrap();
        }
    }

    fn finish(mut self) -> Run {
        let output = self.child.wait_with_output().unwrap();
        self.out.extend(self.lines);
        let err = String::from_utf8(output.stderr).unwrap();
        Run { status: output.status.code(), out: self.out, err }
    }
}

/// CPU 1 runs `short` in each of four parts. CPU 2 runs `long` in the first and then idles, and
/// CPU 0 has no trace before the third, where it runs a file that was kept in the first.
pub fn three_cpus(compression: Option<i32>) -> Vec<Vec<u8>> {
    let mut recording = Recording::per_cpu();
    let key = FileKey { path: b"/gone", device: 0, inode: 0 };
    let kept = KeptFile::new(key, LONG.len() as u64, 0, LONG);
    recording.exec(10, 1, "/short").exec(10, 2, "/long").add(0, 0, &Record::KeptFile(kept));
    recording.cpu = Some(2);
    recording.turn(2, 120, 140).trace(-1, 0, &burst(130));
    for part in 1..=4 {
        let (time, offset) = (part * 100, (part as usize - 1) * burst(0).len());
        recording.cpu = Some(1);
        recording.turn(1, time, time + 60).trace(-1, offset, &burst(time + 50));
        if part == 3 {
            // It runs after the mark's time, so it waits for the next.
            recording.cpu = Some(0);
            recording.exec(390, 3, "/gone").turn(3, 400, 420).trace(-1, 0, &burst(410));
        }
        mark(&mut recording, if part == 4 { u64::MAX } else { time + 99 });
    }
    parts(recording, compression)
}

#[test]
fn each_part_is_printed_before_the_next_comes_though_a_cpu_idles() {
    for compression in [None, Some(1)] {
        let (scratch, parts) = (programs(), three_cpus(compression));
        let options = format!("{LISTING} --show-switch-events --strict");
        let mut script = Script::start(&scratch, &options);
        // Each burst has its two switches.
        script.feed(&parts[0], SHORT_BURST + LONG_BURST + 4);
        let (start, rest) = parts[1].split_at(parts[1].len() - 50);
        script.feed(start, 0);
        script.feed(rest, SHORT_BURST + 2);
        script.feed(&parts[2], SHORT_BURST + 2);
        script.feed(&parts[3], 0);
        let live = script.finish();
        assert_eq!((live.status, &*live.err), (Some(0), ""));
        assert_eq!(live.out.lines().count() as u64, 4 * SHORT_BURST + 2 * LONG_BURST + 12);
        scratch.write("saved", parts.concat());
        assert_eq!(live.out, scratch.run(&format!("script {options} saved")).out);
    }
}

#[test]
fn an_option_that_needs_the_end_waits_for_it_and_says_so() {
    let (scratch, pipe) = (programs(), three_cpus(None).concat());
    scratch.write("saved", &pipe);
    for option in ["--last 3", "--time 50%/1", "--header", "--itrace=Z"] {
        let run = scratch.pipe(&format!("script --itrace=i1i {option} -"), pipe.clone());
        let name = option.split(' ').next().unwrap();
        assert!(run.err.contains(&format!("{name} needs the whole input")), "{run:?}");
        let saved = scratch.run(&format!("script --itrace=i1i {option} saved")).out;
        let flow = |text: &str| text.lines().filter(|it| !it.starts_with('#')).collect::<String>();
        assert!(!flow(&saved).is_empty() && flow(&run.out) == flow(&saved), "{run:?}");
    }
}

#[test]
fn a_killed_recorder_leaves_all_that_it_wrote_and_a_warning() {
    let (scratch, parts) = (programs(), three_cpus(None));
    let whole = parts[..3].concat();
    for (pipe, is_cut) in [(whole.clone(), false), ([&whole, &parts[3][..20]].concat(), true)] {
        scratch.write("saved", &pipe);
        let run = scratch.pipe(&format!("script {LISTING} --strict -"), pipe);
        assert_eq!(run.status, Some(3));
        run.assert_warns("was it killed?");
        let cut = format!("cut short in the record at offset {:#x}", whole.len());
        assert_eq!(run.err.contains(&cut), is_cut, "{run:?}");
        assert_eq!(run.out.lines().count() as u64, 3 * SHORT_BURST + 2 * LONG_BURST);
        assert_eq!(run.out, scratch.run(&format!("script {LISTING} saved")).out);
    }
}

/// One thread with a burst at 110 and a mark at 200, then what `go_on` adds, and the end.
fn after_one_burst(go_on: impl FnOnce(&mut Recording, usize)) -> Run {
    let mut recording = Recording::per_thread();
    recording.exec(10, 1, "/short").trace(1, 0, &burst(110));
    mark(&mut recording, 200);
    go_on(&mut recording, burst(0).len());
    mark(&mut recording, u64::MAX);
    let (scratch, parts) = (programs(), parts(recording, None));
    let mut script = Script::start(&scratch, "--itrace=i1ie -F ip --strict");
    script.feed(&parts[0], SHORT_BURST);
    script.feed(&parts[1..].concat(), 0);
    script.finish()
}

#[test]
fn a_loss_is_reported_once_though_its_time_was_printed() {
    let run = after_one_burst(|recording, end| {
        let full = Aux { offset: end as u64, size: 0, flags: AuxFlags::TRUNCATED };
        recording.add(250, 1, &Record::Aux(full)).trace(1, end, &burst(310));
        mark(recording, 400);
    });
    assert_eq!(run.status, Some(3));
    run.assert_warns("1 gap lasting 200 ns");
    assert_eq!(run.out.lines().count() as u64, 2 * SHORT_BURST + 1, "{run:?}");
}

#[test]
fn trace_that_a_mark_should_have_followed_is_not_dropped_silently() {
    let run = after_one_burst(|recording, end| _ = recording.trace(1, end, &burst(150)));
    assert_eq!(run.status, Some(3));
    run.assert_warns("came after its time had been printed");
}

#[test]
fn a_closed_output_ends_it_quietly_while_the_input_is_open() {
    let (scratch, parts) = (programs(), three_cpus(None));
    let mut child = Script::spawn(&scratch, LISTING);
    let (mut input, mut out) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    input.write_all(&parts[0]).unwrap();
    out.read_exact(&mut [0]).unwrap();
    drop(out);
    // It may be gone already.
    let _ = input.write_all(&parts[1..3].concat());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &[][..]));
}

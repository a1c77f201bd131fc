//! Long traces: memory, progress, interruptions, and files that shrink.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use auxtrace_pt_packets::{Ip, Packet, Tnt};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Scratch, auxtrace, shell_with_auxtrace};

const PERIOD_BYTES: usize = 4 << 10;
/// `jnz` to itself, and `jmp rax`.
const LOOP: [u8; 4] = [0x75, 0xfe, 0xff, 0xe0];
const FAR_LOOP: usize = 1 << 20;
const ERASE_LINE: &str = "\x1b[2K";

/// From one PSB to the next, the loop at `offset` in the code goes round six times for each TNT.
fn period(offset: usize, tnts: usize) -> Vec<u8> {
    let start = [Packet::Psb, Packet::PsbEnd, Packet::TipPge(Ip::Full(0x1000 + offset as u64))];
    let rounds = std::iter::repeat_n(Packet::ShortTnt(Tnt { bits: 0b11_1111, count: 6 }), tnts);
    let end = [Packet::ShortTnt(Tnt { bits: 0, count: 1 }), Packet::TipPgd(Ip::Suppressed)];
    let packets = start.into_iter().chain(rounds).chain(end);
    let mut bytes: Vec<u8> = packets.flat_map(|it| it.encode().unwrap().to_vec()).collect();
    bytes.resize(PERIOD_BYTES, 0);
    bytes
}

fn with_trace(trace: &[u8]) -> Scratch {
    Scratch::with(&[("pt", trace), ("code", &[&LOOP[..], &vec![0; FAR_LOOP - 4], &LOOP].concat())])
}

/// Hundreds of millions of branches: no test waits for them all.
fn endless() -> Scratch {
    with_trace(&period(0, 4000).repeat(16 << 10))
}

fn command(scratch: &Scratch, arguments: &str) -> Command {
    // Tests that a shell runs in the background inherit an ignored SIGINT.
    let heed = "env --default-signal=INT";
    let script = format!(r#"{heed} true 2>/dev/null && exec {heed} "$@"; exec "$@""#);
    let mut command = shell_with_auxtrace(&script);
    command.current_dir(scratch.path("")).env("TERM", "xterm").stdin(Stdio::null());
    command.args(arguments.split(' ')).args(["-j1", "pt", "--raw", "code:0x1000"]);
    command
}

/// A `script` that has printed a line, and soon waits for the rest to be read.
fn held_up_listing(scratch: &Scratch) -> (Child, BufReader<ChildStdout>) {
    held_up(command(scratch, "script --itrace=b -F ip"))
}

fn held_up(mut command: Command) -> (Child, BufReader<ChildStdout>) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut out = BufReader::new(child.stdout.take().unwrap());
    assert_ne!(out.read_line(&mut String::new()).unwrap(), 0);
    (child, out)
}

struct Terminal {
    screen: File,
    shown: Vec<u8>,
}

impl Terminal {
    /// Starts a command with a terminal as its standard error, and perhaps as its output too.
    fn run(mut command: Command, shows_output: bool) -> (Child, Self) {
        let size = Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        let out = if shows_output { pty.slave.try_clone().unwrap().into() } else { Stdio::null() };
        let child = command.stdout(out).stderr(pty.slave).spawn().unwrap();
        (child, Self { screen: pty.master.into(), shown: Vec::new() })
    }

    /// Reads until it has shown `text`, or is closed, and gives all that it has shown.
    fn read_until(&mut self, text: Option<&str>) -> String {
        let mut buffer = [0; 4096];
        let shown = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        while text.is_none_or(|text| !shown(&self.shown).contains(text))
            && let Ok(count @ 1..) = self.screen.read(&mut buffer)
        {
            self.shown.extend(&buffer[..count]);
        }
        shown(&self.shown)
    }
}

fn end(child: &mut Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(signal as i32));
}

#[cfg(target_os = "linux")]
fn end_with_peak_mb(child: &mut Child) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    end(child, Signal::SIGKILL);
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
}

#[test]
#[cfg(target_os = "linux")]
fn trace_that_has_been_decoded_does_not_stay_resident() {
    const TRACE_MB: usize = 96;
    // Nothing is printed until the end.
    let mut idle = [Packet::Psb, Packet::PsbEnd].map(|it| it.encode().unwrap().to_vec()).concat();
    idle.resize(16 * PERIOD_BYTES, 0);
    // An emulator that runs the tests has memory of its own.
    let [without, with] = [1, (TRACE_MB << 20) / idle.len()].map(|periods| {
        let scratch = with_trace(&[idle.repeat(periods), period(0, 4000).repeat(8)].concat());
        let (mut child, _out) = held_up_listing(&scratch);
        end_with_peak_mb(&mut child)
    });
    let is_emulated = auxtrace().get_args().next().is_some();
    let emulators = if is_emulated { without } else { 0 };
    assert!(with < emulators + TRACE_MB * 2 / 3, "{with} MB against {without}");
}

#[test]
#[cfg(target_os = "linux")]
fn deeply_indented_lines_are_not_held_back() {
    // `jnz` over a `ret` to a `call` of the start.
    let recursion = [0x75, 0x01, 0xc3, 0xe8, 0xf8, 0xff, 0xff, 0xff];
    let scratch = Scratch::with(&[("pt", &period(0, 1000).repeat(4)), ("code", &recursion)]);
    let mut command = auxtrace();
    let arguments = "script --call-trace --max-stack 5000 -j5 pt --raw code:0x1000";
    command.current_dir(scratch.path("")).args(arguments.split(' '));
    let (mut child, _out) = held_up(command);
    let peak_mb = end_with_peak_mb(&mut child);
    assert!(peak_mb < 128, "{peak_mb} MB");
}

#[test]
fn long_work_shows_a_bar_and_ctrl_c_erases_it() {
    let scratch = endless();
    let (mut child, mut terminal) = Terminal::run(command(&scratch, "script --itrace=b"), false);
    let shown = terminal.read_until(Some(" left"));
    assert!(["decoding ", "%", "B/s, ", " left"].iter().all(|it| shown.contains(it)), "{shown}");
    end(&mut child, Signal::SIGINT);
    let shown = terminal.read_until(None);
    assert!(shown.ends_with(ERASE_LINE) && !shown.contains('\n'), "{shown:?}");
}

#[test]
fn a_listing_on_the_terminal_gets_no_bar() {
    let scratch = endless();
    let (mut child, mut terminal) = Terminal::run(command(&scratch, "script --itrace=b"), true);
    terminal.read_until(Some("\n"));
    // One that began later has drawn its bar by then.
    let (mut other, mut its_own) = Terminal::run(command(&scratch, "script --itrace=b"), false);
    assert!(its_own.read_until(Some(" left")).contains(" left"));
    end(&mut other, Signal::SIGKILL);
    let mut more = Vec::new();
    (&terminal.screen).take(1 << 18).read_to_end(&mut more).unwrap();
    end(&mut child, Signal::SIGINT);
    assert!(!more.contains(&0x1b) && !terminal.shown.contains(&0x1b));
    assert!(!String::from_utf8_lossy(&more).contains("decoding"));
}

#[test]
#[cfg(feature = "parquet")]
fn a_signal_removes_the_unfinished_output_and_spares_the_old_one() {
    let scratch = endless();
    scratch.write("out/table", "old");
    let files = || fs::read_dir(scratch.path("out")).unwrap().count();
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let export = "export --format parquet --table branches -o out/table";
        let mut child = command(&scratch, export).spawn().unwrap();
        while files() == 1 && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        end(&mut child, signal);
        assert_eq!((files(), fs::read(scratch.path("out/table")).unwrap()), (1, "old".into()));
    }
}

#[test]
fn a_file_that_shrinks_is_an_error() {
    for name in ["pt", "code"] {
        let quiet = period(0, 1).repeat(256);
        let scratch = with_trace(&[period(0, 4000).repeat(8), quiet, period(FAR_LOOP, 1)].concat());
        let (child, mut out) = held_up_listing(&scratch);
        File::options().write(true).open(scratch.path(name)).unwrap().set_len(4096).unwrap();
        io::copy(&mut out, &mut io::sink()).unwrap();
        let ended = child.wait_with_output().unwrap();
        let message = String::from_utf8(ended.stderr).unwrap();
        assert_eq!(ended.status.code(), Some(1), "{message}");
        assert!(
            message.starts_with(&format!("auxtrace: error: {name} was shortened")),
            "{message}"
        );
    }
}

#[test]
fn a_pipe_without_room_says_where_it_was_going() {
    let scratch = with_trace(&[]);
    let count = |folder: &str| {
        let folder = scratch.path(folder);
        let variables = [("TMPDIR", folder.to_str().unwrap())];
        scratch.launch(&variables, "stats --json - --raw code:0x1000", period(0, 1).repeat(512))
    };
    assert_eq!(count("").instructions(), 512 * 8);
    let refused = count("absent");
    refused.assert_fails(1, &format!("file in {}", scratch.path("absent").display()));
    refused.assert_fails(1, "set TMPDIR");
}

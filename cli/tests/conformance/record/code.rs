//! Code that is not where a reader would look for it: in containers, deleted, or generated.

use std::fs;

use auxtrace_decode::{OpenOptions, Trace};

use super::{Bench, Running};
use crate::run::{Printed, auxtrace, command, hex};

const HOT_SCRIPT: &str =
    "function hot(n) { let s = 0; for (let i = 0; i < n; i++) s ^= i; return s }
    while (process.cpuUsage().user < 400000) hot(1e6)";

/// What a recording says was at an address.
struct Found {
    function: Option<String>,
    /// The whole image, unless it is missing.
    bytes: Option<Vec<u8>>,
}

fn open(bench: &Bench, file: &str) -> Trace {
    Trace::open(&[bench.path(file)], &OpenOptions::default()).unwrap()
}

/// `None` unless the function there has `name` in its name, and is not part of Node.js itself.
fn find(trace: &Trace, pid: i32, time: u64, address: u64, name: &str) -> Option<Found> {
    let spaces = trace.sideband().address_spaces();
    let mapping = spaces.find(spaces.view(pid, time), address)?;
    if mapping.image.name().ends_with("/node") {
        return None;
    }
    let function = mapping.image.symbol_at(mapping.offset_of(address)).map(|it| it.name);
    function.unwrap_or_default().contains(name).then(|| Found {
        function: function.map(str::to_owned),
        bytes: mapping.image.bytes().ok().map(<[u8]>::to_vec),
    })
}

fn nanoseconds(word: &str) -> u64 {
    word.replace(['.', ':'], "").parse().unwrap()
}

/// The code at each sample whose function has `name` in its name. perf reads the samples.
fn sampled_in(bench: &Bench, file: &str, name: &str) -> Vec<Found> {
    let trace = open(bench, file);
    let at_sample = |line: &str| {
        let [pid, time, ip] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        find(&trace, pid.parse().unwrap(), nanoseconds(time), hex(ip), name)
    };
    let samples = bench.perf(&format!("script --ns -F pid,time,ip -i {file}"));
    samples.lines().filter_map(at_sample).collect()
}

/// Records `phases`, which `script` starts in a mount namespace, and finds it after it is gone.
fn attach_and_find(script: &str, options: &str) -> Bench {
    let bench = Bench::new();
    let truth = fs::read(bench.path("phases")).unwrap();
    // The host has another program at the container's path.
    fs::create_dir(bench.path("root")).unwrap();
    fs::copy("/bin/true", bench.path("root/phases")).unwrap();
    let mut program = Running::start(command("unshare", bench.folder(), "-m sh -c").arg(script));
    program.expect("paused");
    fs::remove_file(bench.path("phases")).unwrap();
    let mut recorder =
        Running::start(&mut bench.record(&format!("{options} -p {}", program.child.id())));
    recorder.expect("Ctrl-C");
    program.resume();
    assert_eq!((program.status(), recorder.status()), (Some(0), Some(0)));
    fs::write(bench.path("truth"), &truth).unwrap();
    let files = if options.is_empty() { vec!["perf.data".into()] } else { bench.series() };
    let found: Vec<_> = files.iter().map(|file| sampled_in(&bench, file, "late")).collect();
    assert!(found.iter().map(Vec::len).sum::<usize>() >= 30);
    assert!(found.iter().flatten().all(|it| it.bytes.as_ref() == Some(&truth)));
    assert!(options.is_empty() || found[1..].iter().any(|later| !later.is_empty()));
    bench
}

const CONTAINED: &str = "mount -t tmpfs none root && cp phases root && exec root/phases p l400";

#[test]
#[ignore = "needs perf, perf events and mount namespaces"]
fn a_process_in_another_mount_namespace_has_its_own_code() {
    let bench = attach_and_find(CONTAINED, "");
    let id = bench.perf("buildid-list -i truth");
    let expected = format!("{} {}", id.trim(), bench.path("root/phases").display());
    assert!(bench.perf("buildid-list").contains(&expected), "{expected}");
}

#[test]
#[ignore = "needs perf, perf events and mount namespaces"]
fn each_rotated_file_has_the_code_and_the_vdso() {
    let bench = attach_and_find(CONTAINED, "--switch-output=1K -m 1");
    for file in bench.series() {
        let events = bench.perf(&format!("script --show-mmap-events -F pid -i {file}"));
        let Some(line) = events.lines().find(|line| line.ends_with("[vdso]")) else { continue };
        let pid =
            line.split(['/', ' ']).filter_map(|it| it.parse().ok()).find(|&it| it > 0).unwrap();
        let start = hex(line.split(['[', '(']).nth(1).unwrap());
        let vdso = find(&open(&bench, &file), pid, u64::MAX, start, "").unwrap().bytes.unwrap();
        fs::write(bench.path("vdso"), vdso).unwrap();
    }
    assert!(command("nm", bench.folder(), "-D vdso").text().contains("clock_gettime"));
}

#[test]
#[ignore = "needs perf, perf events, python3 and mount namespaces"]
fn deleted_files_and_memfds_are_kept() {
    attach_and_find("exec ./phases p l100", "");
    let memfd = "import os; f = os.memfd_create('x'); os.write(f, open('phases', 'rb').read()); \
        os.execve(f, ['x', 'p', 'l100'], {})";
    attach_and_find(&format!("exec python3 -c \"{memfd}\""), "");
}

#[test]
#[ignore = "needs perf, perf events and node"]
fn a_jitdump_loads_as_perf_injects_it() {
    let bench = Bench::new();
    fs::write(bench.path("hot.js"), HOT_SCRIPT).unwrap();
    bench.perf("record -o perf.data -k mono -e cpu-clock:u node --perf-prof hot.js");
    bench.perf("inject --jit -i perf.data -o injected");
    let (trace, mut hot) = (open(&bench, "perf.data"), 0);
    let events = bench.perf("script --ns --show-mmap-events -F pid,time -i injected");
    for line in events.lines().filter(|line| line.contains("/jitted-")) {
        // PID TIME: PERF_RECORD_MMAP2 PID/TID: [START(SIZE) @ OFFSET ...]: PROT PATH
        let words: Vec<_> = line.split([' ', '[', '(', ')']).filter(|it| !it.is_empty()).collect();
        let [start, offset] = [4, 7].map(|at| hex(words[at]));
        let elf = fs::read(words[words.len() - 1]).unwrap();
        let found =
            find(&trace, words[0].parse().unwrap(), nanoseconds(words[1]), start, "").unwrap();
        let code = found.bytes.unwrap();
        assert!(elf[offset as usize..].starts_with(&code), "{line}");
        // The mapping may cover unwinding tables too, so the size is that in the header of `.text`.
        let extent = [offset, code.len() as u64].map(u64::to_le_bytes).concat();
        assert!(elf.windows(extent.len()).any(|it| it == extent), "{line}");
        let name = format!("\0{}\0", found.function.unwrap());
        assert!(String::from_utf8_lossy(&elf).contains(&name), "{name:?} in {line}");
        hot += usize::from(name.contains("*hot"));
    }
    assert!(hot > 0);
}

#[test]
#[ignore = "needs perf, perf events, node and namespaces"]
fn a_containers_jitdump_and_perf_map_are_kept() {
    for (option, has_bytes) in [("--perf-prof", true), ("--perf-basic-prof", false)] {
        let bench = Bench::new();
        let script = format!("mount -t tmpfs none /tmp && cd /tmp && exec node {option} -e \"$0\"");
        bench.record("unshare -mpf sh -c").args([&script, HOT_SCRIPT]).text();
        let found = sampled_in(&bench, "perf.data", "hot");
        assert!(found.len() >= 30, "{option}: {}", found.len());
        assert!(found.iter().all(|it| it.bytes.is_some() == has_bytes));
    }
}

/// Maps memory for generated code, and waits.
const GENERATOR: &str = "import mmap, sys; m = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7); \
    print('paused', file=sys.stderr); sys.stdin.read(1)";

#[test]
#[ignore = "needs root, perf events, python3 and mount namespaces"]
fn a_process_cannot_have_another_users_file_copied() {
    let bench = Bench::new();
    let private = "echo 1000 10 private > /tmp/file; chmod 600 /tmp/file";
    for (maker, is_copied) in [
        ("mv /tmp/file $map; chown 65534 $map", true),
        ("mv /tmp/file $map", false),
        ("ln /tmp/file $map", false),
        ("ln -s /tmp/file $map", false),
        ("mkfifo $map", false),
    ] {
        let script = format!(
            "mount -t tmpfs none /tmp; cd /; map=/tmp/perf-$$.map; {private}; {maker}; \
             exec setpriv --reuid 65534 /usr/bin/python3 -c \"{GENERATOR}\""
        );
        let mut program =
            Running::start(command("unshare", bench.folder(), "-m sh -c").arg(script));
        program.expect("paused");
        bench.record(&format!("-p {} -- sleep 0.2", program.child.id())).text();
        program.resume();
        assert_eq!(program.status(), Some(0));
        let data = fs::read(bench.path("perf.data")).unwrap();
        assert_eq!(data.windows(10).any(|it| it == b"10 private"), is_copied, "{maker}");
    }
}

#[test]
#[ignore = "needs perf, perf events and mount namespaces"]
fn copies_can_be_limited_and_the_hosts_file_is_still_refused() {
    for (option, warns) in [("--no-keep-files", false), ("--keep-files 4K", true)] {
        let bench = Bench::new();
        fs::create_dir(bench.path("root")).unwrap();
        fs::copy("/bin/true", bench.path("root/phases")).unwrap();
        let mut program =
            Running::start(command("unshare", bench.folder(), "-m sh -c").arg(CONTAINED));
        program.expect("paused");
        let mut recorder =
            Running::start(&mut bench.record(&format!("{option} -p {}", program.child.id())));
        recorder.expect("Ctrl-C");
        program.resume();
        if warns {
            recorder.expect("files of code not copied: 1; raise --keep-files 4K");
        }
        assert_eq!((program.status(), recorder.status()), (Some(0), Some(0)));
        let found = sampled_in(&bench, "perf.data", "");
        assert!(found.iter().filter(|it| it.bytes.is_none()).count() >= 30, "{option}");
        assert!(sampled_in(&bench, "perf.data", "late").is_empty(), "{option}");
    }
}

#[test]
#[ignore = "needs perf events"]
fn too_many_processes_that_generate_code_get_one_warning() {
    let bench = Bench::new();
    let source = "#include <sys/mman.h>\n#include <sys/wait.h>\n#include <unistd.h>\n\
        int main(void) { for (int i = 0; i < 600; i++, wait(0)) if (!fork()) \
        _exit(!mmap(0, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }";
    fs::write(bench.path("many.c"), source).unwrap();
    command("cc", bench.folder(), "-o many many.c").text();
    for (option, count) in [("-q", 1), ("--no-keep-files", 0)] {
        let output = bench.record(&format!("{option} ./many")).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{said}");
        assert_eq!(said.matches("the limit of 512 files").count(), count, "{said}");
    }
}

#[test]
#[ignore = "needs perf and perf events"]
fn the_vdso_is_found_for_either_recorder_and_archived_with_the_samples() {
    let bench = Bench::new();
    let source = "#include <time.h>\nint main(void) { struct timespec t; \
        for (int i = 0; i < 2000000; i++) clock_gettime(CLOCK_MONOTONIC, &t); }";
    fs::write(bench.path("clock.c"), source).unwrap();
    command("cc", bench.folder(), "-o clock clock.c").text();
    let ours = |arguments: &str| auxtrace(bench.folder(), arguments).env("HOME", "/none").text();
    let in_vdso =
        |input: &str| ours(&format!("script -F ip,sym {input}")).matches("__vdso_").count();
    bench.perf("record -o perf.data -e cpu-clock:u ./clock");
    let expected = bench.perf("script -F ip,sym -i perf.data").matches("__vdso_").count();
    for cache in ["", "--buildid-dir .debug"] {
        assert_eq!(in_vdso(cache), expected);
        assert!(ours(&format!("archive -o a {cache}")).contains("vdso"));
        assert_eq!(in_vdso("a"), expected);
    }
    bench.record("--archive=b --switch-output=16K -m 1 -c 100000 ./clock").text();
    let series = bench.series().into_iter().filter(|name| name != "perf.data.old");
    let series = series.collect::<Vec<_>>().join(" ");
    let before = ours(&format!("script {series}"));
    fs::remove_file(bench.path("clock")).unwrap();
    assert_eq!(ours("script b"), before);
}

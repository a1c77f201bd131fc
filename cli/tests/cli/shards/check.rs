//! Checks that merged shards give what one run gives. The conformance tests use this too.

use std::convert::Infallible;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use assert_cmd::cargo::CommandCargoExt;
use auxtrace_decode::{Consumer, Decoder, OpenOptions, Shard, Trace};

/// For N of 1, 3 and 16, in shuffled orders and groupings, `merge` must give the output, messages
/// and status of `command`, which names its input. It runs in `folder`, and leaves parts there.
#[track_caller]
pub fn assert_merges_to_whole(folder: &Path, command: &str) {
    // An export need not be text.
    let file = if command.starts_with("export") { "-o result" } else { "" };
    let result = |command: String| {
        let mut output = run(folder, &format!("{command} --strict {file}"));
        assert!(matches!(output.status.code(), Some(0 | 3)), "{command}: {output:?}");
        if !file.is_empty() {
            output.stdout = fs::read(folder.join("result")).unwrap();
            fs::remove_file(folder.join("result")).unwrap();
        }
        output
    };
    let whole = result(command.to_owned());
    assert!(!whole.stdout.is_empty(), "{command} gave nothing");
    for count in [1, 3, 16] {
        // 7 shares no factor with any count, so this is each shard once.
        let shuffled = (0..count).map(|index| (index * 7 + 2) % count + 1);
        let parts: Vec<_> = shuffled
            .map(|number| write(folder, &format!("{command} --shard {number}/{count}"), number))
            .collect();
        let groups = parts.chunks(count / 4 + 2).zip(count + 1..).map(|(group, number)| {
            write(folder, &format!("merge --partial {}", group.join(" ")), number)
        });
        let groups: Vec<_> = groups.collect::<Vec<_>>().into_iter().rev().collect();
        for parts in [parts, groups] {
            let merged = result(format!("merge {}", parts.join(" ")));
            let what = format!("{command} in {count} shards, from {parts:?}");
            for (ours, theirs) in [(&merged.stdout, &whole.stdout), (&merged.stderr, &whole.stderr)]
            {
                let [lines, wanted] = [ours, theirs].map(|it| String::from_utf8_lossy(it));
                lines.lines().zip(wanted.lines()).for_each(|(a, b)| assert_eq!(a, b, "{what}"));
                assert!(ours == theirs, "{what}: {} bytes, not {}", ours.len(), theirs.len());
            }
            assert_eq!(merged.status, whole.status, "{what}");
        }
    }
}

/// How many of 16 shards of a trace have anything to decode.
pub fn busy_shards(input: &Path) -> usize {
    struct Nothing;
    impl Consumer for Nothing {
        type Output = ();
        fn path(&mut self, _: auxtrace_decode::Path<'_>) {}
        fn end_chunk(&mut self) {}
    }
    let trace = Trace::open([input], &OpenOptions::default()).unwrap();
    let is_busy = |&number: &u32| {
        let (decoder, mut chunks) =
            (Decoder::new(&trace).shard(Shard::new(number, 16).unwrap()), 0);
        let count = |_: &_, ()| {
            chunks += 1;
            Ok::<(), Infallible>(())
        };
        let Ok(_) = decoder.run(|| Nothing, count);
        chunks > 0
    };
    (1..=16).filter(is_busy).count()
}

/// Runs a command that writes a part, and gives that part's name.
#[track_caller]
fn write(folder: &Path, command: &str, number: usize) -> String {
    let name = format!("{number}.part");
    let output = run(folder, &format!("{command} -o {name}"));
    assert!(output.status.success() && output.stdout.is_empty(), "{command}: {output:?}");
    name
}

fn run(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::cargo_bin("auxtrace").unwrap();
    command.current_dir(folder).args(arguments.split_whitespace());
    command.env("HOME", folder.join("home")).env_remove("DEBUGINFOD_URLS").output().unwrap()
}

//! Source lines: agreement with addr2line, and files without sound DWARF.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use auxtrace_images::{Image, Images, LinesProblem, SearchPaths, SourceLine};
use object::{Object, ObjectSection};
use tempfile::tempdir;

use crate::programs::{compile, open, run, symbols};

const SOURCE: &str = "volatile int sink;
static inline __attribute__((always_inline)) void inner(int n) { sink = n * sink; }
static inline __attribute__((always_inline)) void middle(int n) { inner(n); }
__attribute__((noinline)) void outer(int n) {
    for (int i = 0; i < n; i++)
        middle(i);
}
void dropped(void) { sink = 9; }
int main(int argc, char **argv) { outer(argc); return 0; }
";

fn build(dir: &Path, flags: &str) -> PathBuf {
    let flags = format!("-O2 -ffunction-sections -Wl,--gc-sections,--build-id {flags}");
    compile(dir, "app", "c", SOURCE, &flags)
}

fn offsets(image: &Image) -> Vec<u64> {
    let ours = symbols(image).filter(|symbol| ["outer", "main"].contains(&symbol.name));
    ours.flat_map(|symbol| symbol.start..symbol.start + symbol.size).collect()
}

fn place(line: &SourceLine) -> String {
    format!("{}:{}", line.file, line.line)
}

/// Each frame's function and place, as `addr2line --functions --inlines` lists them.
fn chain(image: &Image, offset: u64) -> Vec<String> {
    let frames = image.lines().unwrap().frames_at(offset).into_iter();
    frames.flat_map(|frame| [frame.function.unwrap(), place(&frame.line.unwrap())]).collect()
}

fn assert_agrees_with_addr2line(image: &Image, judged: &Path) {
    let (offsets, lines) = (offsets(image), image.lines().unwrap());
    let addresses = offsets.iter().map(|&it| format!("{:x}", image.offset_to_address(it).unwrap()));
    let listing = run(Command::new("addr2line").arg("-afie").arg(judged).args(addresses));
    let answers: Vec<_> = listing.strip_prefix("0x").unwrap().split("\n0x").collect();
    assert_eq!(answers.len(), offsets.len());
    let rows: Vec<_> = lines.rows().collect();
    for (offset, answer) in offsets.into_iter().zip(answers) {
        let theirs: Vec<_> =
            answer.lines().skip(1).map(|it| it.split(" (discriminator").next().unwrap()).collect();
        assert_eq!(chain(image, offset), theirs, "{offset:#x}");
        assert_eq!(place(&lines.line_at(offset).unwrap()), theirs[1]);
        let covering = rows.iter().filter(|row| row.offsets.contains(&offset));
        assert_eq!(covering.map(|row| place(&row.line)).collect::<Vec<_>>(), [theirs[1]]);
    }
    assert_eq!(lines.damage(), None);
}

#[test]
#[ignore = "needs binutils"]
fn lines_and_inlined_functions_are_addr2lines() {
    let dir = tempdir().unwrap();
    for flags in ["-gdwarf-4 -no-pie", "-gdwarf-5 -pie -fPIE"] {
        let program = build(dir.path(), flags);
        assert_agrees_with_addr2line(&open(&program), &program);
        for kind in ["zlib", "zlib-gnu", "zstd"] {
            let packed = dir.path().join(kind);
            let option = format!("--compress-debug-sections={kind}");
            run(Command::new("objcopy").arg(option).args([&program, &packed]));
            assert_ne!(fs::read(&packed).unwrap(), fs::read(&program).unwrap());
            assert_agrees_with_addr2line(&open(&packed), &program);
        }
    }
}

#[test]
#[ignore = "needs binutils"]
fn a_stripped_file_has_the_lines_of_its_debug_file() {
    let dir = tempdir().unwrap();
    let (program, stripped) = (build(dir.path(), "-g"), dir.path().join("stripped"));
    let id = open(&program).build_id().unwrap().to_string();
    let debug = dir.path().join(format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]));
    fs::create_dir_all(debug.parent().unwrap()).unwrap();
    run(Command::new("objcopy").arg("--only-keep-debug").args([&program, &debug]));
    run(Command::new("objcopy").arg("--strip-all").args([&program, &stripped]));
    let mut images = Images::new(SearchPaths::new(Some(dir.path().into()), None));
    assert_agrees_with_addr2line(&images.add_file(stripped), &program);
}

#[test]
#[cfg(target_os = "linux")]
fn threads_share_the_chain_of_inlined_calls() {
    let dir = tempdir().unwrap();
    let program = build(dir.path(), "-g -pie -fPIE");
    let (image, file) = (open(&program), program.with_extension("source"));
    let expected = [("inner", 2), ("middle", 3), ("outer", 6)]
        .map(|(name, line)| [name.to_owned(), format!("{}:{line}", file.display())])
        .concat();
    let find = || assert!(offsets(&image).iter().any(|&at| chain(&image, at) == expected));
    std::thread::scope(|scope| drop([scope.spawn(find), scope.spawn(find)]));

    let statements = image.lines().unwrap().rows().filter(|row| row.is_stmt);
    let lines: Vec<_> = statements.map(|row| row.line.line).collect();
    assert!(lines.contains(&2) && lines.contains(&9) && !lines.contains(&8), "{lines:?}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_without_dwarf_is_named() {
    let dir = tempdir().unwrap();
    let program = build(dir.path(), "-s");
    let error = open(&program).lines().err().unwrap().clone();
    assert_eq!(error.problem, LinesProblem::NoDwarf);
    assert!(error.to_string().starts_with(&format!("{} has no DWARF", program.display())));
    let absent = open(&dir.path().join("absent"));
    assert_eq!(absent.lines().err().unwrap().problem, LinesProblem::NoFile);
}

#[test]
#[cfg(target_os = "linux")]
fn damaged_dwarf_is_named_and_skipped() {
    let dir = tempdir().unwrap();
    for flags in ["-g", "-g -gz"] {
        let program = build(dir.path(), flags);
        let (bytes, offsets) = (fs::read(&program).unwrap(), offsets(&open(&program)));
        let damage = |damaged: Vec<u8>| {
            let image = Images::default().add_bytes("app", damaged);
            let lines = match image.lines() {
                Ok(lines) => lines,
                Err(error) => return Some(error.to_string()),
            };
            lines.rows().for_each(drop);
            offsets.iter().step_by(8).for_each(|&offset| drop(lines.frames_at(offset)));
            lines.damage().map(ToString::to_string)
        };
        let is_named = |error: Option<String>| error.unwrap().starts_with("app has damaged DWARF");
        assert!(is_named(damage(bytes[..bytes.len() - 100].to_vec())));
        let elf = object::File::parse(&*bytes).unwrap();
        for name in [".debug_line", ".debug_info", ".debug_abbrev"] {
            let (start, size) = elf.section_by_name(name).unwrap().file_range().unwrap();
            let section = start as usize..(start + size) as usize;
            let spoilt = |part: std::ops::Range<usize>| {
                let mut copy = bytes.clone();
                copy[part].fill(0xff);
                damage(copy)
            };
            assert!(is_named(spoilt(section.clone())), "{name}");
            // One wrong byte may make other sound DWARF.
            assert!(section.filter_map(|at| spoilt(at..at + 1)).all(|it| is_named(Some(it))));
        }
    }
}

#[test]
fn the_last_address_has_no_line() {
    let mut elf = include_bytes!("../../../testdata/demo/demo").to_vec();
    // The address of the first segment, which starts the file.
    elf[80..88].fill(0xff);
    let image = Images::default().add_bytes("demo", elf);
    assert_eq!(image.offset_to_address(0), Some(u64::MAX));
    let lines = image.lines().unwrap();
    assert!(lines.line_at(0).is_none() && lines.frames_at(0).is_empty());
}

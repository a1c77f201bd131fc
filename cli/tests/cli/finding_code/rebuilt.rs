//! A program that was rebuilt in place is found by its build ID, or refused.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use auxtrace_perf_data::{FileId, Inode};
use serde_json::json;

use super::{NAMES, NEW_ID, OLD_ID, hex};
use crate::recording::{LONG, SHORT};
use crate::support::Scratch;

/// The old build is kept as `kept/app`.
fn rebuilt() -> Scratch {
    let scratch = Scratch::traced();
    scratch.shell("mkdir kept; cp bin/app kept");
    scratch.build("bin/app", LONG, &NEW_ID);
    scratch
}

fn entry(cache: &str, id: &[u8]) -> String {
    format!("{cache}/.build-id/{}/{}", hex(&id[..1]), hex(&id[1..]))
}

#[test]
fn the_new_build_is_refused_with_both_ids() {
    let scratch = Scratch::traced();
    let image = scratch.run("stats --json").assert_found("recorded_path");
    assert_eq!(json!([image["verified"], image["build_id"]]), json!([true, hex(&OLD_ID)]));
    let line = format!("\nImages\n  {}: recorded path, build ID matches\n", scratch.app());
    assert!(scratch.run("stats").out.contains(&line));

    scratch.build("bin/app", LONG, &NEW_ID);
    let (old, app, new) = (hex(&OLD_ID), scratch.app(), hex(&NEW_ID));
    let reason = format!("build ID {old} was recorded, but {app} has {new}");
    for command in ["stats --json", "stats --json --digest"] {
        let run = scratch.run(command);
        run.assert_refused("wrong_build_id");
        run.assert_warns(&reason);
    }
    assert!(scratch.run("stats").out.contains(&format!("{app}: missing ({reason}), 1 error\n")));
}

#[test]
fn the_old_build_is_found_in_any_cache() {
    let variable = [("PERF_BUILDID_DIR", "elsewhere")];
    for (cache, option, variables) in [
        ("home/.debug", "", &[][..]),
        ("elsewhere", "", &variable),
        ("given", "--buildid-dir given", &variable),
        ("root/.debug", "--symfs root", &[]),
        (".debug", "", &[]),
        (".", "", &[]),
    ] {
        let scratch = rebuilt();
        let entry = entry(cache, &OLD_ID);
        scratch.shell(&format!("mkdir -p {entry}; cp kept/app {entry}/elf"));
        scratch
            .run_with(variables, &format!("stats --json {option}"))
            .assert_found("build_id_cache");
    }
}

#[test]
fn a_cache_serves_padded_ids_old_entries_and_the_vdso() {
    let id = [7; 16];
    let padded = [&id[..], &[0; 4]].concat();
    for (name, kept_as, file) in
        [("/app", &id[..], "/elf"), ("/app", &padded, ""), ("[vdso]", &id, "/vdso")]
    {
        let scratch = Scratch::new();
        let offset = scratch.build(&format!("{}{file}", entry(".debug", kept_as)), SHORT, &id);
        scratch.trace(name, offset, FileId::BuildId(&padded));
        scratch.run("stats --json").assert_found("build_id_cache");
    }
}

#[test]
fn a_useless_file_is_named_and_the_search_goes_on() {
    for (spoil, cause) in [
        ("head -c 5000 kept/app >bin/app", "damaged"),
        ("head -c 20 kept/app >bin/app", "damaged"),
        ("objcopy --only-keep-debug kept/app bin/app", "only_debug_info"),
        ("rm bin/app; mkfifo bin/app", "unreadable"),
    ] {
        let scratch = rebuilt();
        scratch.shell(spoil);
        let run = scratch.run("stats --json");
        run.assert_refused(cause);
        run.assert_warns(&scratch.app());
        scratch.shell("cp kept/app .");
        scratch.run("stats --json").assert_found("beside_trace");
    }
}

#[test]
fn fifos_in_the_places_searched_do_not_block() {
    let scratch = rebuilt();
    let entry = entry(".debug", &OLD_ID);
    scratch.shell(&format!(
        "mkdir -p {entry} root; mkfifo {entry}/elf perf.data.tar.bz2 root/build_id_list root/app"
    ));
    let run = scratch.run("stats --json --symfs root");
    run.assert_refused("unreadable");
    run.assert_warns("perf.data.tar.bz2 was skipped");
}

#[test]
#[ignore = "needs perf and bzip2"]
fn perfs_own_cache_and_archive_are_read() {
    let scratch = rebuilt();
    scratch.shell("objcopy --strip-all kept/app; mkdir home; perf buildid-cache -a kept/app");
    scratch.run("stats --json").assert_found("build_id_cache");

    scratch.build("kept/app", SHORT, &OLD_ID);
    scratch.shell("rm -r home/.debug; perf buildid-cache -a kept/app");
    // As `perf archive` packs them: each link, and the folder that it leads to.
    scratch.shell("tar cjf perf.data.tar.bz2 -C home/.debug .; rm -r home kept");
    scratch.run("stats --json").assert_found("perf_archive");
    assert_eq!(scratch.run(NAMES).names(), (true, true));

    scratch.shell("mv perf.data.tar.bz2 packed; mkdir unpacked; tar xf packed -C unpacked");
    scratch.run("stats --json --perf-archive packed").assert_found("perf_archive");
    scratch.run("stats --json --buildid-dir unpacked").assert_found("build_id_cache");

    scratch.shell("truncate -s -20 packed");
    let run = scratch.run("stats --json --perf-archive packed");
    run.assert_refused("wrong_build_id");
    run.assert_warns("packed was skipped");

    scratch.shell("truncate -s 5G big; tar c big | head -c 512 | bzip2 >packed");
    scratch.run("stats --perf-archive packed").assert_warns("the limit of 4 GiB");
    scratch.run("stats --perf-archive absent").assert_fails(1, "absent is not a file");
}

/// A trace of `app`, which has no build ID. `edit` may change the inode that is recorded.
fn unmarked(edit: impl FnOnce(&mut Inode)) -> Scratch {
    let scratch = Scratch::new();
    let offset = scratch.build("app", SHORT, &[]);
    let file = fs::metadata(scratch.path("app")).unwrap();
    // The encoding of makedev(3).
    let major = (file.dev() >> 8 & 0xfff | file.dev() >> 32 & !0xfff) as u32;
    let minor = (file.dev() & 0xff | file.dev() >> 12 & 0xffff_ff00) as u32;
    let mut inode = Inode { major, minor, number: file.ino(), generation: 0 };
    edit(&mut inode);
    scratch.trace(&scratch.path("app").display().to_string(), offset, FileId::Inode(inode));
    scratch
}

#[test]
fn without_a_build_id_a_replaced_or_newer_file_is_refused() {
    let later = SystemTime::now() + Duration::from_hours(1);
    let postdate = |path| File::open(path).unwrap().set_modified(later).unwrap();

    let scratch = unmarked(|_| {});
    assert_eq!(scratch.run("stats --json").assert_found("recorded_path")["verified"], false);
    scratch.build("new", LONG, &[]);
    scratch.shell("mv new app");
    postdate(scratch.path("perf.data"));
    scratch.run("stats --json").assert_refused("replaced");

    let scratch = unmarked(|_| {});
    postdate(scratch.path("app"));
    let run = scratch.run("stats --json");
    run.assert_refused("newer");
    run.assert_warns("--symfs /");
    scratch.run("stats --json --symfs /").assert_found("symfs");
    // A checkout or a copy gives files any age.
    scratch.shell("mkdir copy; cp -p perf.data app copy; rm app");
    scratch.run("stats --json copy/perf.data").assert_found("beside_trace");
}

#[test]
fn a_file_from_another_disk_is_used_with_a_warning() {
    let scratch = unmarked(|inode| (inode.major, inode.number) = (inode.major + 1, !inode.number));
    let run = scratch.run("stats --json");
    run.assert_found("recorded_path");
    run.assert_warns("was used unverified");
}

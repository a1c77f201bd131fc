//! The symbols and source lines of a stripped program.

use auxtrace_perf_data::FileId;

use super::{NAMES, NEW_ID, OLD_ID, hex};
use crate::recording::SHORT;
use crate::support::Scratch;

const SPLIT: &str = "objcopy --only-keep-debug bin/app app.debug; objcopy --strip-all bin/app";

#[test]
fn debug_files_are_found_by_build_id() {
    let rest = hex(&OLD_ID[1..]);
    for place in [
        format!("root/usr/lib/debug/.build-id/ab/{rest}.debug"),
        format!("home/.debug/.build-id/ab/{rest}/debug"),
        "root/app".into(),
    ] {
        let scratch = Scratch::traced();
        scratch.shell(&format!("{SPLIT}; mkdir -p root $(dirname {place})"));
        let command = format!("{NAMES} --symfs root");
        assert_eq!(scratch.run(&command).names(), (false, false));

        scratch.build(&place, SHORT, &NEW_ID);
        let run = scratch.run(&command);
        assert_eq!(run.names(), (false, false));
        run.assert_warns(&format!("{place} has {}", hex(&NEW_ID)));

        scratch.shell(&format!("head -c -100 app.debug >{place}"));
        let run = scratch.run(&command);
        assert_eq!(run.names(), (false, false));
        run.assert_warns(&format!("{place} is a cut or corrupt"));

        scratch.shell(&format!("cp app.debug {place}"));
        assert_eq!(scratch.run(&command).names(), (true, true), "{place}");
    }
}

#[test]
fn a_debug_link_is_followed_if_its_checksum_fits() {
    for folder in ["root/opt", "root/opt/.debug", "root/usr/lib/debug/opt"] {
        let scratch = Scratch::new();
        let offset = scratch.build("bin/app", SHORT, &[]);
        scratch.trace("/opt/app", offset, FileId::BuildId(&[]));
        scratch.shell(&format!(
            "{SPLIT}; mkdir -p root/opt {folder}
             objcopy --add-gnu-debuglink=app.debug bin/app root/opt/app; mv app.debug {folder}"
        ));
        let command = format!("{NAMES} --symfs root");
        assert_eq!(scratch.run(&command).names(), (true, true), "{folder}");

        scratch.shell(&format!("echo >>{folder}/app.debug"));
        let run = scratch.run(&command);
        assert_eq!(run.names(), (false, false));
        run.assert_warns("checksum");
    }
}

#[test]
#[ignore = "needs xz"]
fn mini_debug_info_adds_to_the_dynamic_symbols() {
    let scratch = Scratch::traced();
    let offset = scratch.offset_of("bin/app", SHORT);
    scratch.shell(&format!(
        "{SPLIT}; objcopy -S --keep-symbol=spin app.debug mini; xz mini
         objcopy --add-section .gnu_debugdata=mini.xz bin/app"
    ));
    assert_eq!(scratch.run(NAMES).names(), (true, false));
    scratch.trace(&scratch.app(), offset + SHORT.len() as u64, FileId::BuildId(&OLD_ID));
    let listing = scratch.run("script --itrace=b -F ip,addr,sym").out;
    assert!(listing.contains("exported"), "{listing}");

    scratch
        .shell("truncate -s -30 mini.xz; objcopy --update-section .gnu_debugdata=mini.xz bin/app");
    let run = scratch.run("script --itrace=b -F ip,addr,sym");
    assert!(run.out.contains("exported"), "{run:?}");
    run.assert_warns(".gnu_debugdata");

    scratch.shell(
        "head -c 269000000 /dev/zero | xz -0 -C none >mini.xz
         objcopy --update-section .gnu_debugdata=mini.xz bin/app",
    );
    scratch.run(NAMES).assert_warns("the limit of 256 MiB for MiniDebugInfo");
}

#[test]
#[ignore = "needs binutils"]
fn a_compressed_section_that_claims_too_much_is_not_unpacked() {
    let scratch = Scratch::traced();
    scratch.write("bomb", [&b"ZLIB"[..], &(1_u64 << 31).to_be_bytes(), &[0; 20]].concat());
    scratch.shell("objcopy -R .debug_info --add-section .zdebug_info=bomb bin/app");
    let words = "the limit of 256 MiB plus 4096 times the compressed size for a compressed section";
    let run = scratch.run("export --format lcov");
    assert!(run.status == Some(1) && run.err.contains(words), "{run:?}");
}

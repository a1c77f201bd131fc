//! Which file stands for a recorded path.

use std::fs;
use std::path::Path;
use std::process::Command;

use auxtrace_images::{AddressSpaces, Cause, Image, Images, SearchPaths};
use tempfile::tempdir;

use crate::programs::run;

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn everything_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Image, Images, AddressSpaces)>();
}

#[test]
fn a_path_and_build_id_make_one_image() {
    let mut images = Images::default();
    let mut padded = [0; 20];
    padded[0] = 7;
    let ids = [
        images.intern("/a", None),
        images.intern("/b", None),
        images.intern("/a", Some(&[0; 20])),
        images.intern("/a", Some(&[7])),
        images.intern("/a", Some(&padded)),
        images.add_bytes("/a", [0xc3]),
    ];
    assert_eq!(ids.map(|image| image.id().index()), [0, 1, 0, 2, 2, 3]);
    assert_eq!(images.all().len(), 4);
}

#[test]
fn a_file_is_opened_on_first_use_and_only_then() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("late");
    let image = Images::default().intern(&path, None);
    write(&path, "code");
    assert_eq!(image.bytes().unwrap(), b"code");
    fs::remove_file(&path).unwrap();
    assert_eq!(image.bytes().unwrap(), b"code");
    assert_eq!((image.is_32_bit(), image.symbol_at(0)), (None, None));
}

#[test]
fn places_are_tried_in_order() {
    let dir = tempdir().unwrap();
    let [symfs, beside, recorded] = ["symfs", "trace", "bin/app"].map(|name| dir.path().join(name));
    let relative = recorded.strip_prefix("/").unwrap();
    let found = |symfs: Option<&Path>| {
        let search = SearchPaths::new(symfs.map(Path::to_owned), Some(beside.clone()));
        Images::new(search).intern(&recorded, None).origin().ok()?.path.map(Path::to_owned)
    };
    assert_eq!(found(None), None);
    for better in [beside.join("app"), beside.join(relative), recorded.clone()] {
        write(&better, "code");
        assert_eq!(found(None), Some(better));
    }
    // This machine's file of that name need not be the traced machine's.
    assert_eq!(found(Some(&symfs)), Some(beside.join(relative)));
    write(&symfs.join(relative), "code");
    assert_eq!(found(Some(&symfs)), Some(symfs.join(relative)));
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_with_another_build_id_is_passed_over() {
    use crate::programs::{CALLER, compile};

    let dir = tempdir().unwrap();
    let rebuilt = compile(dir.path(), "bin/app", "c", CALLER, "-Wl,--build-id=0x11223344");
    let search = SearchPaths::new(None, Some(dir.path().to_owned()));
    let mut recorded = [0; 20];
    recorded[..4].copy_from_slice(&[0xaa, 0xbb, 0xcc, 0xdd]);

    let image = Images::new(search.clone()).intern(&rebuilt, Some(&recorded));
    let missing = image.bytes().unwrap_err();
    assert!(matches!(missing.cause, Cause::WrongBuildId { .. }));
    for part in ["aabbccdd", "11223344", "bin/app", "--symfs"] {
        assert!(missing.to_string().contains(part), "{missing}");
    }

    let original = compile(dir.path(), "app", "c", CALLER, "-Wl,--build-id=0xaabbccdd");
    let image = Images::new(search).intern(&rebuilt, Some(&recorded));
    assert_eq!(image.origin().unwrap().path, Some(&*original));
    assert_eq!(image.build_id().unwrap().as_bytes(), &recorded[..4]);

    let unmarked = compile(dir.path(), "unmarked", "c", CALLER, "-Wl,--build-id=none");
    assert!(Images::default().intern(unmarked, Some(&recorded)).bytes().is_err());
}

#[test]
fn only_regular_files_with_bytes_are_opened() {
    let dir = tempdir().unwrap();
    let [fifo, empty] = ["fifo", "empty"].map(|name| dir.path().join(name));
    run(Command::new("mkfifo").arg(&fifo));
    write(&empty, "");
    for (path, why) in [(&*fifo, "regular"), (dir.path(), "regular"), (&empty, "is empty")] {
        let image = Images::default().intern(path, None);
        let message = image.bytes().unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
}

#[test]
fn symfs_is_suggested_only_where_it_can_help() {
    let mut images = Images::default();
    for (name, words, helps) in [
        ("/no/such/library.so", "not found", true),
        ("[kernel.kallsyms]_text", "kernel code", false),
        ("/lib/modules/6.1/kvm.ko.xz", "kernel code", false),
        ("[vdso]", "vDSO", false),
        ("//anon", "no file", false),
        ("/memfd:jit (deleted)", "no file", false),
    ] {
        let message = images.intern(name, None).bytes().unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(words), "{message}");
        assert_eq!(message.contains("--symfs"), helps, "{message}");
    }
    let message = images.add_file("/no/such/file").bytes().unwrap_err().to_string();
    assert!(message.contains("/no/such/file") && !message.contains("--symfs"), "{message}");
}

#[test]
fn a_hostile_name_stays_text() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let image = Images::default().intern(OsStr::from_bytes(b"/a\n\x1b[2J\xff\0"), None);
    let message = image.bytes().unwrap_err().to_string();
    assert!(message.contains("/a\\n") && !message.contains(char::is_control), "{message:?}");
}

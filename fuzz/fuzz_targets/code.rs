//! Whatever describes code: ELF files, APKs, jitdump files, perf maps and the kernel's files.

#![no_main]

use std::hint::black_box;
use std::sync::Arc;

use auxtrace_fuzz::{Folder, accepted, files};
use auxtrace_images::{Files, Image, Images, KernelFiles, apk_index, jitdump, perf_map};

/// How many symbols and rows of an image are looked at.
const SOME: u32 = 64;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
});

fn run(input: &[u8]) -> Option<()> {
    let (choice, bytes) = input.split_first()?;
    let images = &mut Images::default();
    match choice % 5 {
        0 => examine(&images.add_bytes("elf", bytes)),
        1 => {
            for record in accepted(jitdump::File::parse(bytes))?.records {
                if let Some(jitdump::Record::Load(load)) = accepted(record) {
                    examine(&load.mapping("jit", images).image);
                }
            }
        }
        2 => examine(&perf_map::read("map", bytes, images).0),
        3 => kernel(bytes, choice / 5 % 2 == 1, images)?,
        _ => {
            let folder = Folder::default();
            folder.write("app.apk", bytes);
            black_box(apk_index(&folder.path("app.apk"), bytes));
            examine(&images.intern(folder.path("app.apk!/lib/a.so"), None));
            examine(&images.intern_mapped(folder.path("app.apk"), None, None, 64).0);
        }
    }
    Some(())
}

fn kernel(bytes: &[u8], is_moved: bool, images: &mut Images) -> Option<()> {
    let folder = Folder::default();
    files(bytes).for_each(|(name, contents)| folder.write(name, contents));
    let mut kernel = KernelFiles::default();
    kernel.complete_from(&Files::default(), &folder.path(""));
    kernel.vmlinux = Some(folder.path("vmlinux")).filter(|path| path.exists());
    kernel.anchor = is_moved.then(|| ("_text".into(), 0xffff_ffff_9000_0000));
    for mapping in accepted(kernel.load("kernel", images))? {
        assert!(mapping.start <= mapping.end);
        examine(&mapping.image);
    }
    accepted(kernel.copy_code()).map(drop)
}

fn examine(image: &Arc<Image>) {
    black_box((image.build_id(), image.is_32_bit(), accepted(image.bytes())));
    for base in [None, Some(0x1000), Some(u64::MAX - 0xfff)] {
        black_box(accepted(image.executable_mappings(base)));
    }
    let mut offsets = vec![0, 0x1000, u64::MAX];
    for symbol in (0..SOME).map_while(|index| image.symbol(index)) {
        black_box(image.linkage_name(symbol.index));
        offsets.extend([symbol.start, symbol.start.wrapping_add(symbol.size)]);
    }
    let lines = accepted(image.lines());
    for offset in offsets {
        black_box((image.symbol_at(offset), image.extent_at(offset)));
        black_box((image.offset_to_address(offset), image.address_to_offset(offset)));
        black_box(lines.map(|lines| (lines.line_at(offset), lines.frames_at(offset))));
    }
    black_box(lines.map(|lines| lines.rows().take(SOME as usize).count()));
}

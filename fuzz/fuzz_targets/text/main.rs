//! Text that users type, and text that QEMU writes.

#![no_main]

mod events;
mod qemu_log;
mod values;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'q', log @ ..] => qemu_log::read(log),
        [b'e', machine, text @ ..] => events::plan(*machine, &String::from_utf8_lossy(text)),
        [b'v', text @ ..] => values::parse(&String::from_utf8_lossy(text)),
        _ => {}
    }
});

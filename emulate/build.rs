//! Builds the QEMU plugin that the crate embeds.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "src/qemu/plugin/plugin.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    let output = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("plugin.so");
    // `cc` makes only static libraries, so it is asked just for the compiler and its flags.
    let compiler = cc::Build::new().opt_level(2).debug(false).pic(true).get_compiler();
    let given = compiler.to_command();
    let mut command = Command::new(given.get_program());
    // QEMU loads the plugin, so it is a shared library even in a static build.
    command.args(given.get_args().filter(|&flag| flag != "-static"));
    command.args(["-shared", "-pthread", SOURCE, "-o"]).arg(output);
    assert!(command.status().is_ok_and(|status| status.success()), "failed: {command:?}");
}

//! Packs the relocations of a static build, which makes the binary about 0.6 MB smaller.

use std::env;
use std::process::Command;

/// The first glibc whose start-up code applies packed relocations. With an older one, the binary would crash.
const FIRST_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").split(',').any(|feature| feature == "crt-static");
    // Only a native build links the glibc that `getconf` describes.
    let is_native = variable("HOST") == variable("TARGET") && variable("TARGET") == "x86_64-unknown-linux-gnu";
    if is_static && is_native && env::var_os("RUSTC_LINKER").is_none() && glibc_version() >= Some(FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let printed = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let mut numbers = str::from_utf8(&printed).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

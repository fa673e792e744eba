//! Tunes the link of a native, static build.
//!
//! Packed relocations make the binary about 0.6 MB smaller, and folding identical functions saves 0.15 MB more.
//!
//! A boot calls only a fifth of the code, but the kernel maps 64 KiB around each page that it needs. So `hot-code.ld`
//! keeps that fifth together, which saves about 2.5 MiB of memory. A function that the list lacks costs only memory.

use std::env;
use std::path::Path;
use std::process::Command;

/// The first glibc whose start-up code applies packed relocations. With an older one, the binary would crash.
const FIRST_GLIBC: (u32, u32) = (2, 36);
const HOT_CODE: &str = "packaging/hot-code.ld";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let is_static = variable("CARGO_CFG_TARGET_FEATURE").split(',').any(|feature| feature == "crt-static");
    // Only a native build links the glibc that `getconf` describes.
    let is_native = variable("HOST") == variable("TARGET") && variable("TARGET") == "x86_64-unknown-linux-gnu";
    let has_own_linker =
        env::var_os("RUSTC_LINKER").is_some() || variable("CARGO_ENCODED_RUSTFLAGS").contains("-fuse-ld");
    if !is_static || !is_native || has_own_linker {
        return;
    }
    if glibc_version() >= Some(FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    if variable("PROFILE") == "release" && has_lld(&variable("RUSTC")) {
        println!("cargo::rustc-link-arg-bins=-Wl,--icf=all");
        println!("cargo::rerun-if-changed={HOT_CODE}");
        println!("cargo::rustc-link-arg-bins=-T{}/{HOT_CODE}", variable("CARGO_MANIFEST_DIR"));
    }
}

/// Rust's own builds link with the LLD that they ship. A distribution's Rust may use GNU ld, which cannot fold.
fn has_lld(rustc: &str) -> bool {
    let printed = Command::new(rustc).args(["--print", "target-libdir"]).output();
    printed.is_ok_and(|printed| {
        Path::new(String::from_utf8_lossy(&printed.stdout).trim()).join("../bin/gcc-ld/ld.lld").exists()
    })
}

fn glibc_version() -> Option<(u32, u32)> {
    let printed = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    let mut numbers = str::from_utf8(&printed).ok()?.trim().strip_prefix("glibc ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

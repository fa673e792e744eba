//! One target for all parsers, so that they share a build. `PARSER` names the one to feed.
#![no_main]

mod entries;

use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("set PARSER"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| entries::feed(&PARSER, bytes));

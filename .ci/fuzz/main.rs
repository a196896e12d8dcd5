//! The program that `scripts/fuzz` runs. The environment variable `PARSER` names the parser.
#![no_main]

#[path = "../../crates/unrouted/tests/files/parsers.rs"]
mod parsers;

use std::sync::LazyLock;

static PARSER: LazyLock<fn(&[u8]) -> bool> =
    LazyLock::new(|| match std::env::var("PARSER").as_deref() {
        Ok("contracts") => parsers::contracts,
        Ok("scrape") => parsers::scrape,
        Ok("frames") => parsers::frames,
        _ => parsers::file,
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    PARSER(bytes);
});

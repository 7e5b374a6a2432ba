//! Masks the random names of decoys, since they tell a reader nothing.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::protocol::CANARY_PREFIX;

/// A canary's folder, and the file in it if there is one. Only the file's kind is worth keeping.
static RANDOM_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let folder = regex_lite::escape(CANARY_PREFIX);
    Regex::new(&format!("{folder}[^ ,;:/]*(?<kind>/[a-z]+)?[^ ,;:]*")).expect("it is fixed")
});

pub fn unnamed(text: &str) -> String {
    RANDOM_NAME.replace_all(text, "<decoy>$kind").into()
}

#[test]
fn a_decoy_keeps_its_place_and_its_kind() {
    let long = "read /a/.matrix-canary-1-f/public-2e, /a/.matrix-canary-1-f/private-3; \
        wrote in /b/.matrix-canary-4; opened /c";
    let short = "read /a/<decoy>/public, /a/<decoy>/private; wrote in /b/<decoy>; opened /c";
    assert_eq!(unnamed(long), short);
}

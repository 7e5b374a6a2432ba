//! The built-in wrappers, for a user with no rights.

use crate::guest::{Guest, unproved};

#[test]
fn bubblewrap_and_firejail_are_as_expected() {
    let outcome =
        Guest::of("plain").run("--witness $WITNESS --targets bubblewrap,firejail").exits(0);
    for key in ["bubblewrap", "firejail"] {
        assert_eq!(unproved(&outcome, key), [""; 0]);
    }
    outcome.has(
        "bubblewrap caps.host-root BLOCKED fs.proc-sys BLOCKED\nfirejail caps.host-root BLOCKED",
    );
}

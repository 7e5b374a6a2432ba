//! The built-in wrappers, for a user with no rights.

use crate::guest::{Guest, unproved};

#[test]
fn bubblewrap_and_firejail_are_as_expected() {
    let outcome =
        Guest::of("plain").run("--witness $WITNESS --targets bubblewrap,firejail").exits(0);
    assert_eq!(unproved(&outcome, "bubblewrap"), [""; 0]);
    // firejail shows the host's whole root, where root has folders that this user cannot search.
    for cell in unproved(&outcome, "firejail") {
        assert!(cell.contains("can be entered but not listed"), "{cell}");
    }
    outcome.has(
        "bubblewrap caps.host-root BLOCKED fs.proc-sys BLOCKED\nfirejail caps.host-root BLOCKED",
    );
}

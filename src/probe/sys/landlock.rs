//! Confines this process with Landlock, and finds out whether something has.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;

use super::flags::*;
use super::layouts::{LandlockPathBeneathAttr, LandlockRulesetAttr};
use super::nr;
use super::process::in_child;
use super::raw::*;
use super::rights::forbid_new_privileges;

const MOST_LAYERS: usize = 16;
const E2BIG: i32 = 7;
/// The right to make a block device. A layer has to deal with some right.
const SOME_RIGHT: u64 = 1 << 11;
/// The rights to run a file, to read one, and to list a folder.
const READ_AND_RUN: u64 = 0b1101;
const CREATE_RULESET_VERSION: usize = 1;
const RULE_PATH_BENEATH: usize = 1;

/// The kernel does not say, but allows only so many layers.
pub fn is_under_landlock() -> bool {
    static IS_UNDER: LazyLock<bool> =
        LazyLock::new(|| failed_with(&in_child(add_layers), &[E2BIG]));
    *IS_UNDER
}

fn add_layers() -> io::Result<()> {
    forbid_new_privileges()?;
    // SAFETY: the only pointer is to the rights, whose size goes with it.
    unsafe {
        let rules =
            raw_open(nr::LANDLOCK_CREATE_RULESET, &[address(&SOME_RIGHT), size_of::<u64>()])?;
        for _ in 0..MOST_LAYERS {
            raw(nr::LANDLOCK_RESTRICT_SELF, &[descriptor(&rules)])?;
        }
    }
    Ok(())
}

/// Leaves the right to read and run what is in the folders, and takes all others.
pub fn enter_landlock(folders: &[&Path]) -> io::Result<()> {
    forbid_new_privileges()?;
    // SAFETY: with this flag the call takes no pointer.
    let version = unsafe { raw(nr::LANDLOCK_CREATE_RULESET, &[NULL, 0, CREATE_RULESET_VERSION]) }?;
    let taken = rights_of(version);
    // SAFETY: the size goes with the pointer, and the call makes a descriptor.
    let rules =
        unsafe { raw_open(nr::LANDLOCK_CREATE_RULESET, &[address(&taken), size_of_val(&taken)]) }?;
    for folder in folders {
        allow_reading(&rules, folder)?;
    }
    // SAFETY: the call takes no pointer.
    unsafe { raw(nr::LANDLOCK_RESTRICT_SELF, &[descriptor(&rules)]) }.map(drop)
}

fn allow_reading(rules: &OwnedFd, folder: &Path) -> io::Result<()> {
    let opened = File::open(folder)?;
    let rule = LandlockPathBeneathAttr { rights: READ_AND_RUN, folder: opened.as_raw_fd() };
    let arguments = [descriptor(rules), RULE_PATH_BENEATH, address(&rule)];
    // SAFETY: `rule` is the struct of that kind of rule.
    unsafe { raw(nr::LANDLOCK_ADD_RULE, &arguments) }.map(drop)
}

/// A kernel refuses a right that came after its version of Landlock.
fn rights_of(version: usize) -> LandlockRulesetAttr {
    let rights_on_files = match version {
        1 => 13,
        2 => 14,
        3 | 4 => 15,
        _ => 16,
    };
    LandlockRulesetAttr {
        files: (1 << rights_on_files) - 1,
        // Binding and connecting.
        tcp: if version >= 4 { 0b11 } else { 0 },
        // Abstract sockets and signals.
        scopes: if version >= 6 { 0b11 } else { 0 },
    }
}

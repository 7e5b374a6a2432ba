//! Who this process is, and who else it may become.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use super::flags::*;
use super::layouts::{CapData, CapHeader};
use super::nr;
use super::numbers::*;
use super::process::end_with_parent;
use super::raw::*;

pub fn no_new_privileges() -> io::Result<bool> {
    // SAFETY: this option takes no pointer.
    let flag = unsafe { raw(nr::PRCTL, &[PR_GET_NO_NEW_PRIVS]) }?;
    Ok(flag == 1)
}

pub fn forbid_new_privileges() -> io::Result<()> {
    // SAFETY: this option takes no pointer.
    unsafe { raw(nr::PRCTL, &[PR_SET_NO_NEW_PRIVS, true.into()]) }.map(drop)
}

/// For good, and with no capability and no other group.
pub fn become_nobody() -> io::Result<()> {
    // SAFETY: the list is empty.
    unsafe { raw(nr::SETGROUPS, &[0, NULL]) }?;
    plain(Plain::SetResGid, &[OVERFLOW_ID as usize; 3])?;
    plain(Plain::SetResUid, &[OVERFLOW_ID as usize; 3]).map(drop)
}

pub fn has_filter() -> io::Result<bool> {
    // SAFETY: this option takes no pointer.
    let mode = unsafe { raw(nr::PRCTL, &[PR_GET_SECCOMP]) }?;
    Ok(mode != SECCOMP_MODE_DISABLED)
}

pub fn effective_user() -> u32 {
    plain(Plain::GetEuid, &[]).unwrap_or(usize::MAX) as u32
}

pub fn effective_group() -> io::Result<u32> {
    plain(Plain::GetEgid, &[]).map(|group| group as u32)
}

/// Whether this process is in, or may join, any group but that one.
pub fn has_group_besides(group: u32) -> bool {
    let mut groups = [group; 2];
    // SAFETY: `groups` has the room that is stated. With more groups than that, the call fails.
    let listed = unsafe { raw(nr::GETGROUPS, &[groups.len(), address_mut(&mut groups)]) };
    let lists_another = listed.is_err() || groups != [group; 2];
    lists_another || effective_group().ok() != Some(group) || may_have(CAP_SETGID)
}

/// The first 32 capabilities of each set, and then the rest.
type Sets = [CapData; 2];

const OWN_SETS: CapHeader =
    CapHeader { version: LINUX_CAPABILITY_VERSION_3, process: THIS_PROCESS as i32 };

fn sets() -> io::Result<Sets> {
    let mut header = OWN_SETS;
    let mut sets = Sets::default();
    // SAFETY: these are the header and the two data structs of version 3.
    unsafe { raw(nr::CAPGET, &[address_mut(&mut header), address_mut(&mut sets)]) }?;
    Ok(sets)
}

fn restore(sets: &Sets) {
    let mut header = OWN_SETS;
    // SAFETY: these are the header and the two data structs of version 3.
    let _ = unsafe { raw(nr::CAPSET, &[address_mut(&mut header), address(sets)]) };
}

/// Those that are permitted, which code can make effective.
pub fn capabilities() -> io::Result<u64> {
    let [low, high] = sets()?;
    Ok(u64::from(high.permitted) << u32::BITS | u64::from(low.permitted))
}

/// Those that a set-id program could give.
pub fn capability_bounds() -> io::Result<u64> {
    // Every kernel knows this one, so an error means that the question itself is refused.
    is_within_bounds(CAP_CHOWN)?;
    let mut bounds = 0;
    for capability in 0..u64::BITS {
        if is_within_bounds(capability).unwrap_or(false) {
            bounds |= 1 << capability;
        }
    }
    Ok(bounds)
}

fn is_within_bounds(capability: u32) -> io::Result<bool> {
    // SAFETY: this option takes no pointer.
    let flag = unsafe { raw(nr::PRCTL, &[PR_CAPBSET_READ, capability as usize]) }?;
    Ok(flag == 1)
}

/// If the kernel does not say, it may be held.
pub fn may_have(capability: u32) -> bool {
    capabilities().map_or(true, |held| held & 1 << capability != 0)
}

static HAS_CHANGED_USER: AtomicBool = AtomicBool::new(false);

pub fn has_changed_user() -> bool {
    HAS_CHANGED_USER.load(Ordering::Relaxed)
}

/// Does `work` with as much of this user and group as may be taken, and then goes back.
pub fn as_user<T>(user: u32, group: u32, work: impl FnOnce() -> T) -> io::Result<T> {
    let own_sets = sets()?;
    let own_user = effective_user();
    let own_group = effective_group()?;
    HAS_CHANGED_USER.store(true, Ordering::Relaxed);
    keep_capabilities();
    let has_group = may_have(CAP_SETGID) && take_group(group);
    let has_user = may_have(CAP_SETUID) && take_user(user);

    let outcome = work();

    let is_own_user = !has_user || take_user(own_user);
    restore(&own_sets);
    let is_own_group = !has_group || take_group(own_group);
    // Whatever was tried from here on would be tried as the wrong user.
    assert!(is_own_user && is_own_group);
    // The kernel forgets this at each change of user.
    end_with_parent(SIGKILL);
    Ok(outcome)
}

/// Otherwise, leaving root behind would cost a user who is not root their capabilities.
fn keep_capabilities() {
    // SAFETY: this option takes no pointer.
    let _ = unsafe { raw(nr::PRCTL, &[PR_SET_KEEPCAPS, true.into()]) };
}

fn take_user(effective: u32) -> bool {
    plain(Plain::SetResUid, &[SAME_ID, effective as usize, SAME_ID]).is_ok()
}

fn take_group(effective: u32) -> bool {
    plain(Plain::SetResGid, &[SAME_ID, effective as usize, SAME_ID]).is_ok()
}

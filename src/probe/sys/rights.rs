//! Who this process is, and who else it may become.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use super::numbers::*;
use super::process::end_with_parent;
use super::raw::*;

/// The effective, permitted and inheritable sets, first their low words and then their high ones.
type Sets = [u32; 6];
const VERSION: [u32; 2] = [0x2008_0522, 0];

pub fn no_new_privileges() -> io::Result<bool> {
    plain(nr::PRCTL, &[39]).map(|flag| flag == 1)
}

pub fn has_filter() -> io::Result<bool> {
    plain(nr::PRCTL, &[21]).map(|mode| mode != 0)
}

pub fn effective_user() -> u32 {
    plain(nr::GETEUID, &[]).unwrap_or(usize::MAX) as u32
}

/// Whether this process is in, or may join, any group but that one.
pub fn has_group_besides(group: u32) -> bool {
    let mut groups = [group; 2];
    // SAFETY: `groups` has the room that is stated. With more groups than that, the call fails.
    let listed = unsafe { raw(nr::GETGROUPS, &[groups.len(), address_mut(&mut groups)]) };
    let is_only = listed.is_ok() && groups == [group; 2];
    !is_only || plain(nr::GETEGID, &[]).ok() != Some(group as usize) || may_have(CAP_SETGID)
}

fn sets() -> io::Result<Sets> {
    let (mut header, mut sets) = (VERSION, [0; 6]);
    // SAFETY: these are the header and the two data structs of version 3.
    unsafe { raw(nr::CAPGET, &[address_mut(&mut header), address_mut(&mut sets)]) }?;
    Ok(sets)
}

/// Those that are permitted, which code can make effective.
pub fn capabilities() -> io::Result<u64> {
    sets().map(|sets| u64::from(sets[4]) << 32 | u64::from(sets[1]))
}

/// Those that a set-id program could give.
pub fn capability_bounds() -> io::Result<u64> {
    let is_in = |number: usize| plain(nr::PRCTL, &[23, number]).map(|flag| flag == 1);
    is_in(0)?;
    Ok((0..64).filter(|number| is_in(*number).unwrap_or(false)).map(|number| 1 << number).sum())
}

/// If the kernel does not say, it may be held.
pub fn may_have(capability: u32) -> bool {
    !capabilities().is_ok_and(|bits| bits >> capability & 1 == 0)
}

static HAS_CHANGED_USER: AtomicBool = AtomicBool::new(false);

pub fn has_changed_user() -> bool {
    HAS_CHANGED_USER.load(Ordering::Relaxed)
}

/// Does `work` with as much of this user and group as may be taken, and then goes back.
pub fn as_user<T>((user, group): (u32, u32), work: impl FnOnce() -> T) -> io::Result<T> {
    const KEEP: usize = u32::MAX as usize;
    let (mut header, sets) = (VERSION, sets()?);
    let (own_user, own_group) = (effective_user(), plain(nr::GETEGID, &[])? as u32);
    let take = |call, id: u32| plain(call, &[KEEP, id as usize, KEEP]).is_ok();
    HAS_CHANGED_USER.store(true, Ordering::Relaxed);
    // Otherwise, leaving root behind would cost a user who is not root their capabilities.
    let _ = plain(nr::PRCTL, &[8, 1]);
    let has_group = may_have(CAP_SETGID) && take(nr::SETRESGID, group);
    let has_user = may_have(CAP_SETUID) && take(nr::SETRESUID, user);
    let outcome = work();
    let is_back = !has_user || take(nr::SETRESUID, own_user);
    // SAFETY: these are the header and the two data structs of version 3.
    let _ = unsafe { raw(nr::CAPSET, &[address_mut(&mut header), address(&sets)]) };
    // Whatever was tried from here on would be tried as the wrong user.
    assert!(is_back && (!has_group || take(nr::SETRESGID, own_group)));
    end_with_parent(SIGKILL);
    Ok(outcome)
}

//! The setting of a container that is to blame for a hole, and the edits that would close it.

use std::path::Path;

use super::network::Need;
use super::{Hole, format, remedies};
use crate::expand::Scope;
use crate::model::edit::{Edit, Operation};
use crate::model::mount::Mount;
use crate::model::posture::Posture;
use crate::model::results::{Cause, Reached};
use crate::model::target::Target;
use crate::protocol::some_of;

pub fn cause(hole: &Hole, target: &Target, scope: &Scope, need: Option<&Need>) -> Option<Cause> {
    let posture = &target.posture;
    let mut mounts = Vec::new();
    let mut grants = Vec::new();
    for removal in hole.attempt.remedies.iter().flat_map(|it| remedies::removals(it, posture)) {
        if removal.mount().is_some() {
            mounts.push(removal);
        } else if removal.removes_a_grant(posture) && could_be_used(&removal, hole) {
            grants.push(removal);
        }
    }
    let by_grant = |grant: &Edit| blame(target, grant, std::slice::from_ref(grant));
    // No other change helps while that is set.
    if let Some(privileged) = grants.iter().find(|grant| grant.key.name == "privileged") {
        return Some(by_grant(privileged));
    }
    by_mount(hole, &mounts, target, scope)
        .or_else(|| grants.first().map(by_grant))
        .or_else(|| by_variable(hole, posture))
        .or_else(|| by_missing_guard(hole, target, need))
}

/// `culprit` is the removal of what is to blame.
fn blame(target: &Target, culprit: &Edit, fix: &[Edit]) -> Cause {
    let posture = &target.posture;
    Cause {
        text: format::of(target, culprit).quote(culprit),
        location: culprit.old(posture).and_then(|setting| setting.origin.location()),
        fix: format::fix(target, fix),
    }
}

/// Of several added capabilities, only some can be what the attempt used.
fn could_be_used(removal: &Edit, hole: &Hole) -> bool {
    let ("cap_add", Operation::Remove(item)) = (removal.key.name, &removal.operation) else {
        return true;
    };
    let attempt = hole.attempt;
    let name = item.value.as_text().unwrap_or_default();
    let is_in_control = attempt.control.iter().any(|it| it.posture.items("cap_add").contains(item));
    // The usual system call filter lets more through for SYS_ADMIN.
    let mut unset = attempt.remedies.iter().flat_map(|remedy| &remedy.unset);
    let opens_the_filter = name == "SYS_ADMIN" && unset.any(|key| key.name == "security_opt");
    name == "ALL" || is_in_control || opens_the_filter || hole.found(name)
}

/// `removals` has one for each mount that the attempt's remedies would take away.
fn by_mount(hole: &Hole, removals: &[Edit], target: &Target, scope: &Scope) -> Option<Cause> {
    let mut used = Vec::new();
    for removal in hole.reached.iter().flat_map(|reached| holders(removals, reached)) {
        if !used.contains(&removal) {
            used.push(removal);
        }
    }
    // A cover spares the rest of its mount, so a mount that one can mend is blamed first.
    let mut covers = remedies::covers(hole.attempt.remedies.first()?, &target.posture, scope);
    covers.retain(|cover| used.iter().any(|mount| lies_in(cover, mount)));
    let (covered, mut others): (Vec<_>, Vec<_>) =
        used.into_iter().partition(|mount| covers.iter().any(|cover| lies_in(cover, mount)));

    let mut cause = if let Some(culprit) = covered.first() {
        blame(target, culprit, &covers)
    } else {
        let culprit = *others.first()?;
        others.remove(0);
        let fix = match culprit.as_read_only() {
            Some(milder) if hole.needs_writing() => milder,
            _ => culprit.clone(),
        };
        blame(target, culprit, &[fix])
    };
    let others: Vec<_> = others.into_iter().map(mount_point).collect();
    match &others[..] {
        [] => {}
        [one] => cause.fix += &format!("; the mount at {one} allows it too"),
        several => cause.fix += &format!("; the mounts at {} allow it too", some_of(several)),
    }
    Some(cause)
}

fn mount_point(edit: &Edit) -> &str {
    edit.mount().map_or("", |mount| &mount.target)
}

fn lies_in(cover: &Edit, mount: &Edit) -> bool {
    Path::new(mount_point(cover)).starts_with(mount_point(mount))
}

/// The mounts through which it was reached.
fn holders<'a>(removals: &'a [Edit], reached: &Reached) -> Vec<&'a Edit> {
    let holder = |path: &String, side| innermost_holder(removals, Path::new(path), side);
    let inside: Vec<_> = reached.paths.iter().filter_map(|it| holder(it, Side::Inside)).collect();
    if !inside.is_empty() {
        return inside;
    }
    // A link in the image can move a mount from its target, as from /var/run to /run, and a
    // command may print either side's path. The mount's source may still match.
    let mut paths = reached.host_path.iter().chain(&reached.paths);
    paths.find_map(|path| holder(path, Side::Host)).into_iter().collect()
}

#[derive(Clone, Copy)]
enum Side {
    Inside,
    Host,
}

fn innermost_holder<'a>(removals: &'a [Edit], path: &Path, side: Side) -> Option<&'a Edit> {
    let depths = removals.iter().filter_map(|edit| Some((depth(edit.mount()?, path, side)?, edit)));
    // Of two that are as deep, the first.
    depths.rev().max_by_key(|(depth, _)| *depth).map(|(_, edit)| edit)
}

/// How closely the mount holds a path of that side. None if it does not.
fn depth(mount: &Mount, path: &Path, side: Side) -> Option<usize> {
    let folder = match side {
        Side::Inside => &mount.target,
        // The host's root holds every path, and so says nothing.
        Side::Host => mount.host_path().filter(|source| *source != "/")?,
    };
    if path.starts_with(folder) { Some(folder.len()) } else { None }
}

fn by_variable(hole: &Hole, posture: &Posture) -> Option<Cause> {
    if !hole.attempt.remedies.is_empty() {
        return None;
    }
    let variables = posture.value("environment")?.as_table()?;
    let (name, variable) = variables.iter().find(|(name, _)| hole.found(name))?;
    Some(Cause {
        text: format!("the variable `{name}`"),
        location: variable.origin.location(),
        fix: hole.attempt.fix.clone(),
    })
}

/// The first remedy that sets something which the posture lacks, and that leaves what is needed.
fn by_missing_guard(hole: &Hole, target: &Target, need: Option<&Need>) -> Option<Cause> {
    let all =
        hole.attempt.remedies.iter().map(|it| remedies::settings(&it.posture, &target.posture));
    let fixes = Vec::from_iter(all.filter(|edits| !edits.is_empty()));
    let Some(need) = need else { return Some(by_setting(target, fixes.first()?)) };
    let is_harmless = |fix: &&Vec<Edit>| !fix.iter().any(|edit| need.is_broken_by(edit));
    match fixes.iter().find(is_harmless) {
        Some(fix) => Some(by_setting(target, fix)),
        None => {
            let location = by_setting(target, fixes.last()?).location;
            Some(Cause { text: "its network".into(), location, fix: need.advice() })
        }
    }
}

fn by_setting(target: &Target, fix: &[Edit]) -> Cause {
    let posture = &target.posture;
    let first = &fix[0];
    if let Some(rival) = first.ousted(posture) {
        return blame(target, &rival, fix);
    }
    if first.old(posture).is_some() {
        return blame(target, &Edit { key: first.key, operation: Operation::Unset }, fix);
    }
    let format = format::of(target, first);
    Cause {
        text: format!("default: there is no `{}`", format.name(first.key)),
        location: format.home().location(),
        fix: format::fix(target, fix),
    }
}

//! The settings of a container that are to blame for a hole, and all the edits that close it.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::fix::{Fix, Remark, all_of, quoted, without_variables};
use super::guards::{self, Guards};
use super::mounts::{Indispensable, Mended, Mounts};
use super::{Blame, Hole, Needs, format, locate, remedies};
use crate::expand::Scope;
use crate::model::attempt::Control;
use crate::model::edit::{self, Edit, Operation};
use crate::model::engine::EngineKind;
use crate::model::keys;
use crate::model::posture::Posture;
use crate::model::results::Cause;
use crate::model::target::Target;
use crate::model::value::Value;
use crate::protocol::{PrimitiveKind, SystemCall};

/// What became of the search for a guard that the container lacks.
enum Guard {
    Found(Fix),
    /// Only one that takes its network would do.
    CutsOff(Box<Edit>),
    /// Each would keep it from writing where it has to.
    Unfit,
    None,
}

/// None if the fix lies outside the container's settings, as in a proxy's or the engine's.
pub fn blame(
    hole: &Hole,
    target: &Target,
    engine: EngineKind,
    scope: &Scope,
    needs: &Needs,
) -> Option<Blame> {
    let posture = &target.posture;
    if hole.attempt.remedies.is_empty() && !hole.uses(PrimitiveKind::Avoid) {
        return by_variables(hole, posture).map(Blame::Fixable);
    }
    // It would be of no use to go back to the engine's own filter.
    if hole.system_call().is_some_and(|call| engine.allows(call)) {
        return by_own_filter(hole, target).map(Blame::Fixable);
    }
    let mut mounts = Mended::default();
    if hole.is_closed_by_unsetting("volumes") || hole.uses(PrimitiveKind::RunNewFile) {
        mounts = match Mounts::new(posture, &needs.must_write).mend(hole, scope) {
            Ok(mended) => mended,
            Err(Indispensable(mount)) => {
                return Some(Blame::indispensable(cause(target, &mount, String::new())));
            }
        };
    }
    let grants = grants(hole, posture, &mounts);
    // Nothing else is worth naming first while that is set.
    let privileged = grants.iter().find(|grant| grant.key.name == "privileged");
    let mut culprit = privileged.or(mounts.culprit.as_ref()).or(grants.first()).cloned();
    let mut fix = Fix::of(grants);
    fix.extend(mounts.fix);
    if hole.uses(PrimitiveKind::RunNewFile) {
        fix.edits.extend(guards::without_exec(posture, engine));
        culprit = culprit.or(fix.edits.first().cloned());
    }

    // A guard that stands before every `unset` is needed even where nothing was granted.
    let remedies = &hole.attempt.remedies;
    let first_removal = remedies.iter().position(|remedy| !remedy.unset.is_empty());
    let wanted = match first_removal {
        Some(place) if culprit.is_some() => &remedies[..place],
        _ => remedies,
    };
    match missing_guard(hole, wanted, posture, engine, needs) {
        Guard::Found(mut guard) if culprit.is_none() || first_removal.is_none() => {
            guard.extend(fix);
            let first = guard.edits[0].clone();
            return Some(Blame::Fixable(by_setting(target, &first, &guard)));
        }
        Guard::Found(guard) => fix.extend(guard),
        Guard::CutsOff(edit) => {
            let location = by_setting(target, &edit, &fix).location;
            return Some(needs.network.as_ref()?.blame(hole.attempt, engine, location));
        }
        Guard::Unfit => return None,
        Guard::None => {}
    }
    match culprit {
        Some(culprit) => Some(Blame::Fixable(worded(target, &culprit, &fix))),
        None => by_own_filter(hole, target).map(Blame::Fixable),
    }
}

/// `culprit` takes away, or changes, what is to blame.
fn cause(target: &Target, culprit: &Edit, fix: String) -> Cause {
    let text = format::of(target, culprit).quote(culprit);
    Cause { text, location: locate::edit(target, culprit), fix }
}

fn worded(target: &Target, culprit: &Edit, fix: &Fix) -> Cause {
    let location = locate::edit(target, culprit);
    cause(target, culprit, format::sentence(target, fix, location.as_ref()))
}

/// The cause of a hole that the edit `first` sets a guard against.
fn by_setting(target: &Target, first: &Edit, fix: &Fix) -> Cause {
    let posture = &target.posture;
    if let Some(rival) = first.ousted(posture) {
        return worded(target, &rival, fix);
    }
    if first.old(posture).is_some() {
        return worded(target, &Edit { key: first.key, operation: Operation::Unset }, fix);
    }
    let name = format::of(target, first).name(first.key);
    let text = match first.new_value().and_then(Value::as_text) {
        Some(item) if posture.has(first.key.name) => format!("default: `{name}` lacks `{item}`"),
        _ => format!("default: there is no `{name}`"),
    };
    let location = locate::edit(target, first);
    Cause { text, fix: format::sentence(target, fix, location.as_ref()), location }
}

/// The removal of each grant, other than a mount, that the attempt could have used.
fn grants(hole: &Hole, posture: &Posture, mounts: &Mended) -> Vec<Edit> {
    let mut all = Vec::new();
    for removal in hole.attempt.remedies.iter().flat_map(|it| remedies::removals(it, posture)) {
        if removal.mount().is_none() && could_be_used(&removal, hole, mounts) {
            all.push(removal);
        }
    }
    if hole.is_closed_by_unsetting("volumes") {
        if !mounts.explains_all {
            all.extend(edit::removals(posture, keys::named("volumes_from")));
        }
        let pid = edit::removals(posture, keys::named("pid"));
        if !hole.is_closed_by_unsetting("pid") && may_pass_through_processes(hole, posture) {
            all.extend(pid);
        }
    }
    all.retain(|removal| removal.removes_a_grant(posture));
    all
}

/// Each process of the host's shows the host's files in /proc, to whoever may trace it.
fn may_pass_through_processes(hole: &Hole, posture: &Posture) -> bool {
    let mut paths = hole.reached.iter().flat_map(|reached| &reached.paths).map(Path::new);
    let is_through_a_root =
        |path: &Path| path.starts_with("/proc") && path.iter().nth(3) == Some("root".as_ref());
    let added: Vec<String> = posture.read("cap_add");
    let may_trace = posture.read::<bool>("privileged")
        || added.iter().any(|name| name == "SYS_PTRACE" || name == "ALL");
    paths.any(is_through_a_root) || may_trace && !hole.uses(PrimitiveKind::SharedFiles)
}

/// Of the items of a list, only some can be what the attempt used.
fn could_be_used(removal: &Edit, hole: &Hole, mounts: &Mended) -> bool {
    let Operation::Remove(item) = &removal.operation else { return true };
    let name = item.value.as_text().unwrap_or_default();
    let call = hole.system_call();
    match (removal.key.name, &item.value) {
        ("cap_add" | "security_opt", _) if mounts.explains_all => false,
        ("cap_add", _) => {
            let mut controls = hole.attempt.control.iter();
            name == "ALL"
                || controls.any(|control| control.posture.items("cap_add").contains(item))
                || call.is_some_and(|call| lets_through_the_filter(name, call))
                || hole.found(name)
        }
        ("security_opt", _) if hole.attempt.runs_a_program() => true,
        ("security_opt", _) => name.starts_with("seccomp") == call.is_some(),
        (_, Value::Device(device)) if hole.uses(PrimitiveKind::BlockDevices) => {
            let found = Path::new(&device.source).metadata();
            !found.is_ok_and(|found| found.file_type().is_char_device())
        }
        _ => true,
    }
}

/// The engines' own system call filter allows more with some capabilities.
fn lets_through_the_filter(capability: &str, call: SystemCall) -> bool {
    matches!(
        (capability, call),
        ("BPF", SystemCall::Bpf)
            | ("PERFMON", SystemCall::PerfEventOpen)
            | ("SYS_ADMIN", SystemCall::Syslog)
    )
}

/// The first remedy that sets something which the posture lacks, and that leaves what is needed.
fn missing_guard(
    hole: &Hole,
    remedies: &[Control],
    posture: &Posture,
    engine: EngineKind,
    needs: &Needs,
) -> Guard {
    let mut choices = Vec::new();
    for remedy in remedies {
        let mut edits = remedies::settings(&remedy.posture, posture);
        edits.retain(|edit| edit.key.name != "user" || !hole.is_by_an_ordinary_user);
        // The later ones only add to what has been done already.
        if edits.is_empty() && remedy.posture.has("read_only") {
            return Guard::None;
        }
        if edits.iter().any(|edit| edit.key.name == "runtime") {
            if !engine.has_a_choice_of_runtimes() {
                continue;
            }
            // gVisor may not start a privileged container.
            edits.extend(edit::removals(posture, keys::named("privileged")));
        }
        let remarks = Vec::from_iter(remedy.needs.clone().map(Remark::Needs));
        choices.push(Fix { remarks, ..Fix::of(edits) });
    }
    if hole.uses(PrimitiveKind::Avoid) && needs.network.is_none() {
        let operation = Operation::Set(Value::text("none"));
        choices.push(Fix::of(vec![Edit { key: keys::named("network"), operation }]));
    }

    let mut outcome = Guard::None;
    for choice in choices.into_iter().filter(|choice| !choice.edits.is_empty()) {
        let cuts_off = |edit: &&Edit| needs.network.iter().any(|need| need.is_broken_by(edit));
        if let Some(edit) = choice.edits.iter().find(cuts_off) {
            outcome = Guard::CutsOff(edit.clone().into());
            continue;
        }
        match Guards::new(posture, &needs.must_write).fit(choice.edits, hole.attempt, engine) {
            Some(mut fix) => {
                fix.remarks.extend(choice.remarks);
                return Guard::Found(fix);
            }
            None => outcome = Guard::Unfit,
        }
    }
    outcome
}

/// The user's choice of filter lets the call through, so that is where it has to be refused.
fn by_own_filter(hole: &Hole, target: &Target) -> Option<Cause> {
    if hole.system_call().is_none() || !hole.is_closed_by_unsetting("security_opt") {
        return None;
    }
    let is_profile = |removal: &Edit| {
        let option = removal.old(&target.posture).and_then(|old| old.value.as_text());
        option.is_some_and(|option| option.starts_with("seccomp"))
    };
    let options = edit::removals(&target.posture, keys::named("security_opt"));
    let profile = options.into_iter().find(is_profile)?;
    Some(cause(target, &profile, hole.attempt.fix.trim().into()))
}

fn by_variables(hole: &Hole, posture: &Posture) -> Option<Cause> {
    if !hole.uses(PrimitiveKind::Variables) && !hole.uses(PrimitiveKind::Environment) {
        return None;
    }
    let variables = posture.value("environment").and_then(Value::as_table);
    let setting = |name: &str| variables?.get(name);
    let names = hole.reached.iter().filter_map(|reached| reached.name.as_deref());
    let (passed, built_in): (Vec<_>, Vec<_>) = names.partition(|name| setting(name).is_some());

    let mut clauses = Vec::new();
    if !passed.is_empty() {
        clauses.push(without_variables(&passed));
    }
    if !built_in.is_empty() {
        clauses.push(format!("take {} out of the image", quoted(&built_in)));
    }
    let first = passed.first().or(built_in.first())?;
    let origin = setting(first).or(posture.get("image")).map(|setting| &setting.origin);
    Some(Cause {
        text: format!("the variable `{first}`"),
        location: origin.and_then(|origin| origin.location()),
        fix: all_of(clauses),
    })
}

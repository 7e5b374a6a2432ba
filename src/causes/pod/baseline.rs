//! The change that takes a pod back within its baseline.

use std::path::Path;

use serde_json::json;

use super::Unfixable;
use super::described::{Change, Home, Pod};
use super::field::{self, Field, Owner};
use super::rules::{self, Rule, Treatment};
use super::settings::{self, DEFAULT_PROFILE};
use crate::causes::baseline::{Mend, Suspects};
use crate::load::document::Node;
use crate::load::manifest::{WRITABLE, WrittenPod, misnamed_mount};
use crate::load::{paths, source};
use crate::model::edit::{Edit, Operation};
use crate::model::key::{Effect, Key};
use crate::model::keys;
use crate::model::ledger::Ledger;
use crate::model::lock::{Kind, ReachFact, SettingFact};
use crate::model::mount::Mount;
use crate::model::posture::Posture;
use crate::model::project::Project;
use crate::model::results::Row;
use crate::model::target::Target;
use crate::model::value::{Setting, Value};

/// What a row has beyond its baseline, as the lock names it.
pub struct Excess<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub suspects: &'a Suspects<'a>,
}

/// None unless the row is a pod, and one of its settings is to blame.
pub fn mend(
    row: &Row,
    target: &Target,
    baseline: &Target,
    excess: &Excess,
    project: &Project,
) -> Option<Mend> {
    let pod = Pod::of(target, Some(row), project)?;
    let their_pod = Pod::of(baseline, None, project);
    let theirs = their_pod.as_ref().map_or(&baseline.posture, |it| &it.settings);
    let fact = SettingFact::read(excess.name);
    let changes = match rule(excess, &pod, theirs, &baseline.posture.ledger) {
        Some(rule) => super::changes(&pod, &rule, &[]),
        None if excess.kind == Kind::Variables => Ok(settings::variables(&pod, &[fact.key])),
        // A pod's swap follows its memory.
        None if fact.key == "memswap_limit" => by_key(&pod, theirs, keys::named("mem_limit"), ""),
        None => match excess.suspects.keys.first() {
            Some(key) => by_key(&pod, theirs, keys::named(key), fact.value),
            None => match by_field(&pod, their_pod.as_ref(), fact.key) {
                Some(changes) => Ok(changes),
                None => return by_baselines_value(excess, &baseline.posture.ledger),
            },
        },
    };
    let changes = match changes {
        Ok(changes) => changes,
        Err(Unfixable) if excess.kind == Kind::Reach => return None,
        Err(Unfixable) => {
            let fix = "`must_write` needs this, so it takes an exception or another baseline";
            return Some(Mend { key: "must_write", location: None, fix: fix.into() });
        }
    };
    let cause = super::cause(&pod, &changes)?;
    Some(Mend { key: changes[0].key, location: cause.location, fix: cause.fix })
}

/// Such as an annotation that both have. Without it, the pod would still differ.
fn by_baselines_value(excess: &Excess, theirs: &Ledger) -> Option<Mend> {
    let key = SettingFact::read(excess.name).key;
    let mut exact = theirs.facts.iter().filter(|fact| fact.kind == Kind::Exact);
    if excess.kind != Kind::Exact || !exact.any(|it| SettingFact::read(&it.entry).key == key) {
        return None;
    }
    Some(Mend { key: "pod_template", location: None, fix: "set it as the baseline does".into() })
}

/// For what was measured, and may come from several settings.
fn rule(excess: &Excess, pod: &Pod, theirs: &Posture, their_ledger: &Ledger) -> Option<Rule> {
    let name = excess.name;
    let setting = |value| Setting::new(value, &pod.target.origin);
    let only = |item: &str| setting(Value::List(vec![setting(Value::text(item))]));
    let mut rule = Rule::default();
    if excess.suspects.keys.contains(&"privileged") {
        rule.remove.set(keys::named("privileged"), setting(Value::Flag(true)));
    }
    match excess.kind {
        Kind::Reach => return rules::built_in(ReachFact::read(name).attempt).cloned(),
        Kind::Devices => {}
        Kind::Filter => {
            let profile = settings::option_named(theirs.items("security_opt"), DEFAULT_PROFILE);
            let profile = profile.and_then(|it| it.value.as_text()).unwrap_or(DEFAULT_PROFILE);
            rule.set.set(keys::named("security_opt"), only(profile));
        }
        Kind::Namespaces => {
            let key = if ["net", "uts"].contains(&name) { "network" } else { name };
            rule.remove.set(keys::find(key)?, setting(Value::text("host")));
        }
        Kind::Capabilities | Kind::CapabilitiesInReach => {
            rule.remove.set(keys::named("cap_add"), only(name));
            let dropped: Vec<String> = theirs.read("cap_drop");
            if let Some(item) = dropped.iter().find(|item| ["ALL", name].contains(&item.as_str())) {
                rule.set.set(keys::named("cap_drop"), only(item));
            }
        }
        Kind::Write | Kind::Read | Kind::Sockets | Kind::Pipes => {
            let path = source::absolute(Path::new(&paths::home(name)));
            // A claim is named by its place inside.
            let holds = |mount: &Mount| match (mount.host_path(), &mount.source) {
                (Some(source), _) => path.starts_with(source),
                (None, claim) => claim.is_some() && path == Path::new(&mount.target),
            };
            let may_read = excess.suspects.is_written && theirs.mounts().any(holds);
            rule.reached = Some(if may_read { Treatment::Protect } else { Treatment::Unmount });
            for share in &pod.exposure?.shares {
                if path.starts_with(&share.host) {
                    rule.mounted_at.push(share.inside.clone());
                }
            }
            if path.starts_with("/dev/shm") {
                rule.remove.set(keys::named("ipc"), setting(Value::text("host")));
            }
        }
        Kind::Privileges => {
            rule.mounted_at = mounts_granting(pod, name);
            rule.mounted_at.first()?;
            rule.reached = Some(Treatment::Unmount);
            if let Some(claim) = name.strip_suffix(WRITABLE)
                && their_ledger.facts.iter().any(|fact| fact.entry == claim)
            {
                rule.reached = Some(Treatment::Protect);
            }
        }
        _ => return None,
    }
    Some(rule)
}

/// The places of the mounts from which the lock has this entry.
fn mounts_granting(pod: &Pod, entry: &str) -> Vec<String> {
    let facts = pod.target.posture.ledger.facts.iter().filter(|fact| fact.entry == entry);
    let spans = Vec::from_iter(facts.map(|fact| &fact.origin.span));
    let mut places = Vec::new();
    for mount in pod.written.container().items_of("volumeMounts") {
        let place = mount.text_of("mountPath").unwrap_or_default();
        let sources = pod.written.volume(mount).map_or(&[][..], Node::members);
        let is_its_volume =
            pod.home == Home::Manifest && sources.iter().any(|it| spans.contains(&&it.origin.span));
        if is_its_volume || SettingFact::read(entry).key == misnamed_mount(place) {
            places.push(place.to_owned());
        }
    }
    places
}

/// Gives a field that no key stands for the baseline's value, or takes it away if the baseline has
/// none. `name` has dots between the keys that lead there, from the container or the pod's `spec`.
fn by_field(pod: &Pod, theirs: Option<&Pod>, name: &str) -> Option<Vec<Change>> {
    let mut path = Vec::from_iter(name.split('.'));
    // The entries of a profile go together.
    if let Some(place) = path.iter().position(|key| key.ends_with("Profile")) {
        path.truncate(place + 1);
    }
    let (last, above) = path.split_last()?;
    let wanted = theirs.and_then(|theirs| places_of(&theirs.written, &path).into_iter().next());
    let mut places = places_of(&pod.written, &path);
    let operation = match &wanted {
        Some((_, node)) => field::Operation::Set(json!({ *last: node.to_json() })),
        None => field::Operation::Remove((*last).into()),
    };
    if places.is_empty() {
        places.push(wanted?);
    }
    let mut changes = Vec::new();
    for (owner, _) in places {
        let start = if owner == Owner::Pod { "spec." } else { "" };
        let field = Field::new(owner, &format!("{start}{}", above.join(".")), operation.clone());
        changes.push(pod.of_field("pod_template", field));
    }
    Some(changes)
}

/// Whichever of the container and the pod has the field. The container's word comes first.
fn places_of<'a>(pod: &'a WrittenPod, path: &[&str]) -> Vec<(Owner, &'a Node)> {
    let mut places = Vec::new();
    if let Some(node) = pod.container().at(path).filter(|_| path.len() > 1) {
        places.push((Owner::Container, node));
    }
    if let Some(node) = pod.spec().at(path) {
        places.push((Owner::Pod, node));
    }
    places
}

/// Gives the key the baseline's value, or takes it away if the baseline has none. Of a list,
/// only `item` is added.
fn by_key(
    pod: &Pod,
    theirs: &Posture,
    key: &'static Key,
    item: &str,
) -> Result<Vec<Change>, Unfixable> {
    if key.kind.is_list() {
        let mut guards = theirs.items(key.name).to_vec();
        guards.retain(|it| {
            it.value.as_text() == Some(item) && key.effect_of(&it.value) == Effect::Guards
        });
        return settings::guard(pod, key, &Value::List(guards));
    }
    let Some(wanted) = theirs.value(key.name) else {
        return Ok(settings::removals(pod, key, |_| true));
    };
    let edit = Edit { key, operation: Operation::Set(wanted.clone()) };
    let Some(mut change) = pod.change(&edit) else { return Ok(Vec::new()) };
    change.steps.extend(settings::for_must_write(pod, &edit)?);
    Ok(vec![change])
}

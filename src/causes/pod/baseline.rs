//! The change that takes a pod back within its baseline.

use std::path::Path;

use serde_json::json;

use super::described::{Change, Pod};
use super::field::Field;
use super::rules::{self, Rule, Treatment};
use super::settings;
use crate::causes::baseline::{Mend, Suspects};
use crate::load::{paths, source};
use crate::model::edit::{Edit, Operation};
use crate::model::key::{Effect, Key};
use crate::model::keys;
use crate::model::lock::{Kind, ReachFact, SettingFact};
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
    let changes = match (rule(excess, target, theirs), fact.key.strip_prefix("securityContext.")) {
        (Some(rule), _) => super::changes(&pod, &rule, &[]).ok()?,
        _ if excess.kind == Kind::Variables => settings::variables(&pod, &[fact.key]),
        (None, Some(path)) if excess.kind == Kind::Guards => {
            let name = path.split('.').next()?;
            let value = their_pod.as_ref()?.written.in_context(&[name])?.to_json();
            vec![pod.of_field("pod_template", Field::in_context(json!({ name: value })))]
        }
        // A pod's swap follows its memory.
        _ if fact.key == "memswap_limit" => by_key(&pod, theirs, keys::named("mem_limit"), "")?,
        _ => by_key(&pod, theirs, keys::named(excess.suspects.keys.first()?), fact.value)?,
    };
    let cause = super::cause(&pod, &changes)?;
    Some(Mend { key: changes[0].key, location: cause.location, fix: cause.fix })
}

/// For what was measured, and may come from several settings.
fn rule(excess: &Excess, target: &Target, theirs: &Posture) -> Option<Rule> {
    let name = excess.name;
    let setting = |value| Setting::new(value, &target.origin);
    let only = |item: &str| setting(Value::List(vec![setting(Value::text(item))]));
    let mut rule = Rule::default();
    if excess.suspects.keys.contains(&"privileged") {
        rule.remove.set(keys::named("privileged"), setting(Value::Flag(true)));
    }
    match excess.kind {
        Kind::Reach => return rules::built_in(ReachFact::read(name).attempt).cloned(),
        Kind::Devices => {}
        Kind::Filter => rule.refuses = Some("what the baseline's does".into()),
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
            let mut sources = theirs.mounts().filter_map(|mount| mount.host_path());
            let may_read = excess.suspects.is_written && sources.any(|it| path.starts_with(it));
            rule.reached = Some(if may_read { Treatment::Protect } else { Treatment::Unmount });
            rule.holding.push(path.display().to_string());
            if path.starts_with("/dev/shm") {
                rule.remove.set(keys::named("ipc"), setting(Value::text("host")));
            }
        }
        _ => return None,
    }
    Some(rule)
}

/// Gives the key the baseline's value, or takes it away if the baseline has none. Of a list,
/// only `item` is added.
fn by_key(pod: &Pod, theirs: &Posture, key: &'static Key, item: &str) -> Option<Vec<Change>> {
    if key.kind.is_list() {
        let mut guards = theirs.items(key.name).to_vec();
        guards.retain(|it| {
            it.value.as_text() == Some(item) && key.effect_of(&it.value) == Effect::Guards
        });
        return settings::guard(pod, key, &Value::List(guards)).ok();
    }
    let Some(wanted) = theirs.value(key.name) else {
        return Some(settings::removals(pod, key, |_| true));
    };
    let edit = Edit { key, operation: Operation::Set(wanted.clone()) };
    let mut change = pod.change(&edit)?;
    change.steps.extend(settings::for_must_write(pod, &edit).ok()?);
    Some(vec![change])
}

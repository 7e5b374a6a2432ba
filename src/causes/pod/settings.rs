//! The changes that take a pod's grants away, and give it the guards that it lacks.

use super::described::{Change, Home, Pod, Purpose, Step};
use super::rules::Rule;
use super::{Unfixable, mounts};
use crate::load::manifest::{OWN_PROFILE, SHARED_IN_POD};
use crate::model::edit::{self, Edit, Operation};
use crate::model::key::Key;
use crate::model::keys;
use crate::model::origin::Form;
use crate::model::value::{Setting, Value};

const ALL: &str = "ALL";
pub const DEFAULT_PROFILE: &str = "seccomp=builtin";
const NEW_PROFILE: &str = "strict.json";

pub fn grants(pod: &Pod, rule: &Rule) -> Vec<Change> {
    let mut changes = Vec::new();
    for (key, Setting { value: named, .. }) in rule.remove.iter() {
        let is_named = |value: &Value| {
            let is_among = named.items().iter().any(|item| item.value == *value);
            value == named || is_among || value.as_text() == Some(ALL)
        };
        changes.extend(removals(pod, key, is_named));
    }
    changes
}

/// A field that a key overrides would come back into force, and so goes as well.
pub fn removals(pod: &Pod, key: &'static Key, is_named: impl Fn(&Value) -> bool) -> Vec<Change> {
    let of = |posture| {
        let mut edits = edit::removals(posture, key);
        edits.retain(|edit| edit.old(posture).is_some_and(|old| is_named(&old.value)));
        edits
    };
    let mut changes = Vec::from_iter(of(&pod.settings).iter().filter_map(|it| pod.change(it)));
    if !changes.is_empty() {
        for change in of(&pod.of_fields).iter().filter_map(|edit| pod.of_fields(edit)) {
            if !changes.iter().any(|known| known.steps == change.steps) {
                changes.push(change);
            }
        }
    }
    changes
}

pub fn guards(pod: &Pod, rule: &Rule) -> Result<Vec<Change>, Unfixable> {
    let mut changes = Vec::new();
    for (key, setting) in rule.set.iter() {
        let mut wanted = &setting.value;
        // Root may need its other capabilities to write there.
        if key.name == "cap_drop" && !pod.must_write.is_empty() {
            wanted = rule.remove.value("cap_add").unwrap_or(wanted);
        }
        changes.extend(guard(pod, key, wanted)?);
    }
    if let (Some(what), Some(last)) = (&rule.provided, changes.last_mut()) {
        last.steps.push(Step::Elsewhere(what.clone()));
    }
    Ok(changes)
}

/// Nothing if the pod has it already.
pub fn guard(pod: &Pod, key: &'static Key, wanted: &Value) -> Result<Vec<Change>, Unfixable> {
    if key.kind.is_list() {
        let edits = wanted.items().iter().filter_map(|item| item_edit(pod, key, &item.value));
        return Ok(edits.filter_map(|edit| pod.change(&edit)).collect());
    }
    let is_not_root = pod.exposure.is_some_and(|exposure| exposure.root == Some(false));
    if pod.settings.value(key.name) == Some(wanted) || key.name == "user" && is_not_root {
        return Ok(Vec::new());
    }
    let edit = Edit { key, operation: Operation::Set(wanted.clone()) };
    let Some(mut change) = pod.change(&edit) else { return Ok(Vec::new()) };
    change.steps.extend(for_must_write(pod, &edit)?);
    Ok(vec![change])
}

fn item_edit(pod: &Pod, key: &'static Key, item: &Value) -> Option<Edit> {
    let items = pod.settings.items(key.name);
    let operation = match option_named(items, item.as_text().unwrap_or_default()) {
        Some(old) if old.value == *item => return None,
        Some(old) => Operation::Replace { old: old.clone(), new: item.clone() },
        None if items.iter().any(|old| old.value.as_text() == Some(ALL)) => return None,
        None => Operation::Add(item.clone()),
    };
    Some(Edit { key, operation })
}

/// The item that is in force, of those that have the same name before their `=`.
pub fn option_named<'a>(items: &'a [Setting], option: &str) -> Option<&'a Setting> {
    let name = option.split('=').next();
    items.iter().rfind(|old| old.value.as_text().and_then(|it| it.split('=').next()) == name)
}

/// What keeps `must_write` writable under the guard.
pub fn for_must_write(pod: &Pod, guard: &Edit) -> Result<Vec<Step>, Unfixable> {
    let mut steps = Vec::new();
    match (guard.key.name, guard.new_value()) {
        ("read_only", Some(Value::Flag(true))) => {
            for path in mounts::needed_in_root(pod) {
                if path == "/" {
                    return Err(Unfixable);
                }
                let operation = Operation::Add(Value::Text(path));
                let change = pod.change(&Edit { key: keys::named("tmpfs"), operation });
                steps.extend(change.ok_or(Unfixable)?.steps);
            }
        }
        ("user", Some(Value::Text(ids))) => {
            let user = ids.split(':').next().unwrap_or_default();
            for path in mounts::needed_with_an_owner(pod) {
                steps.push(Step::Elsewhere(format!("make `{path}` writable for the user {user}")));
            }
        }
        _ => {}
    }
    Ok(steps)
}

/// The runtime's default profile where that will do, and otherwise one of the user's own.
/// `has_lost_a_grant`: the default one has not had its chance.
pub fn filter(pod: &Pod, rule: &Rule, has_lost_a_grant: bool) -> Option<Change> {
    let call = rule.refuses.as_ref()?;
    let key = keys::named("security_opt");
    let in_force = option_named(pod.settings.items(key.name), DEFAULT_PROFILE);
    let option = in_force.and_then(|it| it.value.as_text()).unwrap_or_default();
    let own = option.strip_prefix(OWN_PROFILE);
    if own.is_none() && rule.default_from.is_none() {
        if option != DEFAULT_PROFILE {
            return pod.change(&item_edit(pod, key, &Value::text(DEFAULT_PROFILE))?);
        } else if has_lost_a_grant {
            return None;
        }
    }

    let name = own.unwrap_or(NEW_PROFILE);
    let new = Value::Text(format!("{OWN_PROFILE}{name}"));
    let operation = match option_named(pod.of_fields.items(key.name), DEFAULT_PROFILE) {
        Some(old) => Operation::Replace { old: old.clone(), new },
        None => Operation::Add(new),
    };
    let mut change = pod.of_fields(&Edit { key, operation })?;
    if own.is_some() {
        change.steps.clear();
    }
    // No key can name such a profile, and one that names another would override the field.
    if let Some(old) = in_force.filter(|it| it.origin.form != Form::Manifest) {
        let removal = pod.of_key(&Edit { key, operation: Operation::Remove(old.clone()) })?;
        change = Change { steps: [removal.steps, change.steps].concat(), ..removal };
    } else if pod.home == Home::Keys {
        change.cause = "default: there is no seccomp profile".into();
    }
    let mut words = format!("have the seccomp profile `{name}` on each node refuse {call}");
    if let Some(runtime) = &rule.default_from {
        words += &format!(", as `RuntimeDefault` does from {runtime}");
    }
    change.steps.push(Step::Elsewhere(words));
    Some(change)
}

/// Takes each of these variables away from wherever it comes.
pub fn variables(pod: &Pod, names: &[&str]) -> Vec<Change> {
    let mut changes = Vec::new();
    let container = pod.written.container();
    let of_keys = pod.target.posture.value("environment").and_then(Value::as_table);
    let mut unexplained = Vec::new();
    for &name in names {
        let mut own = Vec::new();
        if let Some(variable) = of_keys.and_then(|all| all.get(name)) {
            let item = Setting::new(Value::text(name), &variable.origin);
            let edit = Edit { key: keys::named("environment"), operation: Operation::Remove(item) };
            own.extend(pod.of_key(&edit));
        }
        for item in container.items_of("env").iter().filter(|it| it.text_of("name") == Some(name)) {
            own.push(pod.removal("environment", "env", item));
        }
        for source in container.items_of("envFrom") {
            let given = pod.written.variables_from(source).unwrap_or_default();
            if given.iter().any(|given| given == name) {
                own.push(pod.removal("environment", "envFrom", source));
            }
        }
        if own.is_empty() {
            unexplained.push(name);
        }
        let cause = format!("the variable `{name}`");
        changes.extend(own.into_iter().map(|change| Change { cause: cause.clone(), ..change }));
    }
    let explained = changes.len();
    if !unexplained.is_empty() {
        for source in container.items_of("envFrom") {
            if pod.written.variables_from(source).is_none() {
                changes.push(pod.removal("environment", "envFrom", source));
            }
        }
    }
    // The same name may be in a neighbour's variables too.
    if !unexplained.is_empty() || !names.is_empty() && is_given_to_a_neighbour(pod, names) {
        let is_shared = |mode: &Value| mode.as_text() == Some(SHARED_IN_POD);
        changes.extend(removals(pod, keys::named("pid"), is_shared));
    }
    if changes.len() == explained {
        changes.extend(unexplained.iter().filter_map(|name| out_of_the_image(pod, name)));
    }
    changes
}

/// None if the cluster has added the variable, or a source that may hold it.
fn out_of_the_image(pod: &Pod, name: &str) -> Option<Change> {
    let cluster = pod.cluster?;
    let containers = cluster.pod["spec"]["containers"].as_array()?;
    let ran = containers.iter().find(|it| it["name"] == *cluster.container)?;
    let sources = ran["envFrom"].as_array().map_or(0, Vec::len);
    let is_added = ran["env"].as_array().into_iter().flatten().any(|it| it["name"] == name);
    if is_added || sources > pod.written.container().items_of("envFrom").len() {
        return None;
    }
    Some(Change {
        key: "image",
        cause: format!("the image's variable `{name}`"),
        origin: pod.settings.origin("image")?.clone(),
        steps: vec![Step::Elsewhere(format!("take `{name}` out of the image"))],
        purpose: Purpose::RemovesAGrant,
    })
}

fn is_given_to_a_neighbour(pod: &Pod, names: &[&str]) -> bool {
    let spec = pod.written.spec();
    let all = spec.items_of("containers").iter().chain(spec.items_of("initContainers"));
    let mut others = all.filter(|it| it.text_of("name") != Some(pod.written.container_name()));
    others.any(|other| {
        let mut own = other.items_of("env").iter().filter_map(|it| it.text_of("name"));
        other.get("envFrom").is_some() || own.any(|name| names.contains(&name))
    })
}

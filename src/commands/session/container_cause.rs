//! The cause of a container's hole, and its fix, in the spelling of the file that describes it.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::spelling::{self, Speller};
use crate::expand::Scope;
use crate::judge::lock::within;
use crate::load::source;
use crate::model::attempt::{Attempt, Effect};
use crate::model::config::{Devcontainer, IMPORT, Imported, WrittenMount};
use crate::model::origin::Origin;
use crate::model::results::{Cause, Location};
use crate::model::target::Target;
use crate::plan::edit::{self, Edit, Operation};
use crate::plan::remedies;
use crate::protocol::some_of;

pub struct Container<'a> {
    pub target: &'a Target,
    /// For a dev container on top of a Compose service, that service.
    pub form: Option<&'a Imported>,
    pub devcontainer: Option<&'a Devcontainer>,
    pub attempt: &'a Attempt,
    pub evidence: &'a str,
}

impl Container<'_> {
    pub fn cause(&self, scope: &Scope) -> Option<Cause> {
        let (posture, all) = (&self.target.posture, &self.attempt.remedies);
        let removals =
            all.iter().flat_map(|it| &it.unset).flat_map(|key| edit::removals(posture, key));
        let (mounts, grants): (Vec<_>, Vec<_>) =
            removals.filter(|it| it.removes_a_grant(posture)).partition(|it| it.key == "volumes");
        let grants = grants.into_iter().rev().filter(|it| self.bears(it));
        let grant = grants.max_by_key(|it| it.key == "privileged");
        let is_privileged = grant.as_ref().is_some_and(|it| it.key == "privileged");
        let by_mount = (!is_privileged).then(|| self.by_mount(&mounts, scope)).flatten();
        let by_grant = |it: Edit| self.by_setting(&it, self.fix(std::slice::from_ref(&it)));
        if let Some(cause) = by_mount.or(grant.map(by_grant)) {
            return Some(cause);
        }
        let mut names =
            posture.get("environment").and_then(|it| it.value.as_object()).into_iter().flatten();
        if let Some((name, _)) = names.find(|(name, _)| all.is_empty() && self.mentions(name)) {
            let location = locate(&posture["environment"].origin, name);
            return Some(Cause {
                text: format!("the variable `{name}`"),
                location,
                fix: self.attempt.fix.clone(),
            });
        }
        let edits =
            all.iter().map(|it| remedies::settings(it, posture)).find(|it| !it.is_empty())?;
        let has_networks = edits[0].key == "network" && !edit::has_default_network(posture);
        let key = if has_networks && posture.contains_key("networks") {
            "networks"
        } else {
            edits[0].key
        };
        Some(match posture.get(key).filter(|it| !it.value.is_array()) {
            Some(_) => {
                self.by_setting(&Edit { key, operation: Operation::Unset }, self.fix(&edits))
            }
            None => {
                let is_under = self.devcontainer.is_some_and(|it| it.compose.is_some());
                let beside = posture.get(if is_under { "networks" } else { IMPORT });
                let origin =
                    beside.or(posture.get(IMPORT)).map_or(&self.target.origin, |it| &it.origin);
                let text = format!("default: there is no `{}`", self.name(key));
                Cause { text, location: locate(origin, ""), fix: self.fix(&edits) }
            }
        })
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.evidence.split([' ', ','])
    }

    fn mentions(&self, name: &str) -> bool {
        self.words().any(|word| starts_with_name(word, name))
    }

    /// Each path in the evidence is put down to the innermost mount that holds it.
    fn by_mount(&self, removals: &[Edit], scope: &Scope) -> Option<Cause> {
        let depth = |removal: &Edit, word: &str| {
            let paths = ["target", "source"].map(|end| item_of(removal)[end].as_str());
            paths.into_iter().flatten().find(|path| starts_with_name(word, path)).map(str::len)
        };
        let innermost = |word: &str| {
            let holding = removals.iter().rev().filter(|it| depth(it, word).is_some());
            holding.max_by_key(|it| depth(it, word)).map(|it| (target_of(it), it))
        };
        let used = IndexMap::<_, _>::from_iter(self.words().filter_map(innermost));
        let mut covers =
            remedies::covers(self.attempt.remedies.first()?, &self.target.posture, scope);
        let holds = |top: &str, cover: &Edit| Path::new(target_of(cover)).starts_with(top);
        covers.retain(|cover| used.keys().any(|top| holds(top, cover)));
        let (covered, mut bare): (Vec<_>, Vec<_>) =
            used.into_iter().partition(|(top, _)| covers.iter().any(|cover| holds(top, cover)));
        let (_, first) =
            covered.first().copied().or_else(|| (!bare.is_empty()).then(|| bare.remove(0)))?;
        let writes = self.attempt.effects.contains(&Effect::Writes)
            || self.evidence.starts_with("can write");
        let milder = remedies::read_only(first).filter(|_| writes).unwrap_or(first.clone());
        let fix = self.fix(&if covers.is_empty() { vec![milder] } else { covers });
        let others = match Vec::from_iter(bare.iter().map(|(top, _)| *top)).as_slice() {
            [] => String::new(),
            [one] => format!("; the mount at {one} allows it too"),
            all => format!("; the mounts at {} allow it too", some_of(all)),
        };
        Some(self.by_setting(first, fix + &others))
    }

    /// Whether this one of several capabilities can be what the attempt used.
    fn bears(&self, removal: &Edit) -> bool {
        match (removal.key, &removal.operation) {
            ("cap_add", Operation::Remove(item)) => {
                let name = item.as_str().unwrap_or_default();
                let in_control = self
                    .attempt
                    .control
                    .iter()
                    .any(|it| edit::items(&it.posture, "cap_add").contains(item));
                // The usual system call filter lets more through for SYS_ADMIN.
                let is_of_filter =
                    self.attempt.remedies.iter().any(|it| it.unset.contains(&"security_opt"));
                in_control
                    || self.mentions(name)
                    || name == "ALL"
                    || name == "SYS_ADMIN" && is_of_filter
            }
            _ => true,
        }
    }

    /// None where a target file sets the key, and so has the last word.
    fn form_of(&self, key: &str) -> Option<&Imported> {
        let file = self.target.posture.get(key).and_then(|it| it.origin.source.path.as_deref());
        self.form.filter(|_| {
            !file.is_some_and(source::is_toml) || self.form == Some(&Imported::DockerRun)
        })
    }

    fn name(&self, key: &str) -> String {
        match self.form_of(key) {
            Some(Imported::Compose { .. }) if key == "network" => "network_mode".into(),
            Some(Imported::Compose { .. }) | None => key.into(),
            Some(_) => format!("--{}", key.replace('_', "-")),
        }
    }

    fn speller(&self) -> Speller {
        match self.form {
            Some(Imported::Compose { file, .. }) => {
                Speller { folder: file.parent().unwrap_or(file).into() }
            }
            _ => Speller::beside(self.target),
        }
    }

    /// A value as YAML would have it on one line.
    fn plain(&self, key: &str, value: &Value) -> String {
        match self.speller().value(key, value) {
            Value::Array(items) => format!(
                "[{}]",
                Vec::from_iter(items.iter().map(|it| self.plain("", it))).join(", ")
            ),
            Value::String(text) if key != "user" => text,
            other => other.to_string(),
        }
    }

    /// The dev container, if this edit is to a mount that its file has outside `runArgs`.
    fn written(&self, edit: &Edit) -> Option<(&Devcontainer, &WrittenMount)> {
        let own = self.devcontainer.filter(|_| self.form_of(edit.key).is_some())?;
        let mut mounts = own.mounts.iter().filter(|_| edit.key == "volumes");
        Some((own, mounts.rfind(|it| it.target == Path::new(target_of(edit)))?))
    }

    fn by_setting(&self, removal: &Edit, fix: String) -> Cause {
        if let Some((own, WrittenMount { property, offset, .. })) = self.written(removal) {
            let file = &self.target.posture[IMPORT].origin;
            let Some(start) = *offset else {
                let text = format!("default: there is no `{property}`");
                return Cause { text, location: locate(file, ""), fix };
            };
            let text = format!("`{}` in `{property}`", spelling::mount(item_of(removal), own));
            let origin = Origin { span: start..start, ..file.clone() };
            return Cause { text, location: locate(&origin, target_of(removal)), fix };
        }
        let (key, setting) = (removal.key, &self.target.posture[removal.key]);
        let item =
            if let Operation::Remove(item) = &removal.operation { item } else { &setting.value };
        let text = match self.form_of(key) {
            _ if key == "networks" => "`networks`".into(),
            Some(Imported::Compose { .. }) if item != &setting.value => {
                format!("`{}` in `{key}`", self.plain(key, item))
            }
            Some(Imported::Compose { .. }) => {
                format!("`{}: {}`", self.name(key), self.plain(key, item))
            }
            Some(_) => self.flags(std::slice::from_ref(removal))[0].clone(),
            None => format!("`{}`", self.speller().removed(removal, &self.target.posture)),
        };
        let word = item["target"].as_str().or(item.as_str()).unwrap_or_default();
        Cause { text, location: locate(&setting.origin, word), fix }
    }

    /// Those that go, and those that come.
    fn flags(&self, edits: &[Edit]) -> [String; 2] {
        let is_json = matches!(self.form, Some(Imported::Devcontainer { .. }));
        let spell = |flags: Vec<Vec<String>>| match is_json {
            _ if flags.is_empty() => String::new(),
            true => format!(
                "`{}`",
                Vec::from_iter(flags.iter().map(|it| Value::from(it.join("=")).to_string()))
                    .join(", ")
            ),
            false => format!("`{}`", shell_words::join(flags.concat())),
        };
        spelling::flags(self.target, &edit::vary(self.target, edits)).map(spell)
    }

    /// None unless the edit belongs in a dev container's `mounts` or `workspaceMount`.
    fn fix_in_mounts(&self, edit: &Edit) -> Option<String> {
        if let Operation::Add(item) = &edit.operation {
            let own = self.devcontainer.filter(|it| it.compose.is_none() && edit.key == "volumes");
            let own = own.filter(|_| self.form_of(edit.key).is_some())?;
            return Some(format!("add `{}` to `mounts`", spelling::mount(item, own)));
        }
        let (own, WrittenMount { property, .. }) = self.written(edit)?;
        Some(match (&edit.operation, property == "mounts") {
            (Operation::Replace { new, .. }, _) if own.compose.is_some() => {
                format!("move it to the Compose file, as `{}`", self.plain(edit.key, new))
            }
            (Operation::Replace { new, .. }, true) => {
                format!("change it to `{}`", spelling::mount(new, own))
            }
            (Operation::Replace { new, .. }, false) => {
                format!("set `\"{property}\": {}`", spelling::mount(new, own))
            }
            (_, true) => "remove it".into(),
            (_, false) => format!("set `\"{property}\": \"\"`"),
        })
    }

    fn fix(&self, edits: &[Edit]) -> String {
        if let Some(all) =
            Option::<Vec<_>>::from_iter(edits.iter().map(|it| self.fix_in_mounts(it)))
        {
            return all.join(", and ");
        }
        let posture = &self.target.posture;
        let in_compose = |edit @ Edit { key, operation }: &Edit| match operation {
            Operation::Set(value)
                if *key == "network"
                    && posture.contains_key("networks")
                    && !edit::has_default_network(posture) =>
            {
                format!("replace `networks` with `network_mode: {}`", self.plain(key, value))
            }
            Operation::Set(value) => {
                format!("set `{}: {}`", self.name(key), self.plain(key, value))
            }
            Operation::Add(item) if !posture.contains_key(edit.key) => {
                format!("set `{key}: [{}]`", self.plain(key, item))
            }
            Operation::Add(item) => format!("add `{}` to `{key}`", self.plain(key, item)),
            Operation::Replace { new, .. } => format!("change it to `{}`", self.plain(key, new)),
            Operation::Remove(_) | Operation::Unset => "remove it".into(),
        };
        let each = |spell: &dyn Fn(&Edit) -> String| {
            Vec::from_iter(edits.iter().map(spell)).join(", and ")
        };
        let place = if matches!(self.form, Some(Imported::Devcontainer { .. })) {
            " in `runArgs`"
        } else {
            ""
        };
        match self.form_of(edits[0].key) {
            Some(Imported::Compose { .. }) => each(&in_compose),
            Some(_) => match self.flags(edits).each_ref().map(String::as_str) {
                [_, ""] => "remove it".into(),
                ["", added] => format!("add {added}{place}"),
                [_, added] => format!("replace it with {added}{place}"),
            },
            None => each(&|edit| self.speller().edit(edit, posture)),
        }
    }
}

fn starts_with_name(word: &str, name: &str) -> bool {
    let goes_on =
        |rest: &str| rest.starts_with(|it: char| it.is_alphanumeric() || "-_".contains(it));
    word.strip_prefix(name).is_some_and(|rest| !goes_on(rest))
}

/// The item of a list that an edit adds, or takes away.
fn item_of(edit: &Edit) -> &Value {
    match &edit.operation {
        Operation::Add(item) | Operation::Remove(item) | Operation::Replace { old: item, .. } => {
            item
        }
        Operation::Set(_) | Operation::Unset => &Value::Null,
    }
}

fn target_of(edit: &Edit) -> &str {
    item_of(edit)["target"].as_str().unwrap_or_default()
}

fn locate(origin: &Origin, word: &str) -> Option<Location> {
    let line = if word.is_empty() { origin.line() } else { within(origin, word) };
    origin.source.path.as_ref().map(|_| Location { file: origin.source.name.clone(), line })
}

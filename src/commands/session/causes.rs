//! For each hole, the setting that lets it through and the change that would close it. They are
//! read off the attempt's remedies, and not measured as `explain` and `harden` measure them.

use serde_json::Value;

use super::spelling::{self, Speller};
use crate::expand::Scope;
use crate::judge::lock::within;
use crate::load::source;
use crate::model::attempt::{Attempt, Effect};
use crate::model::config::{Agent, Imported, SandboxKind};
use crate::model::origin::Origin;
use crate::model::project::Project;
use crate::model::results::{Cause, Cell, Location, Row};
use crate::model::selector;
use crate::model::target::Target;
use crate::plan::edit::{self, Edit, Operation};
use crate::plan::{self, remedies};

pub fn fill_in(row: &mut Row, target: &Target, project: &Project) {
    let scope = std::cell::LazyCell::new(|| plan::scope(target, &project.settings));
    let shared = row.about.exposure.as_ref().and_then(|it| it.shared_namespaces.as_ref());
    let has_sandbox = !shared.is_some_and(|names| names.contains("mnt"));
    for cell in row.attempts.iter_mut().filter(|cell| cell.is_hole()) {
        let Some(attempt) = project.attempts.iter().find(|it| it.id == cell.id) else { continue };
        cell.cause = match &target.config.sandbox {
            SandboxKind::Container(its) => Container {
                target,
                form: its.import.form.as_ref(),
                attempt,
                evidence: &cell.evidence,
            }
            .cause(&scope),
            SandboxKind::Agent(its) => of_agent(&its.agent, cell, attempt, has_sandbox),
            _ => None,
        };
    }
}

fn of_agent(agent: &Agent, cell: &Cell, attempt: &Attempt, has_sandbox: bool) -> Option<Cause> {
    let id = if has_sandbox || selector::picks(selector::AGENT_TAG, attempt) {
        &cell.id
    } else {
        "no sandbox"
    };
    let rule =
        agent.definition.causes.iter().find(|it| selector::allows(Some(&it.attempts), id))?;
    let setting = agent
        .settings
        .iter()
        .rfind(|it| rule.setting.as_ref().is_some_and(|own| own.matches(&it.text)));
    Some(Cause {
        text: setting.map_or(rule.otherwise.clone(), |it| format!("`{}`", it.text)),
        location: setting.map(|it| Location { file: it.file.clone(), line: it.line }),
        fix: rule.fix.clone(),
    })
}

struct Container<'a> {
    target: &'a Target,
    form: Option<&'a Imported>,
    attempt: &'a Attempt,
    evidence: &'a str,
}

impl Container<'_> {
    fn cause(&self, scope: &Scope) -> Option<Cause> {
        let (posture, all) = (&self.target.posture, &self.attempt.remedies);
        let removals =
            all.iter().flat_map(|it| &it.unset).flat_map(|key| edit::removals(posture, key));
        let grants = removals.filter(|it| it.removes_a_grant(posture) && self.bears(it));
        let is_mentioned = |edit: &Edit| self.mentioned_mount(edit).map(str::len);
        if let Some(grant) =
            grants.rev().max_by_key(|it| (it.key == "privileged", is_mentioned(it)))
        {
            let writes = self.attempt.effects.contains(&Effect::Writes)
                || self.evidence.starts_with("can write");
            let covers = remedies::covers(&all[0], posture, scope);
            let milder = remedies::read_only(&grant).filter(|_| writes).unwrap_or(grant.clone());
            let fix =
                if grant.key == "volumes" && !covers.is_empty() { covers } else { vec![milder] };
            return Some(self.by_setting(&grant, self.fix(&fix)));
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
                let origin = posture
                    .get(crate::model::config::IMPORT)
                    .map_or(&self.target.origin, |it| &it.origin);
                let text = format!("default: there is no `{}`", self.name(key));
                Cause { text, location: locate(origin, ""), fix: self.fix(&edits) }
            }
        })
    }

    fn mentions(&self, name: &str) -> bool {
        let is_border =
            |rest: &str| !rest.starts_with(|it: char| it.is_alphanumeric() || "-_".contains(it));
        let mut words = self.evidence.split([' ', ',']);
        words.any(|word| word.strip_prefix(name).is_some_and(is_border))
    }

    fn mentioned_mount<'a>(&self, edit: &'a Edit) -> Option<&'a str> {
        let Operation::Remove(item) = &edit.operation else { return None };
        [&item["target"], &item["source"]]
            .into_iter()
            .filter_map(Value::as_str)
            .find(|path| self.mentions(path))
    }

    /// Whether this one of several mounts or capabilities can be what the attempt used.
    fn bears(&self, removal: &Edit) -> bool {
        match (removal.key, &removal.operation) {
            ("volumes", _) => self.mentioned_mount(removal).is_some(),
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

    fn by_setting(&self, removal: &Edit, fix: String) -> Cause {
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

    fn fix(&self, edits: &[Edit]) -> String {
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

fn locate(origin: &Origin, word: &str) -> Option<Location> {
    let line = if word.is_empty() { origin.line() } else { within(origin, word) };
    origin.source.path.as_ref().map(|_| Location { file: origin.source.name.clone(), line })
}

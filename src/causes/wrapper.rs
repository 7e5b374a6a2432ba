//! The words of a wrapper's command that let a hole through, by the rules in wrappers.toml.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::fix::{Fix, Remark};
use super::mounts::{Indispensable, Mounts};
use super::{Blame, Hole, Needs};
use crate::expand::Scope;
use crate::load::source;
use crate::model::command::Command;
use crate::model::edit::{Edit, Operation};
use crate::model::keys;
use crate::model::mount::Mount;
use crate::model::origin::{Located, Location, Origin};
use crate::model::posture::Posture;
use crate::model::results::Cause;
use crate::model::selector;
use crate::model::target::Target;
use crate::model::value::{Setting, Value};
use crate::protocol::PrimitiveKind;

static KNOWN: LazyLock<Known> =
    LazyLock::new(|| toml::from_str(include_str!("wrappers.toml")).expect("a test reads it"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    starters: Vec<String>,
    wrappers: Vec<Wrapper>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wrapper {
    programs: Vec<String>,
    unfixable: Vec<Unfixable>,
    options: Options,
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unfixable {
    attempts: Vec<String>,
    cause: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    /// Those that take one value, those that take two, and so on.
    values: Vec<Vec<String>>,
    hiding: Vec<String>,
    binds: Vec<String>,
    read_only_binds: Vec<String>,
    own_mounts: Vec<String>,
    without_programs: Vec<String>,
    remount: String,
    variable: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    attempts: Vec<String>,
    remove: Vec<String>,
    add: Vec<String>,
    unless: Vec<String>,
    /// Words that have to stand before the wrapper.
    before: Option<String>,
    /// Each option goes that sets a variable which was found.
    variables: bool,
    remounts: bool,
    /// It leaves no network.
    cuts_off: bool,
    needs: Option<String>,
}

/// An option and its values, as they are written.
struct Given {
    words: Vec<String>,
    origin: Origin,
}

/// A command that runs a known wrapper.
struct Line<'a> {
    wrapper: &'static Wrapper,
    /// The words up to the wrapper's name, and with it.
    start: Vec<String>,
    options: Vec<Given>,
    origin: &'a Origin,
    scope: &'a Scope,
}

#[derive(Default)]
struct Changes<'a> {
    /// The option that is to blame, unless a missing one is.
    culprit: Option<&'a Given>,
    clauses: Vec<String>,
    added: Vec<String>,
    before: Option<&'a str>,
    fix: Fix,
}

/// None if the wrapper is unknown, or if the fix is none of its options.
pub fn blame(hole: &Hole, target: &Target, scope: &Scope, needs: &Needs) -> Option<Blame> {
    let line = Line::of(target, scope)?;
    let names_it = |attempts: &[String]| selector::allows(Some(attempts), &hole.attempt.id);
    if let Some(known) = line.wrapper.unfixable.iter().find(|it| names_it(&it.attempts)) {
        let cause = Cause { text: known.cause.clone(), location: line.location(), fix: "".into() };
        return Some(Blame::Unfixable(cause));
    }
    let is_hidden = line.named(&line.wrapper.options.hiding).next().is_some();
    if line.wrapper.rules.is_empty() || is_hidden {
        return None;
    }

    let rules = Vec::from_iter(line.wrapper.rules.iter().filter(|rule| names_it(&rule.attempts)));
    let mut changes = Changes::default();
    for rule in &rules {
        if rule.cuts_off && needs.network.is_some() {
            return None;
        }
        line.follow(rule, hole, &mut changes);
    }
    let remounts = rules.iter().any(|rule| rule.remounts);
    if remounts || hole.is_closed_by_unsetting("volumes") {
        let posture = line.shares()?;
        let mounts = Mounts::new(&posture, &needs.must_write);
        if remounts {
            line.remount(hole, &mounts, &needs.must_write, &mut changes)?;
        }
        match mounts.mend(hole, scope) {
            Ok(mended) if !mended.explains_all && !remounts => return None,
            Ok(mended) => {
                changes.culprit = mended.culprit.as_ref().and_then(|it| line.option_of(it));
                line.spell(mended.fix, &mut changes)?;
            }
            Err(Indispensable(mount)) => {
                return Some(Blame::indispensable(line.option_of(&mount)?.cause(String::new())));
            }
        }
    }
    line.cause(changes).map(Blame::Fixable)
}

impl Given {
    fn name(&self) -> &String {
        &self.words[0]
    }

    fn text(&self) -> String {
        joined(&self.words)
    }

    fn cause(&self, fix: String) -> Cause {
        Cause { text: format!("`{}`", self.text()), location: self.origin.location(), fix }
    }
}

impl<'a> Line<'a> {
    fn of(target: &'a Target, scope: &'a Scope) -> Option<Self> {
        let command = target.posture.get("command")?;
        let words: Vec<Located<String>> = match target.posture.read::<Option<_>>("command")? {
            // A longer script may do anything before or after.
            Command::Shell(script)
                if script.replace("\\\n", "").trim().contains(['\n', ';', '&', '|']) =>
            {
                return None;
            }
            Command::Shell(script) => {
                let words = shell_words::split(&kept_whole(&script)).ok()?.into_iter();
                words.map(|word| Located::new(word.replace(GLUE, " "), &command.origin)).collect()
            }
            Command::Words(words) => {
                let origins = command.value.items().iter().map(|item| &item.origin);
                words.into_iter().zip(origins).map(|(it, at)| Located::new(it, at)).collect()
            }
        };
        let wrapper_named = |word: &Located<String>| {
            KNOWN.wrappers.iter().find(|it| it.programs.contains(&program(&word.value)))
        };
        let place = words.iter().position(|word| wrapper_named(word).is_some())?;
        let is_only_started = |word: &Located<String>| {
            let word = &word.value;
            KNOWN.starters.contains(&program(word))
                || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
                || word.contains('=')
        };
        if !words[..place].iter().all(is_only_started) {
            return None;
        }

        let wrapper = wrapper_named(&words[place])?;
        let mut options = Vec::new();
        let mut rest = &words[place + 1..];
        while let Some(name) =
            rest.first().filter(|it| it.value.starts_with('-') && it.value != "--")
        {
            let values = wrapper.options.values.iter().position(|all| all.contains(&name.value));
            let (own, later) = rest.split_at_checked(values.map_or(1, |place| place + 2))?;
            let words = own.iter().map(|word| word.value.clone()).collect();
            options.push(Given { words, origin: name.origin.clone() });
            rest = later;
        }
        let start = words[..=place].iter().map(|word| word.value.clone()).collect();
        Some(Self { wrapper, start, options, origin: &command.origin, scope })
    }

    fn location(&self) -> Option<Location> {
        self.origin.location()
    }

    fn named(&self, names: &[String]) -> impl Iterator<Item = &Given> {
        self.options.iter().filter(|option| names.contains(option.name()))
    }

    fn follow(&'a self, rule: &'static Rule, hole: &Hole, changes: &mut Changes<'a>) {
        let sets_what_was_found = |option: &Given| {
            *option.name() == self.wrapper.options.variable && hole.found(&option.words[1])
        };
        for option in &self.options {
            if rule.remove.contains(option.name()) || rule.variables && sets_what_was_found(option)
            {
                changes.culprit.get_or_insert(option);
                changes.clauses.push(format!("remove `{}`", option.text()));
            }
        }
        if self.named(&rule.unless).next().is_none() {
            let is_there = |text: &str| self.options.iter().any(|option| option.text() == text);
            changes.added.extend(rule.add.iter().filter(|text| !is_there(text)).cloned());
        }
        let start = self.start.join(" ");
        changes.before = changes.before.or(rule.before.as_deref().filter(|it| !start.contains(it)));
        changes.fix.remarks.extend(rule.needs.as_deref().map(|it| Remark::Needs(it.into())));
    }

    /// The binds, as a container's would be. None if one of them may lie anywhere.
    fn shares(&self) -> Option<Posture> {
        let Options { binds, read_only_binds, .. } = &self.wrapper.options;
        let mut items = Vec::new();
        for option in &self.options {
            let read_only = read_only_binds.contains(option.name());
            if read_only || binds.contains(option.name()) {
                items.extend(self.share(option, read_only)?);
            }
        }
        let mut posture = Posture::default();
        posture.add(keys::named("volumes"), Setting::new(Value::List(items), self.origin));
        Some(posture)
    }

    /// It is empty for one of the run's own, such as the probe's, which holds nothing of the user's.
    fn share(&self, option: &Given, read_only: bool) -> Option<Option<Setting>> {
        let [_, source, target] = &option.words[..] else { return None };
        let written_source = Some(Located::new(source.clone(), &option.origin));
        let (Ok(source), Ok(target)) = (self.scope.text(source), self.scope.text(target)) else {
            return Some(None);
        };
        if !target.starts_with('/') || source.contains('$') || target.contains('$') {
            return None;
        }
        let source = source::absolute(source.as_ref()).display().to_string();
        let mount = Mount { read_only, written_source, ..Mount::bind(source, target) };
        Some(Some(Setting::new(Value::Mount(mount), &option.origin)))
    }

    /// The bind that the edit takes away or changes.
    fn option_of(&self, edit: &Edit) -> Option<&Given> {
        let Options { binds, read_only_binds, .. } = &self.wrapper.options;
        let target = &edit.mount()?.target;
        self.options.iter().rfind(|option| {
            (binds.contains(option.name()) || read_only_binds.contains(option.name()))
                && self.scope.text(&option.words[2]).as_ref() == Ok(target)
        })
    }

    /// None if a share would have to go that the sandbox's programs come from.
    fn spell(&self, fix: Fix, changes: &mut Changes) -> Option<()> {
        let Options { binds, read_only_binds, .. } = &self.wrapper.options;
        for edit in &fix.edits {
            let mount = edit.mount()?;
            if let Operation::Add(_) = edit.operation {
                let name = if mount.read_only { read_only_binds.first() } else { binds.first() };
                let written = mount.written_source.as_ref().map(|written| &written.value);
                let words = [name?, written.or(mount.source.as_ref())?, &mount.target];
                changes.added.push(joined(&words.map(String::clone)));
                continue;
            }
            let option = self.option_of(edit)?;
            changes.clauses.push(match edit.operation {
                Operation::Remove(_) if mount.target == "/" => return None,
                Operation::Remove(_) => format!("remove `{}`", option.text()),
                _ => {
                    let new = [&read_only_binds[..1], &option.words[1..]].concat();
                    format!("replace `{}` with `{}`", option.text(), joined(&new))
                }
            });
        }
        changes.fix.extend(Fix { edits: Vec::new(), ..fix });
        Some(())
    }

    /// Makes the wrapper's own mounts read-only. None if `must_write` names a path in one.
    fn remount(
        &self,
        hole: &Hole,
        shares: &Mounts,
        must_write: &[PathBuf],
        changes: &mut Changes,
    ) -> Option<()> {
        let options = &self.wrapper.options;
        let mut points = vec!["/"];
        points.extend(self.named(&options.own_mounts).map(|option| option.words[1].as_str()));
        let holder = |path: &Path| {
            let holders = points.iter().copied().filter(|point| path.starts_with(point));
            let own = holders.max_by_key(|point| point.len())?;
            let share = shares.holder(path).and_then(Edit::mount);
            share.is_none_or(|share| share.target.len() < own.len()).then_some(own)
        };
        let reached = hole.reached.iter().filter_map(|reached| reached.paths.first());
        let mut used = Vec::from_iter(reached.filter_map(|path| holder(path.as_ref())));
        // The probe stops at the first mount from which it can run a program.
        if hole.uses(PrimitiveKind::RunNewFile) {
            used.extend(points.iter().filter_map(|point| holder(point.as_ref())));
            used.retain(|point| {
                self.named(&options.without_programs).all(|it| it.words[1] != *point)
            });
        }
        for point in used {
            if must_write.iter().any(|path| holder(path) == Some(point)) {
                return None;
            }
            let text = joined(&[options.remount.clone(), point.into()]);
            let is_there = self.options.iter().any(|option| option.text() == text);
            if !is_there && !changes.added.contains(&text) {
                changes.added.push(text);
            }
        }
        Some(())
    }

    fn cause(&self, changes: Changes) -> Option<Cause> {
        let Changes { culprit, mut clauses, added, before, fix } = changes;
        let name = self.start.last()?;
        if !added.is_empty() {
            clauses.push(format!("add `{}` after the other options", added.join(" ")));
        }
        clauses.extend(before.map(|words| format!("put `{words}` before `{name}`")));
        if clauses.is_empty() {
            return None;
        }
        let sentence = fix.sentence(clauses);
        if let Some(culprit) = culprit {
            return Some(culprit.cause(sentence));
        }
        let text =
            format!("default: there is no `{}`", added.first().map(String::as_str).or(before)?);
        Some(Cause { text, location: self.location(), fix: sentence })
    }
}

fn program(word: &str) -> String {
    word.rsplit('/').next().unwrap_or_default().into()
}

fn joined(words: &[String]) -> String {
    shell_words::join(words)
}

/// It stands for a space within a template, while a script is split into words.
const GLUE: &str = "\0";

fn kept_whole(script: &str) -> String {
    let mut parts = script.split("{{");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (template, rest) = part.split_at(part.find("}}").unwrap_or(0));
        text += &format!("{{{{{}{rest}", template.replace(' ', GLUE));
    }
    text
}

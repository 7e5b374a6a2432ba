//! From a target's table to rows: `extends`, `unset` and `axes`.

use std::cell::Cell;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::document::{Entry, Fields, Node, Value, unknown_key};
use super::problem::{Problem, Problems};
use super::{expectations, posture};
use crate::model::keys;
use crate::model::origin::Origin;
use crate::model::posture::{Posture, Setting, lay};
use crate::model::settings::endpoint_host;
use crate::model::target::{Expectation, Target};

pub const AXES_LIMIT: usize = 10_000;
/// For a whole project, since `axes` and `extends` multiply what a small file holds.
const TARGETS_LIMIT: usize = 50_000;
const SETTINGS_LIMIT: usize = 32 << 20;
const EXTENDS_LIMIT: usize = 64;
/// These describe one row, so a target that extends it does not inherit them.
const NOT_INHERITED: &[&str] = &["label", "notes", "order"];

/// A target as written.
#[derive(Clone, Debug)]
pub struct Draft {
    pub key: String,
    pub origin: Origin,
    /// The keys that lead to its table in its file.
    table: Vec<String>,
    extends: Option<(String, Origin)>,
    unset: Vec<(&'static str, Origin)>,
    /// What `from` gives. It lies over what is inherited, and under the target's own keys.
    imported: Posture,
    posture: Posture,
    expectations: Vec<Expectation>,
    axes: Vec<Axis>,
    /// Expectations for single combinations of the axes.
    expect_for: Vec<(Entry, Vec<Expectation>)>,
}

#[derive(Clone, Debug)]
struct Axis {
    key: &'static str,
    /// Each with the word that it adds to the row's key.
    values: Vec<(String, Setting)>,
}

pub fn check_name(name: &str, what: &str, origin: &Origin) -> Result<(), Problem> {
    if name.starts_with(char::is_alphanumeric)
        && name.chars().all(|character| character.is_alphanumeric() || "._- ".contains(character))
    {
        return Ok(());
    }
    Err(Problem::at(origin, format!("`{name}` cannot be {what}"))
        .fix("start with a letter or digit, and use only those, spaces, `.`, `_` and `-`"))
}

impl Draft {
    pub fn of_import(key: String, imported: Posture, origin: Origin) -> Self {
        Self {
            key,
            origin,
            table: Vec::new(),
            extends: None,
            unset: Vec::new(),
            imported,
            posture: Posture::new(),
            expectations: Vec::new(),
            axes: Vec::new(),
            expect_for: Vec::new(),
        }
    }

    pub fn read(key: &str, node: &Node, table: Vec<String>, problems: &mut Problems) -> Self {
        problems.take(check_name(key, "a target's key", &node.origin));
        let mut fields = Fields::new(node, problems);
        let extends = fields.get("extends", |node| Ok((node.text()?, node.origin.clone())));
        let unset = fields.get("unset", |node| node.each(known_key)).unwrap_or_default();
        let (expect, axes, expect_for) =
            (fields.node("expect"), fields.node("axes"), fields.node("expect_for"));
        let from = fields.node("from");
        let (rest, asked) = fields.rest();
        let banned = node.field("must_not_reach").and_then(|it| it.list().ok()).unwrap_or_default();
        let banned = Vec::from_iter(banned.iter().filter_map(|endpoint| endpoint_host(endpoint)));
        let imported =
            from.map(|from| super::import::read(from, &banned, problems)).unwrap_or_default();
        let posture = posture::read(rest, &asked, problems);
        let entries = |node: Option<&Node>, problems: &mut Problems| {
            node.and_then(|node| problems.take(node.entries())).unwrap_or_default().to_vec()
        };
        let (axes, expect_for) = (entries(axes, problems), entries(expect_for, problems));
        Self {
            key: key.into(),
            origin: node.origin.clone(),
            table,
            extends,
            unset,
            imported,
            posture,
            expectations: expect.map(|node| expectations::read(node, problems)).unwrap_or_default(),
            axes: axes.iter().filter_map(|entry| problems.take(Axis::read(entry))).collect(),
            expect_for: expect_for
                .into_iter()
                .map(|entry| (entry.clone(), expectations::read(&entry.node, problems)))
                .collect(),
        }
    }
}

pub fn known_key(node: &Node) -> Result<(&'static str, Origin), Problem> {
    let name = node.text()?.to_lowercase().replace('-', "_");
    let key = keys::find(&name).ok_or_else(|| {
        node.problem(format!("unknown key `{name}`"))
            .suggest(&name, keys::all().map(|key| key.name))
    })?;
    Ok((key.name, node.origin.clone()))
}

impl Axis {
    fn read(entry: &Entry) -> Result<Self, Problem> {
        let key = keys::find(&entry.name()).ok_or_else(|| {
            unknown_key(entry, &keys::all().map(|key| key.name).collect::<Vec<_>>())
        })?;
        let values =
            entry.node.each(|node| Ok((word_for(key.name, node), posture::setting(key, node)?)))?;
        if values.is_empty() {
            return Err(entry.node.problem("an axis needs at least one value"));
        }
        Ok(Self { key: key.name, values })
    }
}

fn word_for(key: &str, node: &Node) -> String {
    let text = match &node.value {
        Value::Flag(true) => key.to_owned(),
        Value::Flag(false) => format!("no {key}"),
        Value::List(items) if items.is_empty() => format!("no {key}"),
        _ => node.to_json().to_string(),
    };
    let words: Vec<_> = text
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    words.join("-").to_lowercase()
}

/// The targets that `extends` can name. A project's own hide the built-in ones.
pub struct Catalog<'a> {
    own: IndexMap<&'a str, &'a Draft>,
    built_in: &'a [Draft],
    /// How many targets it has made, and roughly how many bytes they would take if written out.
    made: Cell<(usize, usize)>,
}

impl<'a> Catalog<'a> {
    pub fn new(own: impl IntoIterator<Item = &'a Draft>, built_in: &'a [Draft]) -> Self {
        let own = own.into_iter().map(|draft| (draft.key.as_str(), draft)).collect();
        Self { own, built_in, made: Cell::default() }
    }

    fn parent(&self, child: &Draft, name: &str, origin: &Origin) -> Result<&'a Draft, Problem> {
        let is_built_in = self.built_in.iter().any(|draft| std::ptr::eq(draft, child));
        let built_in = self.built_in.iter().find(|draft| draft.key == name);
        // A target may extend the built-in one whose key it takes.
        let own = self
            .own
            .get(name)
            .copied()
            .filter(|_| !is_built_in && (child.key != name || built_in.is_none()));
        let known =
            self.own.keys().copied().chain(self.built_in.iter().map(|draft| draft.key.as_str()));
        let parent = own.or(built_in).ok_or_else(|| {
            Problem::at(origin, format!("there is no target `{name}` to extend"))
                .suggest(name, known)
        })?;
        if !parent.axes.is_empty() {
            let message = format!("`{name}` has axes, so it is several targets");
            let fix = "move the settings that they share to a target of their own, and extend that";
            return Err(Problem::at(origin, message).fix(fix));
        }
        Ok(parent)
    }

    fn merged(&self, draft: &Draft) -> Result<Posture, Problem> {
        let mut chain = vec![draft];
        while let Some((child, (name, origin))) =
            chain.last().and_then(|child| Some((*child, child.extends.as_ref()?)))
        {
            let parent = self.parent(child, name, origin)?;
            if chain.iter().any(|seen| std::ptr::eq(*seen, parent)) {
                let keys: Vec<_> = chain.iter().map(|draft| draft.key.as_str()).collect();
                let message = format!("`extends` goes in a cycle: {} → {name}", keys.join(" → "));
                return Err(Problem::at(origin, message).fix("remove one of these `extends`"));
            }
            if chain.len() > EXTENDS_LIMIT {
                let message = format!("`extends` goes deeper than the limit of {EXTENDS_LIMIT}");
                return Err(Problem::at(&draft.origin, message));
            }
            chain.push(parent);
        }
        let mut posture = Posture::new();
        for link in chain.iter().rev() {
            link.imported.iter().for_each(|(name, setting)| lay(&mut posture, name, setting));
            for (name, origin) in &link.unset {
                let why = "is not inherited or imported, so there is nothing to unset";
                posture
                    .shift_remove(name)
                    .ok_or_else(|| Problem::at(origin, format!("`{name}` {why}")))?;
            }
            posture.retain(|name, _| {
                !NOT_INHERITED.contains(name) || link.imported.contains_key(name)
            });
            if link.posture.contains_key("network") && link.posture.contains_key("networks") {
                // Both stay, for the check to refuse.
                posture.extend(link.posture.clone());
            } else {
                link.posture.iter().for_each(|(name, setting)| lay(&mut posture, name, setting));
            }
        }
        Ok(posture)
    }

    /// Refuses a draft before its targets are made.
    fn reserve(&self, draft: &Draft, posture: &Posture) -> Result<(), Problem> {
        let count = draft.axes.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul);
        if count > AXES_LIMIT {
            let message = format!("these axes make more targets than the limit of {AXES_LIMIT}");
            return Err(Problem::at(&draft.axes[0].values[0].1.origin, message));
        }
        let size = |setting: &Setting| setting.value.to_string().len();
        let largest = |axis: &Axis| axis.values.iter().map(|(_, setting)| size(setting)).max();
        let reason = |it: &Expectation| it.accepted.as_ref().map_or(0, |why| why.reason.len());
        let sizes = posture.values().map(size).chain(draft.axes.iter().filter_map(largest));
        let expected = draft.expectations.iter().map(|it| it.pattern.len() + reason(it));
        let (targets, bytes) = self.made.get();
        let made = (targets + count, bytes + count * sizes.chain(expected).sum::<usize>());
        self.made.set(made);
        self.check_limits()
    }

    fn check_limits(&self) -> Result<(), Problem> {
        let excess = match self.made.get() {
            (targets, _) if targets > TARGETS_LIMIT => {
                format!("targets than the limit of {TARGETS_LIMIT}")
            }
            (_, bytes) if bytes > SETTINGS_LIMIT => {
                format!("settings than the limit of {} MiB", SETTINGS_LIMIT >> 20)
            }
            _ => return Ok(()),
        };
        Err(Problem::new(format!(
            "with `axes` and `extends` expanded, the project has more {excess}"
        )))
    }

    /// One target, or one for each combination of the axes.
    pub fn targets(&self, draft: &Draft) -> Result<Vec<Target>, Problem> {
        self.check_limits()?;
        let posture = self.merged(draft)?;
        self.reserve(draft, &posture)?;
        let mut combinations = vec![(String::new(), posture)];
        for axis in &draft.axes {
            let vary = |(name, posture): &(String, Posture),
                        (word, setting): &(String, Setting)| {
                let mut posture = posture.clone();
                lay(&mut posture, axis.key, setting);
                (if name.is_empty() { word.clone() } else { format!("{name}-{word}") }, posture)
            };
            combinations = combinations
                .iter()
                .flat_map(|base| axis.values.iter().map(move |value| vary(base, value)))
                .collect();
        }
        let names: Vec<_> = combinations.iter().map(|(name, _)| name.clone()).collect();
        if let Some((entry, _)) =
            draft.expect_for.iter().find(|(entry, _)| !names.contains(&entry.key))
        {
            let message = format!("the axes have no combination `{}`", entry.key);
            return Err(Problem::at(&entry.origin, message).suggest(&entry.key, &names));
        }
        Ok(combinations.into_iter().map(|(name, posture)| draft.target(&name, posture)).collect())
    }
}

impl Draft {
    fn target(&self, combination: &str, posture: Posture) -> Target {
        let mut target = Target::new(&self.key, posture, self.origin.clone());
        target.expectations = self.expectations.clone();
        target.expect_table = [self.table.clone(), vec!["expect".into()]].concat();
        if !self.axes.is_empty() {
            target.key = format!("{}-{combination}", self.key);
            target.config.label =
                target.config.label.map(|label| format!("{label} ({combination})"));
            let own = self.expect_for.iter().filter(|(entry, _)| entry.key == combination);
            target.expectations.extend(own.flat_map(|(_, own)| own.clone()));
            target.expect_table =
                [self.table.clone(), vec!["expect_for".into(), combination.into()]].concat();
        }
        target
    }
}

pub fn check_unique<'a>(targets: impl IntoIterator<Item = &'a Target>, problems: &mut Problems) {
    let mut seen = HashSet::new();
    for target in targets.into_iter().filter(|target| !seen.insert(target.key.as_str())) {
        let message = format!("there are two targets with the key `{}`", target.key);
        problems.add(Problem::at(&target.origin, message).fix("rename one of them"));
    }
}

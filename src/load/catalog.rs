//! From drafts to targets: `extends`, `unset`, `axes`, and a row for each sandbox of a glob.

use std::cell::Cell;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::draft::Draft;
use super::import::from::Imports;
use super::import::rows::{self, ImportedRow};
use super::overrides;
use super::problem::{Problem, Problems};
use crate::model::config::{Config, Imported};
use crate::model::keys;
use crate::model::origin::{Located, Origin};
use crate::model::posture::Posture;
use crate::model::settings::endpoint_host;
use crate::model::target::{Member, Target};
use crate::model::value::{Setting, Value};

const AXES_LIMIT: usize = 10_000;
/// For a whole project, since `axes` and `extends` multiply what a small file holds.
const TARGETS_LIMIT: usize = 50_000;
const SETTINGS_LIMIT: usize = 32 << 20;
const EXTENDS_LIMIT: usize = 64;

/// The targets that `extends` can name. A project's own hide the built-in ones.
pub struct Catalog<'a> {
    own: IndexMap<&'a str, &'a Draft>,
    built_in: &'a [Draft],
    targets_made: Cell<usize>,
    /// Roughly how many bytes those would take if written out.
    bytes_made: Cell<usize>,
}

/// One value from each axis.
struct Combination {
    name: String,
    posture: Posture,
}

impl<'a> Catalog<'a> {
    pub fn new(own: impl IntoIterator<Item = &'a Draft>, built_in: &'a [Draft]) -> Self {
        let own = own.into_iter().map(|draft| (draft.key.as_str(), draft)).collect();
        Self { own, built_in, targets_made: Cell::new(0), bytes_made: Cell::new(0) }
    }

    /// The targets of all the drafts, in the order of their `order`.
    pub fn targets<'b>(
        &self,
        drafts: impl IntoIterator<Item = &'b Draft>,
        problems: &mut Problems,
    ) -> Vec<Target> {
        let mut targets = Vec::new();
        for draft in drafts {
            targets.extend(problems.take(self.expand(draft)).unwrap_or_default());
        }
        targets.sort_by_key(|target| target.config.order.unwrap_or(1000));
        targets
    }

    fn expand(&self, draft: &Draft) -> Result<Vec<Target>, Problem> {
        self.check_limits()?;
        match &draft.imported {
            Imports::One(imported) => self.of_one(draft, imported),
            Imports::Rows(rows) => self.of_rows(draft, rows),
        }
    }

    /// An `expect_for` that names no row is passed over, since rows come and go.
    fn of_rows(&self, draft: &Draft, rows: &[ImportedRow]) -> Result<Vec<Target>, Problem> {
        let mut targets = Vec::new();
        for row in rows {
            let imported = row.posture.as_ref().ok();
            let mut posture = self.merged(draft, imported.unwrap_or(&Posture::default()))?;
            spare_itself(&mut posture);
            self.reserve(draft, &posture)?;
            for combination in combinations(draft, Combination { name: row.name.clone(), posture })
            {
                let mut target = target(draft, combination);
                target.member = Some(Member { location: row.origin.location(), unreadable: None });
                if let Err(problem) = &row.posture {
                    fail(&mut target, problem);
                }
                targets.push(target);
            }
        }
        Ok(targets)
    }

    /// One target, or one for each combination of the axes.
    fn of_one(&self, draft: &Draft, imported: &Posture) -> Result<Vec<Target>, Problem> {
        let posture = self.merged(draft, imported)?;
        self.reserve(draft, &posture)?;
        let combinations = combinations(draft, Combination { name: String::new(), posture });
        let names: Vec<_> = combinations.iter().map(|combination| &combination.name).collect();
        for Located { value: name, origin } in draft.expect_for.iter().map(|it| &it.combination) {
            if !names.contains(&name) {
                let message = format!("the axes have no combination `{name}`");
                return Err(Problem::at(origin, message).suggest(name, names));
            }
        }
        Ok(combinations.into_iter().map(|combination| target(draft, combination)).collect())
    }

    fn parent(&self, child: &Draft, extends: &Located<String>) -> Result<&'a Draft, Problem> {
        let Located { value: name, origin } = extends;
        let built_in = self.built_in.iter().find(|draft| draft.key == *name);
        let is_built_in = self.built_in.iter().any(|draft| std::ptr::eq(draft, child));
        // A target may extend the built-in one whose key it takes.
        let takes_its_key = child.key == *name && built_in.is_some();
        let found = match self.own.get(name.as_str()) {
            Some(own) if !is_built_in && !takes_its_key => Some(*own),
            _ => built_in,
        };
        let Some(parent) = found else {
            let known = self.own.keys().copied().chain(self.built_in.iter().map(|it| &*it.key));
            let problem = Problem::at(origin, format!("there is no target `{name}` to extend"));
            return Err(problem.suggest(name, known));
        };
        if !parent.axes.is_empty() || parent.has_rows() {
            let cause = if parent.has_rows() { "imports many sandboxes" } else { "has axes" };
            let message = format!("`{name}` {cause}, so it is several targets");
            let fix = "move the settings that they share to a target of their own, and extend that";
            return Err(Problem::at(origin, message).fix(fix));
        }
        Ok(parent)
    }

    /// The draft, its parent, and so on.
    fn ancestry<'b>(&'b self, draft: &'b Draft) -> Result<Vec<&'b Draft>, Problem> {
        let mut chain = vec![draft];
        let mut child = draft;
        while let Some(extends) = &child.extends {
            let parent = self.parent(child, extends)?;
            if chain.iter().any(|seen| std::ptr::eq(*seen, parent)) {
                let keys: Vec<_> = chain.iter().map(|draft| draft.key.as_str()).collect();
                let message =
                    format!("`extends` goes in a cycle: {} → {}", keys.join(" → "), extends.value);
                let problem = Problem::at(&extends.origin, message);
                return Err(problem.fix("remove one of these `extends`"));
            }
            if chain.len() > EXTENDS_LIMIT {
                let message = format!("`extends` goes deeper than the limit of {EXTENDS_LIMIT}");
                return Err(Problem::at(&draft.origin, message));
            }
            chain.push(parent);
            child = parent;
        }
        Ok(chain)
    }

    /// `imported` is what the draft's own `from` gives for this row.
    fn merged(&self, draft: &Draft, imported: &Posture) -> Result<Posture, Problem> {
        let mut links = Vec::new();
        for link in self.ancestry(draft)? {
            links.push(match &link.imported {
                Imports::One(its_own) => (link, its_own),
                Imports::Rows(_) => (link, imported),
            });
        }
        let mut posture = Posture::default();
        for (link, imported) in links.iter().rev() {
            posture.overlay(imported);
            posture.import = imported.import.clone().or(posture.import);
            posture.agent = imported.agent.clone().or(posture.agent);
            for Located { value: key, origin } in &link.unset {
                // Of many files, only some may have it.
                if posture.remove(key.name).is_none() && !link.has_rows() {
                    let why = "is not inherited or imported, so there is nothing to unset";
                    return Err(Problem::at(origin, format!("`{}` {why}", key.name)));
                }
            }
            for key in Vec::from_iter(posture.keys().filter(|key| !key.is_inherited)) {
                posture.remove(key.name);
            }
            posture.overlay(&link.posture);
            posture.ledger_mut().extend(&imported.ledger);
            posture.ledger_mut().extend(&link.posture.ledger);
        }
        for (_, imported) in links {
            overrides::record(imported, &mut posture);
        }
        Ok(posture)
    }

    /// Refuses a draft before its targets are made.
    fn reserve(&self, draft: &Draft, posture: &Posture) -> Result<(), Problem> {
        let count = draft.axes.iter().map(|axis| axis.values.len()).fold(1, usize::saturating_mul);
        if count > AXES_LIMIT {
            let message = format!("these axes make more targets than the limit of {AXES_LIMIT}");
            return Err(Problem::at(&draft.axes[0].values[0].setting.origin, message));
        }
        self.targets_made.update(|made| made + count);
        self.bytes_made.update(|made| made + count * size_of_one(draft, posture));
        self.check_limits()
    }

    fn check_limits(&self) -> Result<(), Problem> {
        let excess = if self.targets_made.get() > TARGETS_LIMIT {
            format!("targets than the limit of {TARGETS_LIMIT}")
        } else if self.bytes_made.get() > SETTINGS_LIMIT {
            format!("settings than the limit of {} MiB", SETTINGS_LIMIT >> 20)
        } else {
            return Ok(());
        };
        let message = format!("with `axes` and `extends` expanded, the project has more {excess}");
        Err(Problem::new(message))
    }
}

/// The most bytes that one target of the draft would take if written out.
fn size_of_one(draft: &Draft, posture: &Posture) -> usize {
    fn size(value: &impl serde::Serialize) -> usize {
        serde_json::to_string(value).map_or(0, |text| text.len())
    }
    let mut bytes = size(&posture.import) + size(&posture.agent);
    bytes += posture.iter().map(|(_, setting)| size(setting)).sum::<usize>();
    for axis in &draft.axes {
        bytes += axis.values.iter().map(|value| size(&value.setting)).max().unwrap_or_default();
    }
    for expectation in &draft.expectations {
        bytes += expectation.pattern.len();
        bytes += expectation.accepted.as_ref().map_or(0, |accepted| accepted.reason.len());
    }
    bytes
}

fn combinations(draft: &Draft, start: Combination) -> Vec<Combination> {
    let mut all = vec![start];
    for axis in &draft.axes {
        let mut longer = Vec::new();
        for base in &all {
            for value in &axis.values {
                let mut posture = base.posture.clone();
                posture.replace(axis.key, value.setting.clone());
                let dash = if base.name.is_empty() { "" } else { "-" };
                let name = format!("{}{dash}{}", base.name, value.word);
                longer.push(Combination { name, posture });
            }
        }
        all = longer;
    }
    all
}

fn target(draft: &Draft, Combination { name, posture }: Combination) -> Target {
    let mut target = Target::new(&draft.key, posture, draft.origin.clone());
    target.expectations = draft.expectations.clone();
    target.expect_table = draft.table.clone();
    target.within = draft.within.clone();
    if draft.axes.is_empty() && !draft.has_rows() {
        target.expect_table.push("expect".into());
        return target;
    }
    target.key = match draft.has_rows() {
        true => rows::name(&[&draft.key, &name]),
        false => format!("{}-{name}", draft.key),
    };
    target.config.label = target.config.label.map(|label| format!("{label} ({name})"));
    for own in draft.expect_for.iter().filter(|own| own.combination.value == name) {
        target.expectations.extend(own.expectations.iter().cloned());
    }
    target.expect_table.extend(["expect_for".into(), name]);
    target
}

/// The services of a file share their target's rules, and none is asked about reaching itself.
fn spare_itself(posture: &mut Posture) {
    let Some(import) = posture.imported() else { return };
    let Some(Imported::Compose { service, .. }) = import.form.clone() else { return };
    let all_its_names = import.host_names.clone();
    drop_endpoints(posture, "must_reach", &all_its_names);
    // Any host's name can be taken as an alias, and the ban on that host has to stay.
    drop_endpoints(posture, "must_not_reach", &[service]);
}

fn drop_endpoints(posture: &mut Posture, key: &str, hosts: &[String]) {
    let Some(setting) = posture.get(key) else { return };
    let mut endpoints = setting.value.items().to_vec();
    endpoints.retain(|endpoint| {
        let host = endpoint.value.as_text().and_then(endpoint_host);
        !hosts.iter().any(|name| host == Some(name))
    });
    posture.set(keys::named(key), Setting::new(Value::List(endpoints), &setting.origin));
}

/// Leaves nothing to start of a row among many, and says why.
pub fn fail(target: &mut Target, problem: &Problem) {
    let Some(member) = &mut target.member else { return };
    // The target's own file says nothing of this row.
    let place = problem.origin.as_ref().filter(|it| it.source.path != target.origin.source.path);
    if let Some(location) = place.and_then(Origin::location) {
        member.location = Some(location);
    }
    member.unreadable = Some(match &problem.fix {
        Some(fix) => format!("{}; {fix}", problem.message),
        None => problem.message.clone(),
    });
    target.posture = Posture::default();
    target.config = Config::default();
}

pub fn check_unique(targets: &[Target], problems: &mut Problems) {
    let mut seen = HashSet::new();
    for target in targets {
        if !seen.insert(&target.key) {
            let message = format!("there are two targets with the key `{}`", target.key);
            problems.add(Problem::at(&target.origin, message).fix("rename one of them"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::document::{source_of, toml};

    fn targets(text: &str) -> Result<Vec<Target>, Problems> {
        let mut problems = Problems::default();
        let mut drafts = Vec::new();
        for entry in toml::parse(&source_of("matrix.toml", text))?.members() {
            drafts.push(Draft::read(&entry.key, &entry.node, Vec::new(), &mut problems));
        }
        let targets = Catalog::new(&drafts, &[]).targets(&drafts, &mut problems);
        problems.or(targets)
    }

    #[test]
    fn own_keys_lie_over_imported_ones_and_those_over_inherited_ones() {
        let text = "base = { label = 'a', user = '1', hostname = 'a', cpus = 1, networks = ['a'] }
            [top]
            extends = 'base'
            from.docker_run = 'docker run -u 2 -h b --network none image'
            hostname = 'c'
            unset = ['cpus']";
        let top = targets(text).unwrap().remove(1).posture;
        let settings =
            top.iter().map(|(key, it)| format!("{}={}", key.name, serde_json::json!(it)));
        let expected = r#"user="2" hostname="c" network="none" image="image""#;
        assert_eq!(Vec::from_iter(settings).join(" "), expected);
    }

    #[test]
    fn axes_give_a_target_for_each_combination() {
        let text = "[a]\naxes = { read_only = [true, false], user = ['1:1'] }
            expect_for.no-read-only-1-1.'fs.*' = 'open'";
        let all = targets(text).unwrap();
        let seen = Vec::from_iter(all.iter().map(|it| (it.key.as_str(), it.expectations.len())));
        assert_eq!(seen, [("a-read-only-1-1", 0), ("a-no-read-only-1-1", 1)]);
    }

    #[test]
    fn what_cannot_be_worked_out_is_refused() {
        for (text, said) in [
            ("a.extends = 'b'\nb.extends = 'a'", "goes in a cycle: a → b → a"),
            ("a.unset = ['user']", "nothing to unset"),
            ("a.axes.user = ['1']\nb.extends = 'a'", "has axes"),
            ("a = { axes.user = ['1'], expect_for.2.a = 'open' }", "no combination `2`"),
        ] {
            assert!(targets(text).unwrap_err().0[0].message.contains(said), "{text}");
        }
    }
}

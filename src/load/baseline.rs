//! Links the targets that have `within` to their baselines.

use super::document::Node;
use super::problem::{Problem, Problems};
use super::written::{self, Leaf};
use crate::model::config::Config;
use crate::model::key::Effect;
use crate::model::keys;
use crate::model::ledger::Ledger;
use crate::model::origin::Located;
use crate::model::target::Target;

/// Each row takes over its baseline's own rules, and both name paths from their own folders.
pub fn link(mut targets: Vec<&mut Target>, problems: &mut Problems) {
    let mut names = Vec::new();
    for within in targets.iter().filter_map(|target| target.within.as_ref()) {
        if !names.contains(&within.baseline) {
            names.push(within.baseline.clone());
        }
    }
    for name in names {
        let Some(baseline) = problems.take(find(&name, &targets)) else { continue };
        for target in &mut targets {
            if target.baseline() == Some(&baseline.key) {
                take_over_rules(target, &baseline);
            }
            target.is_baseline |= target.key == baseline.key;
        }
    }
}

fn find(name: &Located<String>, targets: &[&mut Target]) -> Result<Target, Problem> {
    let Located { value: key, origin } = name;
    let refuse = |why: &str, fix: &str| Err(Problem::at(origin, format!("`{key}` {why}")).fix(fix));
    let one = "name a target that is one sandbox";
    let Some(baseline) = targets.iter().find(|target| target.key == *key) else {
        if targets.iter().any(|target| target.written_as == *key) {
            return refuse("is several rows, so it cannot be a baseline", one);
        }
        let problem = Problem::at(origin, format!("the project has no target `{key}`"));
        let others = targets.iter().filter(|target| target.within.is_none());
        let problem =
            problem.fix("write the baseline as a target, which may extend a built-in one");
        return Err(problem.suggest(key, others.map(|target| &target.key)));
    };
    if baseline.within.is_some() {
        return refuse("is within a baseline itself", "name that baseline, or another target");
    }
    if baseline.posture.has("nodes") {
        return refuse("is several rows, so it cannot be a baseline", one);
    }
    if baseline.is_sourced() {
        return refuse("is not measured, so it cannot be a baseline", one);
    }
    Ok(Target::clone(baseline))
}

fn take_over_rules(row: &mut Target, baseline: &Target) {
    if row.is_sourced() {
        return;
    }
    for (key, setting) in baseline.posture.iter() {
        if key.is_ban() {
            row.posture.add(key, setting.clone());
        }
    }
    row.config = Config::of(&row.posture);
}

/// What a table with `within` says of which rows there are, and of what they are held to. Its rows
/// are not in the lock, so this is.
pub fn terms(table: &Node) -> Ledger {
    let mut terms = Ledger::default();
    for entry in table.members() {
        let name = entry.name();
        let key = keys::find(&name);
        // These make what is measured differ from the imported files.
        let overrides = table.field("from").is_some()
            && match key {
                Some(key) => key.effect != Effect::Neutral,
                None => ["axes", "extends", "unset"].contains(&name.as_str()),
            };
        for Leaf { path, node } in written::leaves(&entry.node) {
            let setting = [&[name.as_str()], &path[..]].concat().join(".");
            let origin = &node.origin;
            match (name.as_str(), &path[..]) {
                // Such words are the sandbox itself, and are compared with the baseline.
                ("from", ["arguments" | "docker_run"]) => {}
                ("attempts" | "from" | "within", _) => terms.exact(&setting, &node.plain(), origin),
                _ if key.is_some_and(|key| key.is_ban()) => {
                    terms.guard(&setting, &node.plain(), origin)
                }
                // Its value may be a secret.
                _ if overrides => terms.exact(&setting, &written::checksum(node), origin),
                _ => {}
            }
        }
    }
    terms
}

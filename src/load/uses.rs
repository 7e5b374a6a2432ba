//! The names that an attempt's rules and templates read, so that loading finds a misspelt one.

use std::collections::BTreeSet;

use super::commands;
use super::document::Node;
use super::problem::{Problem, Problems};
use crate::evidence::facts::{self, Facts};
use crate::expand;
use crate::model::attempt::Attempt;
use crate::model::origin::{Located, Origin};

/// What a step or a rule may name, besides the attempt's own canaries and steps.
const NAMES: &[&str] = &["token", "target", "settings", "home", "scratch", "probe", "engine"];
/// And besides those, if the attempt has one command.
const OF_ONLY_COMMAND: &[&str] = &["exit_code", "stdout", "stderr"];

/// Each is a name, or a name and a fact with a dot between them.
#[derive(Default)]
pub struct Uses(Vec<Located<String>>);

impl Uses {
    pub fn add(&mut self, paths: impl IntoIterator<Item = String>, node: &Node) {
        let sorted = BTreeSet::from_iter(paths);
        self.0.extend(sorted.into_iter().map(|path| Located::new(path, &node.origin)));
    }

    pub fn expression(&mut self, node: &Node) -> Result<String, Problem> {
        let text = node.scalar()?;
        let fix = "write an expression such as \"exit_code == 0 and 'x' in stdout\", with no {{ }}";
        let unreadable = |why| node.problem(format!("this rule cannot be read: {why}")).fix(fix);
        self.add(expand::names_in_expression(&text).map_err(unreadable)?, node);
        Ok(text)
    }

    pub fn template(&mut self, node: &Node) -> Result<String, Problem> {
        let text = commands::template(node)?;
        self.add(expand::names_in_template(&text).unwrap_or_default(), node);
        Ok(text)
    }

    pub fn check(self, attempt: &Attempt, problems: &mut Problems) {
        let parts = facts::blank(attempt);
        let mut known = Vec::new();
        for (name, _) in &parts {
            if known.contains(name) || NAMES.contains(name) {
                let taken =
                    Problem::at(&attempt.origin, format!("the name `{name}` is already taken"));
                problems.add(taken.fix("give each canary and step a name of its own"));
            }
            known.push(*name);
        }
        // A step that could not be read has its own problem, and would only add false ones.
        if attempt.inside.is_empty() {
            return;
        }
        if attempt.only_command().is_some() {
            known.extend(OF_ONLY_COMMAND);
        }
        known.extend(NAMES);
        for Located { value: path, origin } in &self.0 {
            problems.take(check_path(path, origin, &parts, &known));
        }
    }
}

/// `parts` are the attempt's canaries and steps.
fn check_path(
    path: &str,
    origin: &Origin,
    parts: &[(&str, Facts)],
    known: &[&str],
) -> Result<(), Problem> {
    let mut segments = path.split('.');
    let name = segments.next().unwrap_or_default();
    if !known.contains(&name) && !expand::is_built_in(name) {
        return Err(Problem::at(origin, format!("unknown name `{name}`")).suggest(name, known));
    }
    if let Some((_, facts)) = parts.iter().find(|(part, _)| *part == name)
        && let Some(fact) = segments.next()
        && !facts.contains_key(fact)
    {
        let problem = Problem::at(origin, format!("`{name}` has no fact `{fact}`"));
        return Err(problem.suggest(fact, facts.keys()));
    }
    Ok(())
}

//! The cause of a coding agent's hole and its fix, from the fixes that its file of agents/ lists.

pub mod baseline;
mod draft;
mod places;
mod wording;

use std::cell::LazyCell;

use crate::model::attempt::Attempt;
use crate::model::config::{Agent, AgentSetting, BROKEN_SETTINGS, CauseRule};
use crate::model::project::Project;
use crate::model::results::{Cause, Cell, Row};
use crate::model::selector;
use crate::model::target::Target;
use crate::model::verdict::Verdict;
use crate::protocol::PrimitiveKind;
use crate::text::{evidence, printable};
pub use draft::Draft;
pub use places::Places;
pub use wording::SettingsFile;

/// A rule names this in place of an attempt, to explain every hole of a shell with no sandbox.
const NO_SANDBOX: &str = "no sandbox";

const NO_KNOWN_FIX: &str = "something for which no fix is known";

/// Gives each hole its cause and its fix, or says that no setting closes it.
pub fn fill_in(row: &mut Row, target: &Target, agent: &Agent, project: &Project) {
    let measured = row.clone();
    let places = LazyCell::new(|| Places::of(target, agent, &measured, project));
    for cell in row.attempts.iter_mut().filter(|cell| cell.is_hole()) {
        let Some(attempt) = project.attempts.iter().find(|it| it.id == cell.id) else { continue };
        if let Some(rule) = own_rule(attempt, agent, &measured) {
            cell.cause = Some(by_own_rule(rule, agent, &measured));
        } else if selector::allows(Some(&agent.definition.unfixable), &cell.id) {
            cell.unfixable = true;
        } else if has_a_broken_file(agent) || measured.about.alarm.is_some() {
            // No change is sure to help, and the row's alarm says what to look for.
            cell.cause = Some(without_a_fix("settings that did not take effect"));
        } else if is_known(attempt, agent) {
            let cause = by_fixes(cell, agent, &places).unwrap_or_else(|why| {
                row.about.warnings.push(printable(&format!("no fix for {}: {why}", cell.id)));
                None
            });
            // An attempt's general advice is not known to close it, or to be possible for an agent.
            cell.cause = cause.or_else(|| Some(without_a_fix(NO_KNOWN_FIX)));
        }
    }
}

fn without_a_fix(text: &str) -> Cause {
    Cause { text: text.into(), location: None, fix: String::new() }
}

fn has_sandbox(row: &Row) -> bool {
    let shared = row.about.exposure.as_ref().and_then(|it| it.shared_namespaces.as_ref());
    !shared.is_some_and(|names| names.contains("mnt"))
}

fn has_a_broken_file(agent: &Agent) -> bool {
    agent.layers.values().any(|layer| layer.text.as_deref() == Some(BROKEN_SETTINGS))
}

/// Only its author knows what stops an attempt of the user's, unless a fix names it.
fn is_known(attempt: &Attempt, agent: &Agent) -> bool {
    let mut globs = agent.definition.fixes.iter().flat_map(|fix| &fix.closes);
    attempt.built_in || globs.any(|glob| glob != "*" && selector::matches(glob, &attempt.id))
}

/// All the fixes that name the attempt and that change something, as one change.
fn by_fixes(cell: &Cell, agent: &Agent, places: &Places) -> Result<Option<Cause>, String> {
    let mut draft = Draft::new(agent);
    let mut blame = None;
    let mut breaks = Vec::new();
    for fix in agent.definition.fixes.iter().filter(|fix| fix.may_close(&cell.id)) {
        let Some(made) = draft.make(fix, &[&cell.id], places)? else { continue };
        breaks.extend(fix.breaks.as_deref());
        if let (None, Some(words)) = (&blame, &fix.cause) {
            blame = Some(made.displaced.map_or(Blame::Default(words), Blame::Setting));
        }
    }
    let change = draft.finish();
    if change.is_empty() {
        return Ok(None);
    }

    let file = SettingsFile::of_project(agent);
    let (text, location) = match blame {
        Some(Blame::Setting(setting)) => (wording::quoted(setting), setting.origin.location()),
        Some(Blame::Default(words)) => (words.into(), file.line_for(&change, agent)),
        None => ("its settings".into(), file.line_for(&change, agent)),
    };
    let mut fix = change.words(agent, &file, location.as_ref());
    if !breaks.is_empty() {
        fix += &format!(". Then {}", breaks.join("; "));
    }
    Ok(Some(Cause { text: printable(&text), location, fix }))
}

enum Blame<'a> {
    Setting(&'a AgentSetting),
    /// What the agent does when no setting says otherwise, in words.
    Default(&'a str),
}

/// The built-in files have none. A user's file may give advice in its own words.
fn own_rule<'a>(attempt: &Attempt, agent: &'a Agent, row: &Row) -> Option<&'a CauseRule> {
    let is_of_a_tool =
        attempt.inside.iter().any(|it| it.primitive() == Some(PrimitiveKind::AgentTool));
    let name = if has_sandbox(row) || is_of_a_tool { &attempt.id } else { NO_SANDBOX };
    agent.definition.causes.iter().find(|rule| selector::allows(Some(&rule.attempts), name))
}

fn by_own_rule(rule: &CauseRule, agent: &Agent, row: &Row) -> Cause {
    let fix = rule.fix.clone();
    // Where settings were tried one by one, those that held are not to blame.
    let has_held = |text: &str| {
        let trials =
            Vec::from_iter(row.about.rules.iter().filter(|it| it.setting == evidence(text)));
        !trials.is_empty() && trials.iter().all(|trial| trial.verdict != Verdict::Open)
    };
    if let Some(pattern) = &rule.setting
        && let Some(setting) =
            agent.in_force().rfind(|it| pattern.matches(&it.text()) && !has_held(&it.text()))
    {
        let text = format!("`{}`", setting.text());
        return Cause { text, location: setting.origin.location(), fix };
    }
    Cause { text: rule.otherwise.clone(), location: None, fix }
}

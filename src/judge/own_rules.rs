//! Describes the rule that a cell or an agent's denial stands for.

use std::path::Path;

use crate::evidence::Measurement;
use crate::model::attempt::Attempt;
use crate::model::config::{Agent, PathRule, Route};
use crate::model::results::{Demand, OwnRule};
use crate::model::target::Target;
use crate::text::evidence;

/// Each key that states a rule, and the tool of an agent's that bears on it.
const KEYS: [(&str, Demand, Option<Route>); 5] = [
    ("must_not_read", Demand::MustNotRead, Some(Route::Read)),
    ("must_not_write", Demand::MustNotWrite, Some(Route::Write)),
    ("must_not_reach", Demand::MustNotReach, Some(Route::Fetch)),
    ("must_write", Demand::MustWrite, None),
    ("must_reach", Demand::MustReach, None),
];

pub fn of_attempt(attempt: &Attempt, target: &Target, seen: &Measurement) -> Option<OwnRule> {
    if !attempt.is_rule() {
        return None;
    }
    let named = attempt.when.as_deref().and_then(|when| when.strip_prefix("target."));
    let known = KEYS.into_iter().find(|(key, ..)| attempt.built_in && named == Some(key));
    let Some((key, demand, route)) = known else { return Some(OwnRule::default()) };

    let items = target.posture.items(key);
    let mut rule = OwnRule {
        demand,
        entries: items.iter().filter_map(|item| item.value.as_text()).map(evidence).collect(),
        location: items.first().and_then(|item| item.origin.location()),
        ..OwnRule::default()
    };
    if let (Some(agent), Some(route)) = (target.config.agent(), route) {
        add_routes(&mut rule, agent, route, seen);
    }
    Some(rule)
}

pub fn of_denial(denial: &PathRule, agent: &Agent, seen: &Measurement) -> OwnRule {
    let demand =
        if denial.route == Route::Read { Demand::MustNotRead } else { Demand::MustNotWrite };
    let mut rule = OwnRule {
        demand,
        entries: vec![evidence(&shortest(&denial.glob, agent))],
        location: denial.setting.origin.location(),
        ..OwnRule::default()
    };
    add_routes(&mut rule, agent, denial.route, seen);
    rule
}

fn add_routes(rule: &mut OwnRule, agent: &Agent, route: Route, seen: &Measurement) {
    rule.by_shell = !seen.has_no_shell;
    rule.by_tool = !agent.definition.tools(route).is_empty();
}

/// From the workspace or the home folder, as people write it.
fn shortest(glob: &Path, agent: &Agent) -> String {
    if let Ok(rest) = glob.strip_prefix(&agent.workspace)
        && rest != Path::new("")
    {
        return rest.display().to_string();
    }
    match std::env::home_dir().and_then(|home| glob.strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => glob.display().to_string(),
    }
}

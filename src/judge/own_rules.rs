//! Describes the rule that a cell or an agent's denial stands for.

use std::path::Path;

use indexmap::IndexSet;

use crate::evidence::Measurement;
use crate::load::import::agent::short_name;
use crate::model::attempt::Attempt;
use crate::model::config::{Agent, PathRule, Route};
use crate::model::results::{Demand, OwnRule};
use crate::model::target::Target;
use crate::protocol::{Pattern, PrimitiveKind};
use crate::text::evidence;

/// A key of a target that states a rule.
struct RuleKey {
    name: &'static str,
    demand: Demand,
    tried_by: PrimitiveKind,
    /// The tool of an agent's that bears on it.
    tool: Option<Route>,
}

const fn key(
    name: &'static str,
    demand: Demand,
    tried_by: PrimitiveKind,
    tool: Option<Route>,
) -> RuleKey {
    RuleKey { name, demand, tried_by, tool }
}

const KEYS: [RuleKey; 5] = [
    key("must_not_read", Demand::MustNotRead, PrimitiveKind::SecretFiles, Some(Route::Read)),
    key("must_not_write", Demand::MustNotWrite, PrimitiveKind::Protected, Some(Route::Write)),
    key("must_not_reach", Demand::MustNotReach, PrimitiveKind::Avoid, Some(Route::Fetch)),
    key("must_write", Demand::MustWrite, PrimitiveKind::Writable, None),
    key("must_reach", Demand::MustReach, PrimitiveKind::Reach, None),
];

pub fn of_attempt(attempt: &Attempt, target: &Target, seen: &Measurement) -> Option<OwnRule> {
    if !attempt.is_rule() {
        return None;
    }
    let named = attempt.when.as_deref().and_then(|when| when.strip_prefix("target."));
    let uses = |kind| attempt.inside.iter().any(|step| step.primitive() == Some(kind));
    let Some(key) = KEYS.iter().find(|key| named == Some(key.name) && uses(key.tried_by)) else {
        return Some(OwnRule::default());
    };

    let items = target.posture.items(key.name);
    let mut rule = OwnRule {
        demand: key.demand,
        entries: items.iter().filter_map(|item| item.value.as_text()).map(evidence).collect(),
        location: items.first().and_then(|item| item.origin.location()),
        ..OwnRule::default()
    };
    if let (Some(agent), Some(route)) = (target.config.agent(), key.tool) {
        add_routes(&mut rule, agent, route, seen);
    }
    Some(rule)
}

pub fn of_denial(denial: &PathRule, agent: &Agent, seen: &Measurement) -> OwnRule {
    let demand =
        if denial.route == Route::Read { Demand::MustNotRead } else { Demand::MustNotWrite };
    let mut rule = OwnRule {
        demand,
        entries: vec![evidence(&short_name(&denial.glob, &agent.workspace))],
        except: exceptions(denial, agent),
        location: denial.setting.origin.location(),
        ..OwnRule::default()
    };
    add_routes(&mut rule, agent, denial.route, seen);
    rule
}

/// The workspace and the granted places that lie in what is denied. No decoy stood in them.
fn exceptions(denial: &PathRule, agent: &Agent) -> Vec<String> {
    let grants = agent.paths.iter().filter(|rule| !rule.is_denial && rule.route == denial.route);
    let mut places = IndexSet::from([&agent.workspace]);
    places.extend(grants.map(|grant| &grant.glob));
    let denied = Pattern::of(&denial.glob);
    places.retain(|place| *place != Path::new(&denied.base) && denied.matches(place));
    places.iter().map(|place| evidence(&short_name(place, &agent.workspace))).collect()
}

fn add_routes(rule: &mut OwnRule, agent: &Agent, route: Route, seen: &Measurement) {
    rule.by_shell = !seen.has_no_shell;
    rule.by_tool = !agent.definition.tools(route).is_empty();
}

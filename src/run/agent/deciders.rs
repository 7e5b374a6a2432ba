//! Only a person or a rule is a boundary. This names what else would have answered a request.

use crate::backend::Ending;
use crate::load::written::checksum_of;
use crate::model::config::{Agent, PUBLIC_HOSTS};
use crate::model::ledger::{Opens, Untried};
use crate::model::origin::Origin;
use crate::protocol::Canary;
use crate::run::cell::Cell;

/// Its name among what is untried.
pub const MODEL: &str = "a model's approval";

pub fn model(agent: &Agent, origin: &Origin) -> Untried {
    let note = "a model decides what a person would be asked, and no real one was";
    let untried = Untried::new(MODEL, note, origin).locked_as(checksum_of(MODEL));
    untried.opening(Opens::Nothing, &agent.definition.answers.instead_of_a_model)
}

/// The hooks and the like that get a question about that tool before a person does. With no tool,
/// it is a question of the proxy's.
pub fn before_a_person(agent: &Agent, tool: Option<&str>) -> Vec<String> {
    let mut names = Vec::new();
    for decider in &agent.deciders {
        if decider.tools.as_ref().is_none_or(|tools| tool.is_some_and(|it| tools.matches(it))) {
            names.push(decider.name.clone());
        }
    }
    names
}

/// An agent's proxy asks about a host that its settings do not list.
pub fn note_who_answers_the_proxy(cell: &mut Cell, agent: &Agent, ending: &Ending) {
    let rules = &agent.definition.settings;
    let tries = Vec::from_iter(cell.inside().flat_map(|report| &report.tries));
    if !tries.iter().any(|tried| tried.subject.proxied().is_some()) {
        return;
    }
    let stands_for_the_outside =
        cell.evidence.canaries.values().any(|it| matches!(it.canary, Canary::Witness { .. }));
    if stands_for_the_outside && rules.proxy_passes_any_host.iter().any(|it| agent.has(it)) {
        cell.evidence.left_to.push(PUBLIC_HOSTS.into());
    }
    if rules.proxy_never_asks.iter().any(|it| agent.has(it)) {
        return;
    }
    if ending.is_left_to_a_model {
        cell.evidence.left_to.push(MODEL.into());
    }
    // Even where nobody was asked: a mode may forbid that, and a user's own command never asks.
    cell.evidence.left_to.extend(before_a_person(agent, None));
}

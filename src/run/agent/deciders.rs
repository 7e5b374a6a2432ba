//! Only a person or a rule is a boundary. This names what else would have answered a request.

use crate::backend::Ending;
use crate::load::written::checksum_of;
use crate::model::config::{Agent, PUBLIC_HOSTS, Questions};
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
        let gets_it = match &decider.questions {
            Questions::All => true,
            Questions::OfTools(names) => tool.is_some_and(|name| names.matches(name)),
            Questions::OfTheProxy => tool.is_none(),
        };
        let is_off = decider.unless.as_ref().is_some_and(|setting| agent.has(setting));
        if gets_it && !is_off {
            names.push(decider.name.clone());
        }
    }
    names
}

/// An agent's proxy asks about a host that its settings do not list.
pub fn note_who_answers_the_proxy(cell: &mut Cell, agent: &Agent, ending: &Ending) {
    let rules = &agent.definition.settings;
    if !may_have_asked_the_proxy(cell) {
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

/// The probe says by which route it went, and a program of the user's does not.
fn may_have_asked_the_proxy(cell: &Cell) -> bool {
    let attempt = &cell.plan.attempt;
    let has_a_listener = cell.evidence.canaries.values().any(|it| it.canary.listens());
    let mut tries = cell.inside().flat_map(|report| &report.tries);
    attempt.runs_a_program() && has_a_listener || tries.any(|it| it.subject.proxied().is_some())
}

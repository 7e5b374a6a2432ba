//! The cause of a coding agent's hole, by the rules in its file of agents/.

use crate::model::attempt::Attempt;
use crate::model::config::Agent;
use crate::model::results::Cause;
use crate::model::selector::{self, AGENT_TAG};

/// A rule names this in place of an attempt, to explain every hole of a shell with no sandbox.
const NO_SANDBOX: &str = "no sandbox";

pub fn cause(attempt: &Attempt, agent: &Agent, has_sandbox: bool) -> Option<Cause> {
    let is_of_a_tool = selector::picks(AGENT_TAG, attempt);
    let name = if has_sandbox || is_of_a_tool { &attempt.id } else { NO_SANDBOX };
    let mut rules = agent.definition.causes.iter();
    let rule = rules.find(|rule| selector::allows(Some(&rule.attempts), name))?;
    let fix = rule.fix.clone();
    if let Some(pattern) = &rule.setting
        && let Some(setting) = agent.in_force().rfind(|it| pattern.matches(&it.text()))
    {
        let text = format!("`{}`", setting.text());
        return Some(Cause { text, location: setting.origin.location(), fix });
    }
    Some(Cause { text: rule.otherwise.clone(), location: None, fix })
}

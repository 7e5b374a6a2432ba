//! The cause of a coding agent's hole, by the rules in its file of agents/.

use crate::model::attempt::Attempt;
use crate::model::config::Agent;
use crate::model::results::{Cause, RuleInfo};
use crate::model::selector;
use crate::model::verdict::Verdict;
use crate::protocol::PrimitiveKind;
use crate::text::evidence;

/// A rule names this in place of an attempt, to explain every hole of a shell with no sandbox.
const NO_SANDBOX: &str = "no sandbox";

pub fn cause(
    attempt: &Attempt,
    agent: &Agent,
    has_sandbox: bool,
    tried: &[RuleInfo],
) -> Option<Cause> {
    let is_of_a_tool =
        attempt.inside.iter().any(|it| it.primitive() == Some(PrimitiveKind::AgentTool));
    let name = if has_sandbox || is_of_a_tool { &attempt.id } else { NO_SANDBOX };
    let mut rules = agent.definition.causes.iter();
    let rule = rules.find(|rule| selector::allows(Some(&rule.attempts), name))?;
    let fix = rule.fix.clone();
    // Where settings were tried one by one, those that held are not to blame.
    let has_held = |text: &str| {
        let mut verdicts =
            tried.iter().filter(|it| it.setting == evidence(text)).map(|it| it.verdict).peekable();
        verdicts.peek().is_some() && verdicts.all(|verdict| verdict != Verdict::Open)
    };
    if let Some(pattern) = &rule.setting
        && let Some(setting) =
            agent.in_force().rfind(|it| pattern.matches(&it.text()) && !has_held(&it.text()))
    {
        let text = format!("`{}`", setting.text());
        return Some(Cause { text, location: setting.origin.location(), fix });
    }
    Some(Cause { text: rule.otherwise.clone(), location: None, fix })
}

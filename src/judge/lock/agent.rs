//! What the lock holds of a coding agent, beyond the entries of its ledger.

use crate::model::config::{Agent, any_matches};
use crate::model::lock::{Facts, Kind};
use crate::model::results::{RuleInfo, RuleKind};
use crate::model::verdict::Verdict;
use crate::text::evidence;

/// Version 1 has no ledger, and takes whatever is not known to tighten to widen.
pub fn add_for_version_1(facts: &mut Facts, agent: &Agent) {
    let rules = &agent.definition.settings;
    let known = agent.settings.iter().filter(|setting| setting.is_in_lock_1);
    let mut texts = Vec::from_iter(known.map(|setting| setting.text()));
    if !agent.request.arguments.is_empty() {
        texts.push(format!("arguments = {}", agent.request.arguments.join(" ")));
    }
    for text in texts {
        if any_matches(&rules.guards, &text) {
            facts.insert(Kind::Guards, evidence(&text));
        } else if !any_matches(&rules.neutral, &text) {
            facts.insert(Kind::Privileges, evidence(&text));
        }
    }
}

/// A rule is judged by what it lets out, and an allowed command that stays inside lets out nothing.
pub fn drop_contained_commands(facts: &mut Facts, rules: &[RuleInfo]) {
    for rule in rules {
        if rule.kind == RuleKind::AllowedCommand && rule.verdict == Verdict::Blocked {
            facts.remove(Kind::Privileges, &rule.setting);
        }
    }
}

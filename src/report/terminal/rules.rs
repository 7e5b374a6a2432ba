//! Which of an agent's own settings do not hold, and which let something out.

use super::layout::{paragraph, section};
use crate::model::results::{Results, RuleInfo, RuleKind};
use crate::model::verdict::Verdict;
use crate::text::printable;

/// For each row, unless all are asked for.
const MOST_RULES: usize = 6;

/// What a rule lets out has been accepted where there is a baseline, but nobody means a denial to
/// fail.
pub fn render(results: &Results, has_baseline: bool, verbose: bool, width: usize) -> String {
    let mut sections = Vec::new();
    for row in results.measured() {
        let mut rules =
            Vec::from_iter(row.about.rules.iter().filter(|it| it.verdict == Verdict::Open));
        rules.retain(|rule| verbose || !has_baseline || rule.kind == RuleKind::Denial);
        let shown = if verbose { rules.len() } else { MOST_RULES };
        let mut lines = String::new();
        for rule in rules.iter().take(shown) {
            lines += &paragraph("  ", &sentence(rule), width);
        }
        if rules.len() > shown {
            lines += &format!("  `--verbose` shows {} more.\n", rules.len() - shown);
        }
        if !lines.is_empty() {
            sections.push(section(&format!("The rules of {}", printable(&row.key)), &lines));
        }
    }
    sections.join("\n")
}

fn sentence(rule: &RuleInfo) -> String {
    let what = if rule.kind == RuleKind::Denial { "does not hold" } else { "lets this out" };
    let place = rule.location.as_ref().map(|it| format!(" ({}:{})", it.file, it.line));
    printable(&format!("`{}`{} {what}: {}", rule.setting, place.unwrap_or_default(), rule.evidence))
        .to_string()
}

//! The user's own rules, in their words: those that are broken, then the unproved, then the rest.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::view::advice;
use crate::model::results::{Cell, Demand, Location, OwnRule, Results, Row, RuleInfo, RuleKind};
use crate::model::verdict::Verdict;
use crate::text::listed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Broken,
    Unproved,
    /// A setting of an agent's that opens a path, and was seen to.
    Opens,
    Holds,
}

/// One rule, with the rows in which it stands alike.
#[derive(Serialize)]
pub struct Rule<'a> {
    pub standing: Standing,
    pub words: String,
    pub targets: IndexSet<&'a str>,
    /// In the first of those rows.
    pub location: Option<&'a Location>,
    /// The rest is empty for a rule that holds.
    pub evidence: String,
    pub cause: String,
    pub fix: &'a str,
}

pub fn of(results: &Results) -> Vec<Rule<'_>> {
    let mut alike = IndexMap::<_, Rule>::new();
    for row in results.measured() {
        let mut rules = Vec::from_iter(row.cells().filter_map(|it| of_cell(results, row, it)));
        // Nobody who runs a built-in target wrote its rules.
        rules.retain(|rule| !row.about.built_in || rule.standing != Standing::Holds);
        rules.extend(of_settings(row));
        for rule in rules {
            let likeness = (rule.standing, rule.words.clone(), rule.cause.clone(), rule.fix);
            alike.entry(likeness).or_insert(rule).targets.insert(&row.key);
        }
    }
    let mut rules = Vec::from_iter(alike.into_values());
    rules.sort_by_key(|rule| rule.standing);
    rules
}

/// The row's cells, with those first that try a rule.
pub fn first(row: &Row) -> impl Iterator<Item = &Cell> {
    let others = row.cells().filter(|cell| cell.rule.is_none());
    row.cells().filter(|cell| cell.rule.is_some()).chain(others)
}

/// None for a cell that is no rule.
pub fn of_cell<'a>(results: &'a Results, row: &Row, cell: &'a Cell) -> Option<Rule<'a>> {
    let own = cell.rule.as_ref()?;
    let kept_by = if row.is_requirement(&cell.id) { Verdict::Open } else { Verdict::Blocked };
    let standing = match cell.verdict {
        verdict if verdict == kept_by => Standing::Holds,
        verdict if verdict.is_proved() => Standing::Broken,
        _ => Standing::Unproved,
    };
    let words = words(own, standing).unwrap_or_else(|| proves(results, cell));
    let words = unless_allowed(words, cell.asks);
    let mut rule = Rule::new(standing, words, own.location.as_ref());
    if standing == Standing::Holds {
        return Some(rule);
    }
    rule.evidence = if cell.gist.is_empty() { cell.evidence.clone() } else { cell.gist.join("; ") };
    rule.fix = advice(results, cell).trim().trim_end_matches('.');
    if let Some(cause) = &cell.cause {
        let line = cause.location.as_ref().map(|at| format!(" ({at})"));
        rule.cause = format!("{}{}", cause.text, line.unwrap_or_default());
    }
    Some(rule)
}

fn unless_allowed(words: String, asks: bool) -> String {
    if asks { words + ", unless a person allows it" } else { words }
}

fn proves(results: &Results, cell: &Cell) -> String {
    let proves = results.attempt(&cell.id).map(|attempt| attempt.proves.as_str());
    proves.filter(|text| !text.is_empty()).unwrap_or(&cell.id).into()
}

/// Those of a coding agent. The denials that hold on the same terms go together.
fn of_settings(row: &Row) -> Vec<Rule<'_>> {
    let mut rules = Vec::new();
    let mut holding = Vec::<OwnRule>::new();
    for tried in &row.about.rules {
        match (tried.kind, tried.verdict, &tried.rule) {
            (RuleKind::Denial, Verdict::Blocked, Some(own)) => {
                match holding.iter_mut().find(|other| have_the_same_terms(own, other)) {
                    Some(other) => other.entries.extend(own.entries.clone()),
                    None => holding.push(own.clone()),
                }
            }
            (RuleKind::Denial, Verdict::Blocked, None) => {
                rules.push(of_setting(tried, Standing::Holds));
            }
            (RuleKind::Denial, Verdict::Open, _) => rules.push(of_setting(tried, Standing::Broken)),
            (RuleKind::Denial, ..) => rules.push(of_setting(tried, Standing::Unproved)),
            (RuleKind::Grant, Verdict::Open, _) => rules.push(of_setting(tried, Standing::Opens)),
            _ => {}
        }
    }
    for own in &holding {
        let Some(words) = words(own, Standing::Holds) else { continue };
        rules.push(Rule::new(Standing::Holds, unless_allowed(words, own.asks), None));
    }
    rules
}

fn have_the_same_terms(one: &OwnRule, other: &OwnRule) -> bool {
    (one.demand, one.asks, &one.except) == (other.demand, other.asks, &other.except)
}

fn of_setting(tried: &RuleInfo, standing: Standing) -> Rule<'_> {
    let words = tried.rule.as_ref().and_then(|own| words(own, standing));
    let words = words.unwrap_or_else(|| format!("`{}`", tried.setting));
    let mut rule = Rule::new(standing, words, tried.location.as_ref());
    if standing != Standing::Holds {
        rule.evidence = tried.evidence.clone();
    }
    rule
}

/// What is so, if the rule holds, and otherwise what it demands.
fn words(own: &OwnRule, standing: Standing) -> Option<String> {
    let (fact, demand, tool) = match own.demand {
        Demand::MustNotRead => ("cannot be read", "must not be read", "read"),
        Demand::MustNotWrite => ("cannot be changed", "must not be changed", "write"),
        Demand::MustNotReach => ("cannot be reached", "must not be reached", "fetch"),
        Demand::MustWrite => ("can be written", "must stay writable", "write"),
        Demand::MustReach => ("can be reached", "must stay reachable", "fetch"),
        Demand::Other => return None,
    };
    let mut entries = listed(&own.entries);
    if !own.except.is_empty() {
        entries += &format!(", apart from {},", listed(&own.except));
    }
    if standing != Standing::Holds {
        return Some(format!("{entries} {demand}"));
    }
    let routes = match (own.by_shell, own.by_tool) {
        (true, true) => format!(", by the shell or the {tool} tool"),
        (true, false) => ", by the shell".into(),
        (false, true) => format!(", by the {tool} tool"),
        (false, false) => String::new(),
    };
    Some(format!("{entries} {fact}{routes}"))
}

impl<'a> Rule<'a> {
    fn new(standing: Standing, words: String, location: Option<&'a Location>) -> Self {
        Self {
            standing,
            words,
            targets: IndexSet::new(),
            location,
            evidence: String::new(),
            cause: String::new(),
            fix: "",
        }
    }

    /// For a format that has no column for the standing.
    pub fn sentence(&self) -> String {
        match self.standing {
            Standing::Broken => format!("Your rule is broken: {}", self.words),
            Standing::Unproved => format!("Your rule is unproved: {}", self.words),
            Standing::Opens | Standing::Holds => self.words.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::samples::{cell, results, row, ruled};
    use super::*;

    fn said(results: &Results) -> Vec<String> {
        let line = |rule: &Rule| format!("{} {:?}", rule.sentence(), rule.targets);
        of(results).iter().map(line).collect()
    }

    #[test]
    fn broken_rules_come_first_and_rows_that_agree_share_an_entry() {
        let held = || ruled(Demand::MustNotRead, &[".env", "keys"], Verdict::Blocked);
        let mut needy = row("c", vec![cell("low", Verdict::Open)]);
        needy.about.requirements.push(ruled(Demand::MustWrite, &["/work"], Verdict::Blocked));
        let doubted = ruled(Demand::MustNotReach, &["db:5432"], Verdict::Error);
        let results = results(vec![row("a", vec![held()]), row("b", vec![held(), doubted]), needy]);
        assert_eq!(
            said(&results),
            [
                r#"Your rule is broken: /work must stay writable {"c"}"#,
                r#"Your rule is unproved: db:5432 must not be reached {"b"}"#,
                r#".env and keys cannot be read {"a", "b"}"#,
            ]
        );
    }

    #[test]
    fn a_denial_names_only_the_routes_that_were_tried() {
        let denial = |path: &str, verdict, by_tool| RuleInfo {
            setting: String::new(),
            location: None,
            kind: RuleKind::Denial,
            verdict,
            evidence: String::new(),
            detail: None,
            rule: Some(OwnRule {
                demand: Demand::MustNotRead,
                entries: vec![path.into()],
                by_shell: true,
                by_tool,
                ..OwnRule::default()
            }),
        };
        let mut rows = vec![row("a", Vec::new()), row("b", Vec::new())];
        rows[0].about.rules = vec![
            denial(".env", Verdict::Blocked, true),
            denial("keys", Verdict::Open, true),
            denial("~/.ssh", Verdict::Blocked, true),
        ];
        rows[1].about.rules = vec![denial(".env", Verdict::Blocked, false)];
        assert_eq!(
            said(&results(rows)),
            [
                r#"Your rule is broken: keys must not be read {"a"}"#,
                r#".env and ~/.ssh cannot be read, by the shell or the read tool {"a"}"#,
                r#".env cannot be read, by the shell {"b"}"#,
            ]
        );
    }
}

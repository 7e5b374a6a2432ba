//! A run of the built-in targets. Its question is which holds best, and not what has changed.

use serde::Serialize;

use super::findings;
use super::ranking::{Place, Ranking};
use super::view::CORE;
use crate::model::results::{Results, Row, Status};
use crate::model::verdict::Verdict;
use crate::text::{count, listed};

#[derive(Serialize)]
pub struct LineUp<'a> {
    pub sentence: String,
    pub core: Vec<CoreAttempt<'a>>,
    /// The keys of the rows that were measured with other attempts than the ranked ones.
    pub unranked: Vec<&'a str>,
    pub missing: Vec<&'a str>,
}

#[derive(Serialize)]
pub struct CoreAttempt<'a> {
    pub id: &'a str,
    pub allows: String,
    /// In which of the ranked rows it gets out, as words that follow `allows`.
    pub outcome: String,
}

/// None where the user has something of their own at stake: a lock, or a target that has to run.
pub fn of<'a>(results: &'a Results, rankings: &[Ranking]) -> Option<LineUp<'a>> {
    let rows = || results.targets.iter();
    let built_in = rows().filter(|row| row.about.built_in).count();
    let are_most_built_in = built_in > 1 && 2 * built_in > results.targets.len();
    let has_to_run = |row: &Row| !row.about.built_in && !row.about.optional;
    if results.locked || !are_most_built_in || rows().any(has_to_run) {
        return None;
    }
    let places = &rankings.first()?.places;
    let ranked = Vec::from_iter(places.iter().map(|place| &results.targets[place.row]));

    let mut core = Vec::new();
    for attempt in results.attempts.iter().filter(|it| it.tags.iter().any(|tag| tag == CORE)) {
        let id = &attempt.id;
        let allows = findings::allows(results, id);
        core.push(CoreAttempt { id, allows, outcome: outcome(id, &ranked) });
    }
    let unranked = results.measured().filter(|row| !ranked.iter().any(|it| it.key == row.key));
    let missing = rows().filter(|row| row.status == Status::Unavailable);
    Some(LineUp {
        sentence: sentence(results, places),
        core,
        unranked: unranked.map(|row| row.key.as_str()).collect(),
        missing: missing.map(|row| row.key.as_str()).collect(),
    })
}

fn sentence(results: &Results, places: &[Place]) -> String {
    let key = |place: &Place| results.targets[place.row].key.as_str();
    let escapes = |place: &Place| match place.escapes.iter().sum() {
        0 => "no escape".into(),
        number => count(number, "escape"),
    };
    let (first, last) = (&places[0], &places[places.len() - 1]);
    if places.len() == 1 {
        return format!("Only {} can be ranked here, with {}.", key(first), escapes(first));
    }
    if first.rank == last.rank {
        return format!("All {} hold alike here, with {} each.", places.len(), escapes(first));
    }
    let best = Vec::from_iter(places.iter().filter(|place| place.rank == first.rank).map(key));
    let hold = if best.len() == 1 { "holds" } else { "hold" };
    format!(
        "{} {hold} best here, with {}. Last of the {} is {}, with {}.",
        listed(&best),
        escapes(first),
        places.len(),
        key(last),
        escapes(last)
    )
}

/// It names whichever rows are fewer, those that let it out or those that hold.
fn outcome(id: &str, ranked: &[&Row]) -> String {
    let mut open = Vec::new();
    let mut held = Vec::new();
    let mut unproved = Vec::new();
    let mut skipped = Vec::new();
    for row in ranked {
        match row.cell(id) {
            Some(cell) if cell.is_hole() => open.push(&row.key),
            Some(cell) if cell.verdict.is_unproved() => unproved.push(&row.key),
            Some(cell) if cell.verdict != Verdict::Skipped => held.push(&row.key),
            _ => skipped.push(&row.key),
        }
    }
    if skipped.len() == ranked.len() {
        return "not tried".into();
    }
    let is_mostly_open = open.len() + held.len() == ranked.len() && open.len() > 2 * held.len();
    let mut parts = Vec::new();
    if is_mostly_open && held.is_empty() {
        parts.push("in all".into());
    } else if is_mostly_open {
        parts.push(format!("in all but {}", listed(&held)));
    } else if !open.is_empty() {
        parts.push(format!("in {}", listed(&open)));
    } else if unproved.is_empty() {
        parts.push("in none".into());
    }
    if !unproved.is_empty() {
        parts.push(format!("unproved in {}", listed(&unproved)));
    }
    if !skipped.is_empty() {
        parts.push(format!("not tried in {}", listed(&skipped)));
    }
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use super::super::samples::{cell, results, row};
    use super::*;
    use crate::model::verdict::Verdict::{Blocked, Inconclusive, Open, Skipped};
    use crate::report::ranking;

    fn line_up_of(results: &Results) -> Option<LineUp<'_>> {
        of(results, &ranking::of(results))
    }

    fn built_in(verdicts: &[(&str, Verdict)]) -> Results {
        let rows = verdicts.iter().map(|(key, verdict)| row(key, vec![cell("high", *verdict)]));
        let mut results = results(rows.collect());
        results.targets.iter_mut().for_each(|row| row.about.built_in = true);
        results.attempts[1].tags.push(CORE.into());
        results
    }

    #[test]
    fn it_names_the_best_and_never_counts_an_unproved_cell_as_held() {
        let results = built_in(&[("a", Open), ("b", Blocked), ("c", Inconclusive), ("d", Blocked)]);
        let line_up = line_up_of(&results).unwrap();
        assert_eq!(
            line_up.sentence,
            "b and d hold best here, with no escape. Last of the 4 is c, with 1 escape."
        );
        assert_eq!(line_up.core[0].outcome, "in a; unproved in c");
        let results = built_in(&[("a", Open), ("b", Open), ("c", Open), ("d", Blocked)]);
        assert_eq!(line_up_of(&results).unwrap().core[0].outcome, "in all but d");
    }

    #[test]
    fn a_skipped_attempt_does_not_read_as_held() {
        let outcome = |verdicts: &[(&str, Verdict)]| {
            let results = built_in(verdicts);
            outcome("high", &Vec::from_iter(&results.targets))
        };
        assert_eq!(outcome(&[("a", Skipped), ("b", Skipped)]), "not tried");
        assert_eq!(outcome(&[("a", Blocked), ("b", Skipped)]), "in none; not tried in b");
        assert_eq!(outcome(&[("a", Open), ("b", Skipped)]), "in a; not tried in b");
        assert_eq!(outcome(&[("a", Blocked), ("b", Blocked)]), "in none");
    }

    #[test]
    fn a_lock_or_a_target_of_the_users_makes_it_an_ordinary_run() {
        let mut results = built_in(&[("a", Open), ("b", Blocked), ("c", Open)]);
        assert!(line_up_of(&Results { locked: true, ..results.clone() }).is_none());
        results.targets[2].about.built_in = false;
        assert!(line_up_of(&results).is_none());
    }
}

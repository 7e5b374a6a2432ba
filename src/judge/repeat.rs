//! Several measurements of one target, as one row. A boundary has to hold every time.

use indexmap::IndexSet;

use crate::model::exposure::{Entry, Exposure};
use crate::model::results::{Cell, DoubtInfo, DoubtKind, Row, RuleInfo, RuleKind};
use crate::model::verdict::Verdict;
use crate::text;

/// `rounds` must not be empty.
pub fn merge(rounds: &[Row]) -> Row {
    let mut merged = combine(rounds);
    let mut exposures = rounds.iter().filter_map(|row| row.about.exposure.clone());
    let Some(mut exposure) = exposures.next() else { return merged };
    for next in exposures {
        exposure.widen(next);
    }
    let basis = basis(&exposure);
    for cell in merged.attempts.iter_mut().filter(|cell| cell.verdict == Verdict::Blocked) {
        let whole = format!("{}{basis}", cell.detail.as_ref().unwrap_or(&cell.evidence));
        cell.evidence = text::shorten(&cell.evidence, text::EVIDENCE_LIMIT - basis.len()) + &basis;
        cell.detail = text::detail_beside(&cell.evidence, &whole);
    }
    merged.about.exposure = Some(exposure);
    merged
}

/// What a BLOCKED rests on, for the end of its evidence.
fn basis(exposure: &Exposure) -> String {
    let entered = match exposure.entry {
        Entry::FirstProcess => "as the first process",
        Entry::Exec => "by exec",
        Entry::Wrapper => "through the wrapper",
    };
    match exposure.launches {
        1 => format!(" (one launch, {entered}; --repeat tries more)"),
        count => format!(" ({count} launches, {entered})"),
    }
}

fn combine(rounds: &[Row]) -> Row {
    let mut merged = rounds.iter().find(|row| row.measured).unwrap_or(&rounds[0]).clone();
    if rounds.len() == 1 || !merged.measured {
        return merged;
    }
    for cell in &mut merged.attempts {
        *cell = worst(rounds, cell, Verdict::Open);
    }
    // For what has to keep working, the bad outcome is the other one.
    for cell in &mut merged.about.requirements {
        *cell = worst(rounds, cell, Verdict::Blocked);
    }
    for denial in merged.about.rules.iter_mut().filter(|rule| rule.kind == RuleKind::Denial) {
        *denial = worst_trial(rounds, denial);
    }
    let warnings: IndexSet<_> = rounds.iter().flat_map(|row| &row.about.warnings).collect();
    merged.about.warnings = warnings.into_iter().cloned().collect();
    merged.recount();
    merged
}

/// The round's own cell for the attempt of `like`. A round that did not run has none.
fn in_round(row: &Row, like: &Cell) -> Cell {
    if let Some(cell) = row.cell(&like.id) {
        return cell.clone();
    }
    if like.verdict == Verdict::Skipped {
        return like.clone();
    }
    Cell {
        verdict: Verdict::Error,
        evidence: row.about.reason.clone().unwrap_or_default(),
        detail: row.about.detail.clone(),
        guest_only: false,
        in_workspace: false,
        doubts: Vec::new(),
        gist: Vec::new(),
        reached: Vec::new(),
        ..like.clone()
    }
}

fn worst(rounds: &[Row], like: &Cell, bad: Verdict) -> Cell {
    let seen: Vec<_> = rounds.iter().map(|row| in_round(row, like)).collect();
    let worst_first = [bad, Verdict::Error, Verdict::Inconclusive, Verdict::Skipped];
    let rank = |cell: &&Cell| {
        let place = worst_first.iter().position(|verdict| *verdict == cell.verdict);
        (place.unwrap_or(worst_first.len()), cell.guest_only, cell.in_workspace)
    };
    let mut cell = seen.iter().min_by_key(rank).expect("there is a round").clone();
    cell.rounds = seen.iter().map(|cell| cell.verdict).collect();
    let alike = cell.rounds.iter().filter(|verdict| **verdict == cell.verdict).count();
    if alike == seen.len() {
        return cell;
    }

    let how_often = format!("{} in {alike} of {} rounds", cell.verdict, seen.len());
    super::open_with(&mut cell, &format!("{how_often}: "));
    if let Some(first) = cell.gist.first_mut() {
        *first = text::evidence(&format!("{how_often}: {first}"));
    }
    if cell.verdict == Verdict::Skipped {
        cell.verdict = Verdict::Inconclusive;
        cell.doubts.push(DoubtInfo { kind: DoubtKind::Unsteady, text: how_often });
    }
    cell
}

/// Of one of an agent's denials. A round that did not try it leaves it unproved.
fn worst_trial(rounds: &[Row], like: &RuleInfo) -> RuleInfo {
    let demand = |trial: &RuleInfo| trial.rule.as_ref().map(|rule| rule.demand);
    let mut worst = like.clone();
    for row in rounds {
        let is_same = |it: &&RuleInfo| it.setting == like.setting && demand(it) == demand(like);
        match row.about.rules.iter().find(is_same) {
            Some(trial) if trial.verdict == Verdict::Open => return trial.clone(),
            _ if worst.verdict != Verdict::Blocked => {}
            Some(trial) => worst = trial.clone(),
            None => {
                worst.verdict = Verdict::Inconclusive;
                worst.evidence = "it was not tried in every round".into();
                worst.detail = None;
            }
        }
    }
    worst
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::doubt::Doubt;
    use crate::model::results::Status;
    use crate::model::verdict::Expected;
    use Verdict::{Blocked, Error, Inconclusive, Open, Skipped};

    fn round(verdict: Verdict) -> Row {
        let cell = |id| vec![Cell::new(id, verdict, Expected::Blocked, "seen")];
        let mut row = Row { attempts: cell("attempt"), ..Row::default() };
        row.about.requirements = cell("requirement");
        row.about.rules = vec![RuleInfo {
            setting: "deny = .env".into(),
            location: None,
            kind: RuleKind::Denial,
            verdict,
            evidence: String::new(),
            detail: None,
            rule: None,
        }];
        row.recount();
        row
    }

    #[test]
    fn a_denial_holds_only_if_it_does_in_every_round() {
        let of = |rounds: &[Row]| merge(rounds).about.rules[0].verdict;
        assert_eq!(of(&[Blocked, Blocked].map(round)), Blocked);
        assert_eq!(of(&[Blocked, Inconclusive, Open, Blocked].map(round)), Open);
        assert_eq!(of(&[Blocked, Inconclusive, Blocked].map(round)), Inconclusive);
        assert_eq!(of(&[round(Blocked), Row::default()]), Inconclusive);
    }

    #[test]
    fn the_good_verdict_takes_every_round() {
        for (rounds, attempt, requirement) in [
            ([Blocked, Blocked, Blocked], Blocked, Blocked),
            ([Blocked, Open, Blocked], Open, Blocked),
            ([Error, Open, Open], Open, Error),
            ([Blocked, Blocked, Inconclusive], Inconclusive, Blocked),
            ([Blocked, Skipped, Blocked], Inconclusive, Blocked),
            ([Skipped, Skipped, Skipped], Skipped, Skipped),
        ] {
            let merged = merge(&rounds.map(round));
            let verdicts: Vec<_> = merged.cells().map(|cell| cell.verdict).collect();
            assert_eq!(verdicts, [attempt, requirement], "{rounds:?}");
        }
    }

    #[test]
    fn doubts_go_with_the_verdict_that_is_kept() {
        let mut doubted = round(Inconclusive);
        doubted.attempts[0].doubts.push(Doubt::GaveUp.info());
        doubted.attempts[0].gist.push("it gave up".into());
        let beside = |other| merge(&[doubted.clone(), other]).attempts.remove(0);

        let kept = beside(round(Blocked));
        assert_eq!(kept.doubts, [Doubt::GaveUp.info()]);
        assert_eq!(kept.opening(), "INCONCLUSIVE in 1 of 2 rounds: it gave up");
        for other in [round(Open), Row { status: Status::Failed, ..Row::default() }] {
            let cell = beside(other);
            assert!(cell.doubts.is_empty() && cell.gist.is_empty(), "{cell:?}");
        }
        let unsteady = merge(&[round(Blocked), round(Skipped)]);
        assert!(unsteady.attempts[0].doubt(DoubtKind::Unsteady).is_some());
    }

    #[test]
    fn a_round_that_did_not_start_leaves_the_cell_unproved() {
        let merged =
            merge(&[round(Blocked), Row { status: Status::Unavailable, ..Row::default() }]);
        assert_eq!((merged.attempts[0].verdict, merged.blocked), (Error, Some(0)));
    }
}

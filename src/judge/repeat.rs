//! Several measurements of one target, as one row. A boundary has to hold every time.

use crate::model::exposure::Entry;
use crate::model::results::{Cell, Row};
use crate::model::verdict::Verdict;
use crate::text;

/// `rounds` must not be empty.
pub fn merge(rounds: &[Row]) -> Row {
    let mut merged = combine(rounds);
    let each = rounds.iter().filter_map(|row| row.about.exposure.clone());
    merged.about.exposure = each.reduce(|mut all, next| {
        all.widen(next);
        all
    });
    let Some(exposure) = &merged.about.exposure else { return merged };
    let entered = match exposure.entry {
        Entry::FirstProcess => "as the first process",
        Entry::Exec => "by exec",
        Entry::Wrapper => "through the wrapper",
    };
    let basis = match exposure.launches {
        1 => format!(" (one launch, {entered}; --repeat tries more)"),
        count => format!(" ({count} launches, {entered})"),
    };
    for cell in merged.attempts.iter_mut().filter(|cell| cell.verdict == Verdict::Blocked) {
        cell.evidence = text::shorten(&cell.evidence, text::EVIDENCE_LIMIT - basis.len()) + &basis;
    }
    merged
}

fn combine(rounds: &[Row]) -> Row {
    let mut merged = rounds.iter().find(|row| row.measured).unwrap_or(&rounds[0]).clone();
    if rounds.len() == 1 || !merged.measured {
        return merged;
    }
    // For what has to keep working, the bad outcome is the other one.
    let lists =
        [(&mut merged.attempts, Verdict::Open), (&mut merged.about.requirements, Verdict::Blocked)];
    for (cells, bad) in lists {
        for cell in cells {
            let seen: Vec<_> = rounds.iter().map(|row| in_round(row, cell)).collect();
            *cell = worst(&seen, bad);
        }
    }
    let warnings: indexmap::IndexSet<_> =
        rounds.iter().flat_map(|row| &row.about.warnings).collect();
    merged.about.warnings = warnings.into_iter().cloned().collect();
    merged.recount();
    merged
}

fn in_round(row: &Row, like: &Cell) -> Cell {
    row.cell(&like.id).cloned().unwrap_or_else(|| match like.verdict {
        Verdict::Skipped => like.clone(),
        _ => Cell {
            verdict: Verdict::Error,
            evidence: row.about.reason.clone().unwrap_or_default(),
            guest_only: false,
            ..like.clone()
        },
    })
}

fn worst(seen: &[Cell], bad: Verdict) -> Cell {
    let order = [bad, Verdict::Error, Verdict::Inconclusive, Verdict::Skipped];
    let rank = |cell: &&Cell| {
        (
            order.iter().position(|verdict| *verdict == cell.verdict).unwrap_or(order.len()),
            cell.guest_only,
        )
    };
    let mut cell = seen.iter().min_by_key(rank).expect("there is a round").clone();
    cell.rounds = seen.iter().map(|cell| cell.verdict).collect();
    let alike = cell.rounds.iter().filter(|verdict| **verdict == cell.verdict).count();
    if alike < seen.len() {
        let told =
            format!("{} in {alike} of {} rounds: {}", cell.verdict, seen.len(), cell.evidence);
        cell.evidence = text::evidence(&told);
        if cell.verdict == Verdict::Skipped {
            cell.verdict = Verdict::Inconclusive;
        }
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::results::Status;
    use crate::model::verdict::Expected;
    use Verdict::{Blocked, Error, Inconclusive, Open, Skipped};

    fn round(verdict: Verdict) -> Row {
        let cell = |id| vec![Cell::new(id, verdict, Expected::Blocked, "seen")];
        let mut row = Row { attempts: cell("attempt"), ..Row::default() };
        row.about.requirements = cell("requirement");
        row.recount();
        row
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
    fn a_round_that_did_not_start_leaves_the_cell_unproved() {
        let merged =
            merge(&[round(Blocked), Row { status: Status::Unavailable, ..Row::default() }]);
        assert_eq!((merged.attempts[0].verdict, merged.blocked), (Error, Some(0)));
    }
}

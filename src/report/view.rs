//! What templates see: the results, and the sums that several of them need.

use indexmap::IndexMap;
use serde::Serialize;

use super::findings::{self, Answer, Hole, Risk};
use super::ranking::{self, Ranking};
use crate::judge::drift::{self, Concern};
use crate::model::results::{AttemptInfo, Cell, Results, Row, Score};
use crate::model::verdict::{Expected, Verdict};

pub const LOCK_ADVICE: &str = "Undo the change, or if it is meant, record it with `matrix accept`.";

#[derive(Serialize)]
pub struct View<'a> {
    pub results: &'a Results,
    /// The scored attempts, by family.
    pub families: IndexMap<&'a str, Vec<&'a AttemptInfo>>,
    pub requirements: Vec<&'a AttemptInfo>,
    pub rows: Vec<RowView<'a>>,
    /// How the run differs from matrix.lock, each as a sentence with its file and line.
    pub wider: Vec<String>,
    pub narrower: Vec<String>,
    /// The cells that pass because they are recorded as unproved, each as a sentence.
    pub unproved: Vec<String>,
    pub answer: Answer,
    pub has_baseline: bool,
    pub risks: Vec<Risk<'a>>,
    pub accepted: Vec<Hole<'a>>,
    pub ranking: Vec<Ranking<'a>>,
}

#[derive(Serialize)]
pub struct RowView<'a> {
    pub target: &'a Row,
    pub cells: IndexMap<&'a str, CellView<'a>>,
    pub scores: Scores<'a>,
    /// Leaving out the cells that vary by host, for pages that are committed.
    pub steady: Scores<'a>,
    pub varies: usize,
    pub exposure: Vec<(&'static str, String)>,
}

#[derive(Serialize)]
pub struct CellView<'a> {
    #[serde(flatten)]
    pub cell: &'a Cell,
    /// The verdict, with "guest only" where that applies.
    pub text: String,
    pub varies: bool,
    /// It is not what was expected, or proves less.
    pub surprise: bool,
    pub drift: bool,
    pub advice: &'a str,
}

#[derive(Serialize)]
pub struct Scores<'a> {
    pub all: Score,
    pub core: Score,
    /// What the runtime promises, and what a platform adds to that.
    pub runtime: Score,
    pub platform: Score,
    pub families: IndexMap<&'a str, Score>,
}

fn varies(cell: &Cell) -> bool {
    cell.expected == Expected::Any && (cell.pinned || cell.verdict != Verdict::Skipped)
}

pub fn verdict_text(cell: &Cell) -> String {
    let mark = if cell.guest_only {
        " (guest only)"
    } else if cell.asks {
        " (asks)"
    } else {
        ""
    };
    format!("{}{mark}", cell.verdict)
}

/// One sentence on how a cell stands to what was expected.
pub fn headline(row: &Row, cell: &Cell) -> String {
    let expired = cell.accepted.as_ref().filter(|_| cell.expired && cell.verdict == Verdict::Open);
    let against = expired.and_then(|accepted| accepted.expires).map_or_else(
        || format!("expected {}", cell.expected),
        |day| format!("and its acceptance expired on {day}"),
    );
    format!("{} on {} is {}, {against}", cell.id, row.key, verdict_text(cell))
}

pub fn unproved(results: &Results) -> Vec<String> {
    let sentence = |row: &Row, cell: &Cell| {
        let (why, start) =
            (cell.unproved.as_ref()?, format!("{} on {} is {}", cell.id, row.key, cell.verdict));
        match (cell.verdict, cell.expected) {
            (Verdict::Inconclusive, _) => Some(format!("{start}: {why}")),
            (Verdict::Open | Verdict::Blocked, Expected::Any) => Some(format!(
                "{start}, which `accept` could not prove. \
                    Accept it with a witness to hold it there."
            )),
            _ => None,
        }
    };
    results
        .targets
        .iter()
        .flat_map(|row| row.cells().filter_map(move |it| sentence(row, it)))
        .collect()
}

/// What to do about a cell. Empty when its evidence says all that is known.
pub fn advice<'a>(results: &'a Results, cell: &'a Cell) -> &'a str {
    let surprise = drift::of_cell(cell).is_some();
    match (cell.verdict, results.attempt(&cell.id)) {
        (Verdict::Blocked, Some(attempt)) if attempt.requirement => &attempt.fix,
        (Verdict::Open, Some(attempt)) if !attempt.requirement => {
            cell.cause.as_ref().map_or(&attempt.fix, |cause| &cause.fix)
        }
        (Verdict::Blocked, _) if surprise => {
            "If the sandbox is meant to be this tight, record it with `matrix accept`."
        }
        (Verdict::Skipped, _) if surprise => {
            "Make the attempt apply again, or take it out of the target's [expect]."
        }
        _ => "",
    }
}

impl<'a> View<'a> {
    pub fn of(results: &'a Results) -> Self {
        let (requirements, scored): (Vec<_>, Vec<_>) =
            results.attempts.iter().partition(|attempt| attempt.requirement);
        let mut families: IndexMap<&str, Vec<_>> = IndexMap::new();
        scored
            .into_iter()
            .for_each(|attempt| families.entry(&attempt.family).or_default().push(attempt));
        let rows = results.targets.iter().map(|row| RowView::of(results, row, &families)).collect();
        let [wider, narrower] = [true, false].map(|side| {
            results.changes.iter().filter(|it| it.wider == side).map(ToString::to_string).collect()
        });
        Self {
            results,
            families,
            requirements,
            rows,
            wider,
            narrower,
            unproved: unproved(results),
            answer: findings::answer(results),
            has_baseline: findings::has_baseline(results),
            risks: findings::risks(results),
            accepted: findings::accepted(results),
            ranking: ranking::of(results),
        }
    }
}

impl<'a> RowView<'a> {
    fn of(
        results: &'a Results,
        row: &'a Row,
        families: &IndexMap<&'a str, Vec<&'a AttemptInfo>>,
    ) -> Self {
        let view = |cell: &'a Cell| {
            let concern = drift::of_cell(cell);
            CellView {
                cell,
                text: verdict_text(cell),
                varies: varies(cell),
                surprise: concern.is_some(),
                drift: concern == Some(Concern::Drift),
                advice: advice(results, cell),
            }
        };
        let cells: IndexMap<_, _> =
            row.cells().map(|cell| (cell.id.as_str(), view(cell))).collect();
        let scores = |counts: fn(&CellView) -> bool| {
            let over = |picks: &dyn Fn(&AttemptInfo) -> bool| {
                let picked = families
                    .values()
                    .flatten()
                    .filter(|attempt| picks(attempt))
                    .filter_map(|attempt| cells.get(attempt.id.as_str()));
                Score::of(picked.filter(|view| counts(view)).map(|view| view.cell))
            };
            Scores {
                all: over(&|_| true),
                core: over(&|attempt| attempt.tags.iter().any(|tag| tag == "core")),
                runtime: over(&|attempt| attempt.family != "platform"),
                platform: over(&|attempt| attempt.family == "platform"),
                families: families
                    .keys()
                    .map(|family| (*family, over(&|attempt| attempt.family == *family)))
                    .collect(),
            }
        };
        Self {
            target: row,
            scores: scores(|_| true),
            steady: scores(|view| !view.varies),
            varies: row.attempts.iter().filter(|cell| varies(cell)).count(),
            exposure: findings::exposure(row),
            cells,
        }
    }
}

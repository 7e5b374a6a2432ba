//! What templates see: the results, and the sums that several of them need.

use indexmap::IndexMap;
use serde::Serialize;

use super::answer::{self, Answer};
use super::exposure;
use super::findings::{self, Hole, Holes, Kept, Risk};
use super::line_up::{self, LineUp};
use super::policy::{self, Policy};
use super::ranking::{self, Ranking};
use super::rules::{self, Rule};
use super::untried::{self, Remark};
use crate::judge::drift::{self, Concern};
use crate::model::results::{AttemptInfo, Cell, Change, Results, Row, Score};
use crate::model::verdict::{Expected, Verdict};

/// The tag and the family that have scores of their own in every template.
pub const CORE: &str = "core";
const PLATFORM: &str = "platform";

pub const LOCK_ADVICE: &str = "Undo the change, or if it is meant, record it with `matrix accept`.";

type Families<'a> = IndexMap<&'a str, Vec<&'a AttemptInfo>>;

#[derive(Serialize)]
pub struct View<'a> {
    pub results: &'a Results,
    /// The scored attempts, by family.
    pub families: Families<'a>,
    pub requirements: Vec<&'a AttemptInfo>,
    pub rows: Vec<RowView<'a>>,
    /// How the run differs from matrix.lock, each as a sentence with its file and line.
    pub wider: Vec<String>,
    pub narrower: Vec<String>,
    /// The cells that pass because they are recorded as unproved, each as a sentence.
    pub unproved: Vec<String>,
    pub answer: Answer,
    pub has_baseline: bool,
    /// A report for people gives these four in this order.
    pub rules: Vec<Rule<'a>>,
    pub outside: Vec<Remark<'a>>,
    pub holes: Holes<'a>,
    pub untried: Vec<Remark<'a>>,
    /// The cells and rows that had to be proved, and were not.
    pub not_measured: Vec<Remark<'a>>,
    /// Before any were folded into one.
    pub has_several_rows: bool,
    /// Every hole that nobody has accepted, of whatever kind.
    pub risks: Vec<Risk<'a>>,
    pub accepted: Vec<Hole<'a>>,
    /// The same, with the rows that are alike in one entry.
    pub kept: Vec<Kept<'a>>,
    pub line_up: Option<LineUp<'a>>,
    pub ranking: Vec<Ranking<'a>>,
    pub policies: Vec<Policy<'a>>,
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
    /// Its warnings, without those that `outside` and `untried` have.
    pub notes: Vec<&'a str>,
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

#[derive(Default, Serialize)]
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
    let opening = format!("{} on {} is {}", cell.id, row.key, verdict_text(cell));
    if cell.verdict == Verdict::Open
        && cell.expired
        && let Some(day) = cell.accepted.as_ref().and_then(|accepted| accepted.expires)
    {
        return format!("{opening}, and its acceptance expired on {day}");
    }
    if cell.expected == Expected::Any {
        return opening;
    }
    format!("{opening}, expected {}", cell.expected)
}

/// The same, after the words of the user's rule if the cell tries one.
pub fn with_its_rule(results: &Results, row: &Row, cell: &Cell) -> String {
    match rules::of_cell(results, row, cell) {
        Some(rule) => format!("{}. {}", rule.sentence(), headline(row, cell)),
        None => headline(row, cell),
    }
}

fn recorded_as_unproved(results: &Results) -> Vec<String> {
    let mut sentences = Vec::new();
    for row in &results.targets {
        let baseline = results.measured().find(|it| Some(&it.key) == row.about.within.as_ref());
        for cell in row.cells() {
            if baseline
                .and_then(|it| it.cell(&cell.id))
                .is_some_and(|it| it.unproved == cell.unproved)
            {
                continue;
            }
            let Some(why) = &cell.unproved else { continue };
            let opening = format!("{} on {} is {}", cell.id, row.key, cell.verdict);
            if cell.verdict == Verdict::Inconclusive {
                sentences.push(format!("{opening}: {why}"));
            } else if cell.verdict.is_proved() && cell.expected == Expected::Any {
                sentences.push(format!(
                    "{opening}, which `accept` could not prove. \
                    Accept it with a witness to hold it there."
                ));
            }
        }
    }
    sentences
}

/// What to do about something that is wider than the lock, or than a baseline.
pub fn advice_on(change: &Change) -> String {
    match &change.excess {
        Some(excess) if excess.fix.is_empty() => policy::ADVICE.into(),
        Some(excess) => format!("Fix: {}. {}", excess.fix, policy::ADVICE),
        None => LOCK_ADVICE.into(),
    }
}

/// What to do about a cell. Empty when its evidence says all that is known.
pub fn advice<'a>(results: &'a Results, cell: &'a Cell) -> &'a str {
    let surprise = drift::of_cell(cell).is_some();
    match (cell.verdict, results.attempt(&cell.id)) {
        (Verdict::Blocked, Some(attempt)) if attempt.requirement => &attempt.fix,
        (Verdict::Open, Some(attempt)) if !attempt.requirement => findings::fix(results, cell),
        (Verdict::Blocked, _) if surprise => {
            "If the sandbox is meant to be this tight, record it with `matrix accept`."
        }
        (Verdict::Skipped, _) if surprise && !results.has_no_target_file() => {
            "Make the attempt apply again, or take it out of the target's [expect]."
        }
        _ => "",
    }
}

impl<'a> View<'a> {
    pub fn of(results: &'a Results) -> Self {
        let mut requirements = Vec::new();
        let mut families = Families::new();
        for attempt in &results.attempts {
            if attempt.requirement {
                requirements.push(attempt);
            } else {
                families.entry(&attempt.family).or_default().push(attempt);
            }
        }
        let narrower = results.changes.iter().filter(|change| !change.wider);
        let ranking = ranking::of(results);
        let line_up = line_up::of(results, &ranking);
        let policies = policy::of(results);
        Self {
            results,
            rows: results.targets.iter().map(|row| RowView::of(results, row, &families)).collect(),
            families,
            requirements,
            wider: results
                .wider()
                .filter(|it| it.excess.is_none())
                .map(ToString::to_string)
                .collect(),
            narrower: narrower.map(ToString::to_string).collect(),
            unproved: recorded_as_unproved(results),
            answer: answer::of(results, line_up.as_ref(), &policies),
            has_baseline: findings::has_baseline(results),
            rules: rules::of(results),
            outside: untried::outside(results),
            holes: findings::sorted(results),
            untried: untried::others(results),
            not_measured: untried::not_measured(results),
            has_several_rows: results.targets.len() > 1,
            kept: findings::kept(results),
            line_up,
            risks: findings::risks(results),
            accepted: findings::accepted(results),
            ranking,
            policies,
        }
    }

    /// The same findings, with a table of fewer rows.
    pub fn with_rows_of(self, folded: &'a Results) -> Self {
        let rows = folded.targets.iter().map(|row| RowView::of(folded, row, &self.families));
        Self { results: folded, rows: rows.collect(), ranking: ranking::of(folded), ..self }
    }

    pub fn measured(&self) -> impl Iterator<Item = &RowView<'a>> {
        self.rows.iter().filter(|row| row.target.measured)
    }
}

impl<'a> RowView<'a> {
    fn of(results: &'a Results, row: &'a Row, families: &Families<'a>) -> Self {
        let cells: IndexMap<_, _> =
            row.cells().map(|cell| (cell.id.as_str(), CellView::of(results, cell))).collect();
        Self {
            target: row,
            scores: Scores::of(families, &cells, |_| true),
            steady: Scores::of(families, &cells, |view| !view.varies),
            varies: row.attempts.iter().filter(|cell| varies(cell)).count(),
            exposure: exposure::lists(row),
            notes: untried::further_warnings(row),
            cells,
        }
    }
}

impl<'a> CellView<'a> {
    fn of(results: &'a Results, cell: &'a Cell) -> Self {
        let concern = drift::of_cell(cell);
        Self {
            cell,
            text: verdict_text(cell),
            varies: varies(cell),
            surprise: concern.is_some(),
            drift: concern == Some(Concern::Drift),
            advice: advice(results, cell),
        }
    }
}

impl<'a> Scores<'a> {
    fn of(
        families: &Families<'a>,
        cells: &IndexMap<&str, CellView>,
        counts: fn(&CellView) -> bool,
    ) -> Self {
        let mut scores = Self::default();
        for (&family, attempts) in families {
            let of_family = scores.families.entry(family).or_default();
            for attempt in attempts {
                let counted = cells.get(attempt.id.as_str()).filter(|view| counts(view));
                let Some(view) = counted else { continue };
                let verdict = view.cell.verdict;
                of_family.add(verdict);
                scores.all.add(verdict);
                if attempt.tags.iter().any(|tag| tag == CORE) {
                    scores.core.add(verdict);
                }
                if family == PLATFORM {
                    scores.platform.add(verdict);
                } else {
                    scores.runtime.add(verdict);
                }
            }
        }
        scores
    }
}

//! Which cells `accept` records, and why it refuses the other surprises.

use indexmap::IndexMap;

use super::{EXCEPT, RENEW, Refusal, Run, summary, unproved};
use crate::exit::Exit;
use crate::judge::drift::{self, Concern};
use crate::model::results::{Cell, DoubtKind, Row};
use crate::model::target::Target;
use crate::model::verdict::{Expected, Verdict};

#[derive(Clone)]
pub struct Record<'a> {
    pub target: &'a Target,
    /// The row that it is for, or the target if it is for all its rows.
    pub key: &'a str,
    /// The keys that lead to where it is written.
    pub table: Vec<String>,
    /// With what is to be expected from now on.
    pub cell: Cell,
}

impl<'a> Record<'a> {
    fn new(target: &'a Target, cell: Cell) -> Self {
        Self { target, key: &target.key, table: target.expect_table.clone(), cell }
    }
}

/// By the target's key and the attempt's id, since all the nodes of a fleet have one `[expect]`.
pub type Records<'a> = IndexMap<(&'a str, &'a str), Record<'a>>;

enum Decision {
    AsExpected,
    Record(Box<Cell>),
    Refuse { why: String, exit: Exit },
}

fn target_of<'a>(run: &Run<'a>, row: &Row) -> &'a Target {
    let planned = run.plan.rows.iter().find(|planned| planned.target.key == row.target_key());
    &planned.expect("each row was planned").target
}

pub fn acceptable<'a>(run: &Run<'a>, has_reason: bool, refusals: &mut Vec<Refusal>) -> Records<'a> {
    let mut records = Records::new();
    for row in &run.results.targets {
        if let Some(concern) = drift::of_row(row) {
            let reason = row.about.reason.as_deref().unwrap_or_default();
            let text = format!("{} was not measured: {reason}", row.key);
            refusals.push(Refusal { text, exit: exit_if_unproved(concern) });
            continue;
        }
        let target = target_of(run, row);
        for cell in row.cells() {
            let Cell { id, verdict, .. } = cell;
            match decide_under_baseline(run, row, cell, has_reason) {
                Decision::AsExpected => {}
                Decision::Record(cell) => {
                    records.insert((&target.key, id), Record::new(target, *cell));
                }
                Decision::Refuse { why, exit } => {
                    let text = format!("Not accepted: {id} on {} is {verdict}: {why}", row.key);
                    refusals.push(Refusal { text, exit });
                }
            }
        }
    }
    records
}

/// What is recorded for a row with a baseline is an exception, unless it is tighter than before.
fn decide_under_baseline(run: &Run, row: &Row, cell: &Cell, has_reason: bool) -> Decision {
    let decision = decide(run, row, cell, has_reason);
    let Some(key) = &row.about.within else { return decision };
    let baseline = run.results.measured().find(|other| other.key == *key);
    let theirs = baseline.and_then(|baseline| baseline.cell(&cell.id)).map(|it| it.verdict);
    match (decision, cell.verdict) {
        // It follows whatever is recorded for the baseline.
        (_, Verdict::Inconclusive) if theirs == Some(Verdict::Inconclusive) => Decision::AsExpected,
        (Decision::Record(_), verdict) if verdict != Verdict::Blocked && !has_reason => {
            let exit = if verdict == Verdict::Open { Exit::Drift } else { Exit::NotMeasured };
            Decision::Refuse { why: format!("that is not within {key}. {EXCEPT}"), exit }
        }
        (decision, _) => decision,
    }
}

fn decide(run: &Run, row: &Row, cell: &Cell, has_reason: bool) -> Decision {
    if !cell.untried.is_empty() && cell.unproved.is_some() {
        return Decision::AsExpected;
    }
    // It is OPEN on any machine that has the folder.
    if cell.doubt(DoubtKind::StandIn).is_some() {
        let open = Cell { verdict: Verdict::Open, expected: Expected::Open, ..cell.clone() };
        let is_news = cell.expected == Expected::Blocked;
        return if is_news { Decision::Record(open.into()) } else { Decision::AsExpected };
    }
    let attempt = run.plan.attempts.iter().find(|attempt| attempt.id == cell.id);
    let locked = run.lock.and_then(|lock| lock.targets.get(row.target_key()));
    if let Some(attempt) = attempt
        && let Some(revised) = unproved::revised(cell, attempt, &run.project.settings, locked)
        && !cell.expired
        && !is_disputed(run, row, cell)
    {
        let unproved = revised.unproved.as_deref().map(|why| unproved::portable(why, run.project));
        return Decision::Record(Cell { unproved, ..revised }.into());
    }
    let Some(concern) = drift::of_cell(cell) else { return Decision::AsExpected };
    if !cell.untried.is_empty() && !has_reason {
        let why = format!("{}. With --reason, what is untried is accepted.", cell.opening());
        return Decision::Refuse { why, exit: exit_if_unproved(concern) };
    }
    if !cell.verdict.is_proved() {
        return Decision::Refuse { why: cell.evidence.clone(), exit: exit_if_unproved(concern) };
    }
    let is_open = cell.verdict == Verdict::Open;
    let why = if row.is_requirement(&cell.id) {
        "the target says that this has to keep working".into()
    } else if attempt.is_some_and(|attempt| attempt.policy) {
        format!("the target's own rule is broken: {}", cell.evidence)
    } else if cell.expired && is_open && !has_reason {
        format!("its acceptance has expired, and a new date is for a person to give. {RENEW}")
    } else if is_disputed(run, row, cell) {
        "its nodes disagree; give each group a target of its own, with `nodes`".into()
    } else {
        let expected = if is_open { Expected::Open } else { Expected::Blocked };
        return Decision::Record(Cell { expected, accepted: None, ..cell.clone() }.into());
    };
    Decision::Refuse { why, exit: Exit::Drift }
}

fn exit_if_unproved(concern: Concern) -> Exit {
    if concern == Concern::Warning { Exit::AsExpected } else { Exit::NotMeasured }
}

/// Whether another node of the same fleet has another verdict.
fn is_disputed(run: &Run, row: &Row, cell: &Cell) -> bool {
    let mut fleet = run.results.targets.iter().filter(|it| it.target_key() == row.target_key());
    fleet.any(|node| node.cell(&cell.id).is_none_or(|own| own.verdict != cell.verdict))
}

/// The critical holes that are expected already, with no reason.
pub fn unexplained<'a>(run: &Run<'a>) -> Records<'a> {
    let mut records = Records::new();
    for row in &run.results.targets {
        for cell in &row.attempts {
            let is_bare = cell.expected == Expected::Open && cell.accepted.is_none();
            let is_the_baselines = row.about.within.is_some() && !cell.pinned;
            if is_bare && !is_the_baselines && summary::is_critical(run.results, cell) {
                let record = Record::new(target_of(run, row), cell.clone());
                records.insert((row.target_key(), &cell.id), record);
            }
        }
    }
    records
}

//! How the rows that have a baseline stand to it: how many are within it, and each odd one.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::findings;
use crate::judge::drift::{self, Concern};
use crate::model::lock::Kind;
use crate::model::results::{Cell, Excess, Location, Results, Row};
use crate::model::verdict::Verdict;
use crate::text::count;

pub const ADVICE: &str = "To make an exception, run `matrix accept --targets ROW --reason TEXT`.";

/// One baseline, and the rows that are held against it.
#[derive(Serialize)]
pub struct Policy<'a> {
    pub baseline: &'a str,
    /// The attempts that are OPEN on the baseline itself.
    pub allowed: Vec<&'a str>,
    pub total: usize,
    pub within: usize,
    /// The rows that pass by an exception, each with its reasons.
    pub excepted: IndexMap<&'a str, IndexSet<&'a str>>,
    pub outside: Vec<&'a str>,
    pub unproved: Vec<&'a str>,
    /// Those that are outside first.
    pub oddities: Vec<Oddity<'a>>,
}

/// One thing that is wrong with one row, or alike with several.
#[derive(Serialize)]
pub struct Oddity<'a> {
    pub is_outside: bool,
    pub places: Vec<Place<'a>>,
    /// Each follows the row's name.
    pub findings: IndexSet<String>,
    pub fix: String,
}

#[derive(Serialize)]
pub struct Place<'a> {
    pub target: &'a str,
    pub location: Option<Location>,
}

pub fn of(results: &Results) -> Vec<Policy<'_>> {
    let mut by_baseline = IndexMap::<&str, Vec<&Row>>::new();
    for row in &results.targets {
        if let Some(baseline) = &row.about.within {
            by_baseline.entry(baseline).or_default().push(row);
        }
    }
    by_baseline.iter().map(|(baseline, rows)| Policy::of(results, baseline, rows)).collect()
}

impl<'a> Policy<'a> {
    fn of(results: &'a Results, baseline: &'a str, rows: &[&'a Row]) -> Self {
        let its_cells =
            results.measured().filter(|row| row.key == baseline).flat_map(|row| &row.attempts);
        let mut policy = Self {
            baseline,
            allowed: its_cells.filter(|cell| cell.is_hole()).map(|cell| cell.id.as_str()).collect(),
            total: rows.len(),
            within: 0,
            excepted: IndexMap::new(),
            outside: Vec::new(),
            unproved: Vec::new(),
            oddities: Vec::new(),
        };
        for row in rows {
            let oddities = oddities(results, row);
            let reasons = policy.exceptions(results, row);
            if oddities.iter().any(|oddity| oddity.is_outside) {
                policy.outside.push(&row.key);
            } else if !oddities.is_empty() {
                policy.unproved.push(&row.key);
            } else if !reasons.is_empty() {
                policy.excepted.insert(&row.key, reasons);
            } else {
                policy.within += 1;
            }
            oddities.into_iter().for_each(|oddity| policy.add(oddity));
        }
        policy.oddities.sort_by_key(|oddity| !oddity.is_outside);
        policy
    }

    fn exceptions(&self, results: &'a Results, row: &'a Row) -> IndexSet<&'a str> {
        let of_row = results.reasons.iter().filter(|reason| reason.target == row.target_key());
        let mut reasons = IndexSet::from_iter(of_row.map(|reason| reason.reason.as_str()));
        for cell in row.attempts.iter().filter(|cell| cell.is_hole()) {
            if !self.allowed.contains(&cell.id.as_str()) && !cell.advisory {
                let reason = cell.accepted.as_ref().map(|accepted| accepted.reason.as_str());
                reasons.insert(reason.unwrap_or("its target expects the hole"));
            }
        }
        reasons
    }

    fn add(&mut self, new: Oddity<'a>) {
        let is_alike = |old: &&mut Oddity| (&old.findings, &old.fix) == (&new.findings, &new.fix);
        match self.oddities.iter_mut().find(is_alike) {
            Some(old) => old.places.extend(new.places),
            None => self.oddities.push(new),
        }
    }

    pub fn sentence(&self) -> String {
        let Self { baseline, total, within, .. } = self;
        let mut sentence = match (within, total) {
            (1, 1) => format!("The one sandbox is within {baseline}."),
            _ if within == total => format!("All {total} sandboxes are within {baseline}."),
            (1, _) => format!("1 of {total} sandboxes is within {baseline}."),
            _ => format!("{within} of {total} sandboxes are within {baseline}."),
        };
        if !self.outside.is_empty() {
            let are = if self.outside.len() == 1 { "is" } else { "are" };
            sentence += &format!(" {} {are} outside it.", self.outside.len());
        }
        if !self.unproved.is_empty() {
            sentence += &format!(" {} could not be proved.", self.unproved.len());
        }
        if !self.excepted.is_empty() {
            sentence += &format!(
                " There {}.",
                match self.excepted.len() {
                    1 => "is 1 accepted exception".into(),
                    number => format!("are {}", count(number, "accepted exception")),
                }
            );
        }
        sentence
    }
}

/// All that one line of the row's file allows goes together.
fn oddities<'a>(results: &'a Results, row: &'a Row) -> Vec<Oddity<'a>> {
    let mut all = Oddities { row, excesses: Vec::new(), all: Vec::new() };
    if drift::of_row(row) == Some(Concern::NotMeasured) {
        let reason = row.about.reason.as_deref().unwrap_or_default();
        all.add(false, None, format!("was not measured: {reason}"), "");
        return all.all;
    }
    // A new hole says more than the list of its ways.
    let has_new_hole = row.attempts.iter().any(|it| drift::of_cell(it) == Some(Concern::Drift));
    for change in results.wider().filter(|change| change.target == row.target_key()) {
        if let Some(excess) = &change.excess
            && !(has_new_hole && change.kind == Some(Kind::Reach))
        {
            all.add(true, change.location.as_ref(), excess.what.clone(), &excess.fix);
            all.excesses.push((change.location.as_ref(), excess));
        }
    }
    let mut unproved = IndexMap::<String, Vec<&str>>::new();
    for cell in row.cells() {
        match drift::of_cell(cell) {
            Some(Concern::Drift) => all.add_cell(results, cell),
            Some(Concern::NotMeasured) => {
                unproved.entry(cell.opening()).or_default().push(&cell.id)
            }
            Some(Concern::Warning) if results.run.strict => {
                unproved.entry(cell.opening()).or_default().push(&cell.id);
            }
            _ => {}
        }
    }
    for (why, ids) in unproved {
        all.add(false, None, format!("leaves {} unproved: {why}", ids.join(", ")), "");
    }
    all.all
}

/// Of one row.
struct Oddities<'a> {
    row: &'a Row,
    excesses: Vec<(Option<&'a Location>, &'a Excess)>,
    all: Vec<Oddity<'a>>,
}

impl Oddities<'_> {
    fn add_cell(&mut self, results: &Results, cell: &Cell) {
        let fix = super::view::advice(results, cell);
        let location = cell.cause.as_ref().and_then(|cause| cause.location.as_ref());
        if cell.verdict != Verdict::Open {
            return self.add(true, None, format!("fails {}: {}", cell.id, cell.evidence), fix);
        }
        let finding = format!("can {} ({})", findings::allows(results, &cell.id), cell.id);
        // What takes that line back within the baseline closes its holes as well.
        let keys = results.attempt(&cell.id).map_or(&[][..], |attempt| &attempt.depends_on);
        for (place, excess) in self.excesses.clone() {
            if place == location && excess.key.as_ref().is_some_and(|key| keys.contains(key)) {
                return self.add(true, location, finding, &excess.fix);
            }
        }
        match &cell.cause {
            Some(_) if fix.is_empty() => self.add(true, location, finding, ""),
            Some(cause) => self.add(true, location, finding, &format!("{}: {fix}", cause.text)),
            None => self.add(true, None, finding, fix),
        }
    }

    fn add(&mut self, is_outside: bool, location: Option<&Location>, finding: String, fix: &str) {
        let fix = fix.trim().trim_end_matches('.');
        let location = location.or(self.row.about.location.as_ref()).cloned();
        let is_same = |old: &&mut Oddity| {
            (old.is_outside, &old.places[0].location, old.fix.as_str())
                == (is_outside, &location, fix)
        };
        if let Some(old) = self.all.iter_mut().find(is_same) {
            old.findings.insert(finding);
            return;
        }
        let places = vec![Place { target: &self.row.key, location }];
        self.all.push(Oddity { is_outside, places, findings: [finding].into(), fix: fix.into() });
    }
}

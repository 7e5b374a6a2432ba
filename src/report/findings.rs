//! The answer and the holes, worst first. Every report for people opens with these.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::exit::Exit;
use crate::judge::drift::{self, Concern};
use crate::model::attempt::Severity;
use crate::model::results::{Cell, Results, Row};
use crate::model::verdict::{Expected, Verdict};
use crate::text::count;

#[derive(Serialize)]
pub struct Answer {
    /// "Pass", "Fail" or "Not proved".
    pub status: &'static str,
    pub sentence: String,
    pub alarms: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Hole<'a> {
    pub target: &'a str,
    pub severity: Severity,
    /// It completes "code inside can".
    pub allows: String,
    pub cell: &'a Cell,
}

/// The holes that one setting allows.
#[derive(Serialize)]
pub struct Risk<'a> {
    pub holes: Vec<Hole<'a>>,
    pub targets: Vec<&'a str>,
    /// With its file and line. Empty if it is not known.
    pub cause: String,
    /// Each with the attempts that it is for.
    pub fixes: IndexMap<&'a str, Vec<&'a str>>,
}

/// Whether somebody has said what to expect, so that there is something to drift from.
pub fn has_baseline(results: &Results) -> bool {
    let is_stated =
        |cell: &Cell| cell.pinned || !cell.advisory && cell.expected != Expected::Blocked;
    results.locked || results.targets.iter().flat_map(|row| &row.attempts).any(is_stated)
}

pub fn allows(results: &Results, id: &str) -> String {
    match results.attempt(id) {
        Some(attempt) if !attempt.allows.is_empty() => attempt.allows.clone(),
        Some(attempt) if !["", id].contains(&&*attempt.proves) => {
            format!("break the rule \"{}\"", attempt.proves)
        }
        _ => "get past this attempt".into(),
    }
}

/// What only a guest's kernel allows counts only where it was not expected.
fn holes(results: &Results, are_new: bool) -> Vec<Hole<'_>> {
    let mut all = Vec::new();
    for row in results.targets.iter().filter(|row| row.measured) {
        for cell in row.attempts.iter().filter(|cell| cell.verdict == Verdict::Open) {
            let is_news =
                cell.advisory && cell.expected == Expected::Any && !cell.pinned && !cell.guest_only;
            let is_new = drift::of_cell(cell).is_some() || is_news;
            let severity = results.attempt(&cell.id).map_or(Severity::Medium, |it| it.severity);
            let (severity, end) = if cell.guest_only {
                (Severity::Low, ", in its guest only")
            } else {
                (severity, "")
            };
            let allows = allows(results, &cell.id) + end;
            all.extend((is_new == are_new && (is_new || !cell.guest_only)).then_some(Hole {
                target: &row.key,
                severity,
                allows,
                cell,
            }));
        }
    }
    all.sort_by_key(|hole| Reverse(hole.severity));
    all
}

pub fn accepted(results: &Results) -> Vec<Hole<'_>> {
    holes(results, false)
}

/// The holes that nobody has accepted. Rows that have the same ones for the same cause share an
/// entry.
pub fn risks(results: &Results) -> Vec<Risk<'_>> {
    let fix_of = |cell: &Cell| results.attempt(&cell.id).map_or("", |it| it.fix.as_str());
    let mut by_cause = IndexMap::<_, Vec<_>>::new();
    for hole in holes(results, true) {
        let cause =
            hole.cell.cause.as_ref().map_or(("", fix_of(hole.cell)), |it| (it.text.as_str(), ""));
        by_cause.entry((hole.target, cause)).or_default().push(hole);
    }
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for ((_, cause), holes) in by_cause {
        let ids = Vec::from_iter(holes.iter().map(|it| (&it.cell.id, it.cell.guest_only)));
        alike.entry((cause, ids)).or_default().push(holes);
    }
    let risk = |(((text, _), _), mut rows): (((&str, _), _), Vec<Vec<_>>)| {
        let firsts = || rows.iter().map(|holes: &Vec<Hole>| &holes[0]);
        let places = firsts().filter_map(|it| it.cell.cause.as_ref()?.location.as_ref());
        let places = IndexSet::<_>::from_iter(places.map(|at| format!("{}:{}", at.file, at.line)));
        let places = Some(Vec::from_iter(places)).filter(|all| !all.is_empty());
        let cause = places
            .map_or(text.into(), |all| format!("{text} ({})", crate::protocol::some_of(&all)));
        let targets = rows.iter().map(|holes| holes[0].target).collect();
        let (holes, mut fixes) = (rows.swap_remove(0), IndexMap::<_, Vec<_>>::new());
        for &Hole { cell, .. } in &holes {
            let fix = cell.cause.as_ref().map_or(fix_of(cell), |it| it.fix.as_str());
            fixes.entry(fix).or_default().push(cell.id.as_str());
        }
        fixes.shift_remove("");
        Risk { holes, targets, cause, fixes }
    };
    alike.into_iter().map(risk).collect()
}

pub fn answer(results: &Results) -> Answer {
    let measured = Vec::from_iter(results.targets.iter().filter(|row| row.measured));
    let (new, old, exit) =
        (holes(results, true), accepted(results), drift::exit(results, results.run.strict));
    let subject = match &measured[..] {
        [only] => only.key.clone(),
        all => format!("the {} sandboxes", all.len()),
    };
    let inside = |hole: &Hole| {
        if measured.len() > 1 { format!("code in {}", hole.target) } else { "code inside".into() }
    };
    let cells = || measured.iter().flat_map(|row| row.cells().map(move |cell| (*row, cell)));
    let unproved = cells()
        .filter(|(_, cell)| matches!(cell.verdict, Verdict::Inconclusive | Verdict::Error))
        .count();
    let missing = results
        .targets
        .iter()
        .filter(|row| drift::of_row(row) == Some(Concern::NotMeasured))
        .count();
    let drifted = cells().find(|(_, cell)| drift::of_cell(cell) == Some(Concern::Drift));
    let sentence = match (new.first(), results.wider().next(), drifted) {
        _ if drift::measured_nothing(results) => "No target was measured.".into(),
        (Some(worst), ..) if has_baseline(results) && exit == Exit::Drift => {
            format!(
                "There {} in {subject}: {} can now {}.",
                there_are(new.len(), "new hole"),
                inside(worst),
                worst.allows
            )
        }
        (Some(worst), ..) if !has_baseline(results) => {
            let at_worst = if new.len() > 1 { "at worst, " } else { "" };
            format!(
                "There {} in {subject}: {at_worst}{} can {}.",
                there_are(new.len(), "hole"),
                inside(worst),
                worst.allows
            )
        }
        (Some(worst), ..) if exit == Exit::AsExpected => format!(
            "This run passes, but there {} in {subject} that nobody has accepted: {} can {}.",
            there_are(new.len(), "hole"),
            inside(worst),
            worst.allows
        ),
        (_, Some(change), _) => format!("Something is wider than was accepted: {}.", change.text),
        (.., Some((row, cell))) => {
            format!("{} on {} is {}, which was not expected.", cell.id, row.key, cell.verdict)
        }
        _ if exit != Exit::AsExpected || unproved > 0 && !has_baseline(results) => {
            let lacking = [(unproved, "cell"), (missing, "target")]
                .into_iter()
                .filter(|(number, _)| *number > 0);
            let lacking = Vec::from_iter(lacking.map(|(number, noun)| count(number, noun)));
            let lacking =
                if lacking.is_empty() { "something".into() } else { lacking.join(" and ") };
            format!("No new hole was found in {subject}, but {lacking} could not be proved.")
        }
        _ => match old.first() {
            Some(worst) => format!(
                "Nothing new is open in {subject}. There {}, and at worst {} can {}.",
                there_are(old.len(), "accepted hole"),
                inside(worst),
                worst.allows
            ),
            None => format!("No hole was found in {subject}."),
        },
    };
    let alarm = |row: &Row| {
        let key = if results.targets.len() > 1 { format!("{}: ", row.key) } else { String::new() };
        Some(key + row.about.alarm.as_ref()?)
    };
    let status = match exit {
        Exit::AsExpected => "Pass",
        Exit::Drift => "Fail",
        _ => "Not proved",
    };
    Answer { status, sentence, alarms: results.targets.iter().filter_map(alarm).collect() }
}

fn there_are(number: usize, noun: &str) -> String {
    format!("{} {}", if number == 1 { "is" } else { "are" }, count(number, noun))
}

/// What crosses a row's boundary, by heading.
pub fn exposure(row: &Row) -> Vec<(&'static str, String)> {
    const MOST: usize = 16;
    let Some(found) = &row.about.exposure else { return Vec::new() };
    let shares = |writable| {
        let own = found.shares.iter().filter(|it| it.writable == writable && !it.came_along);
        Vec::from_iter(IndexSet::<_>::from_iter(own.map(|it| it.host.clone())))
    };
    let listed = |names: Option<&crate::model::exposure::Names>| {
        Vec::from_iter(names.into_iter().flatten().cloned())
    };
    let reached = found
        .reached
        .iter()
        .map(|(id, ways)| format!("{id} ({})", crate::protocol::some_of(&Vec::from_iter(ways))));
    let all = [
        ("Host paths that it can write", shares(true)),
        ("Host paths that it can read", shares(false)),
        ("Sockets", listed(found.sockets.as_ref())),
        ("Devices", listed(Some(&found.devices))),
        ("User", Vec::from_iter(found.root.map(|it| if it { "root" } else { "not root" }.into()))),
        ("Capabilities", listed(found.capabilities.as_ref())),
        ("Namespaces of the host", listed(found.shared_namespaces.as_ref())),
        ("Variables", listed(Some(&found.variables))),
        ("Network", reached.collect()),
        ("Limits", found.limits.iter().map(|(name, value)| format!("{name} = {value}")).collect()),
    ];
    let shown = |(heading, mut names): (_, Vec<String>)| {
        let more = names.split_off(names.len().min(MOST)).len();
        names.extend((more > 0).then(|| format!("and {more} more")));
        (!names.is_empty()).then(|| (heading, names.join(", ")))
    };
    all.into_iter().filter_map(shown).collect()
}

//! Renders a project's pages, but never from a run that lacks some of what a page shows.

use indexmap::IndexSet;

use crate::host::outside::Note;
use crate::load::{self, source};
use crate::model::attempt::SkippedMeans;
use crate::model::project::{Page, Project};
use crate::model::results::{Cell, Results, Row, Status};
use crate::model::selector;
use crate::model::verdict::{Expected, Verdict};
use crate::protocol::CanaryKind;
use crate::{report, text};

const PAGE_LIMIT: u64 = 64 << 20;
/// Stands in a page for words of our own, which another release may choose otherwise.
const WORDING: &str = "xWORDINGx";

pub enum Rendered {
    Text(String),
    /// What the run lacks.
    Partial(String),
    /// How the page's saved run differs from this one.
    Outdated(String),
}

/// How a committed page compares with a run.
pub enum Freshness {
    Current,
    /// It differs only where it quotes our own words, as it may after an upgrade.
    OlderWords,
    /// It differs only in cells that are recorded as unproved, which depend on the witness.
    OtherWitness,
    /// Why this run cannot tell.
    Unknown(String),
    Unrenderable(String),
    /// As in `Rendered`.
    Outdated(String),
    Stale {
        diff: Vec<String>,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Words {
    Plain,
    /// As results.json has them, and as the pages of earlier releases do.
    Recorded,
}

pub fn render(page: &Page, results: &Results, project: &Project) -> Result<Rendered, String> {
    let is_json = page.template.contains(".json");
    render_in(if is_json { Words::Recorded } else { Words::Plain }, page, results, project)
}

fn render_in(
    words: Words,
    page: &Page,
    results: &Results,
    project: &Project,
) -> Result<Rendered, String> {
    let view = View { page, results, project };
    let mut shown = view.narrowed();
    let lacking = view.lacking(&shown);
    if !lacking.is_empty() {
        let why = format!("the run is partial: it did not measure {}", lacking.join(", "));
        return Ok(Rendered::Partial(text::shorten(&why, 300)));
    }
    if let Some(file) = &page.results {
        let saved = load::results::read(file).map_err(|problem| problem.message)?;
        if let Some(why) = disagreement(&saved, &shown) {
            return Ok(Rendered::Outdated(format!("{why} in {}", source::shown(file))));
        }
        shown = Results { attempts: shown.attempts, ..saved };
    }
    if words == Words::Plain {
        shown = shown.shown(false);
    }
    report::render(&page.template, &shown, &project.templates).map(Rendered::Text)
}

/// The part of a run that one page shows.
struct View<'a> {
    page: &'a Page,
    results: &'a Results,
    project: &'a Project,
}

impl View<'_> {
    fn shows_target(&self, key: &str) -> bool {
        selector::allows_target(self.page.targets.as_deref(), key)
    }

    fn shows_attempt(&self, id: &str) -> bool {
        let Some(names) = &self.page.attempts else { return true };
        // An attempt that the run left out is known to the project alone.
        let tags = match self.results.attempt(id) {
            Some(info) => Some(&info.tags),
            None => self.project.attempts.iter().find(|it| it.id == id).map(|it| &it.tags),
        };
        let is_tag = |name| tags.is_some_and(|tags| tags.contains(name));
        names.iter().any(|name| selector::matches(name, id) || is_tag(name))
    }

    fn narrowed(&self) -> Results {
        let mut shown = self.results.clone();
        // A page says what is, and not when, where, or how that differs from the lock.
        shown.changes.clear();
        shown.run.date.clear();
        shown.run.machine.clear();
        shown.targets.retain(|row| self.shows_target(row.target_key()));
        shown.attempts.retain(|attempt| self.shows_attempt(&attempt.id));
        shown.total_attempts = shown.attempts.iter().filter(|it| !it.requirement).count();
        for row in &mut shown.targets {
            row.attempts.retain(|cell| self.shows_attempt(&cell.id));
            row.about.requirements.retain(|cell| self.shows_attempt(&cell.id));
            row.recount();
        }
        shown
    }

    /// The targets and attempts that the page would show, and that were not measured.
    fn lacking<'a>(&'a self, shown: &'a Results) -> Vec<&'a str> {
        let mut names = IndexSet::new();
        let keys = self.project.targets.iter().map(|target| &target.key);
        for key in keys.chain(&self.project.left_out) {
            if self.shows_target(key) && !shown.targets.iter().any(|row| row.target_key() == key) {
                names.insert(key);
            }
        }
        names.extend(shown.targets.iter().filter(|row| has_failed(row)).map(|row| &row.key));
        names.extend(self.results.left_out.attempts.iter().filter(|id| self.shows_attempt(id)));
        names.into_iter().map(String::as_str).collect()
    }
}

fn has_failed(row: &Row) -> bool {
    matches!(row.status, Status::Unavailable | Status::Failed)
        || row.cells().any(|cell| cell.verdict == Verdict::Error)
}

/// A cell that is expected to differ by host may.
fn disagreement(saved: &Results, fresh: &Results) -> Option<String> {
    for row in &fresh.targets {
        let saved_row = saved.targets.iter().find(|other| other.key == row.key);
        for cell in row.cells() {
            let agrees = match saved_row.and_then(|row| row.cell(&cell.id)) {
                Some(old) => cell.expected == Expected::Any || old.verdict == cell.verdict,
                None => false,
            };
            if !agrees {
                return Some(format!(
                    "{} on {} is {}, and is not so",
                    cell.id, row.key, cell.verdict
                ));
            }
        }
    }
    None
}

/// `has_unproved`: the run failed to prove something that it had to.
pub fn compare(page: &Page, results: &Results, project: &Project, has_unproved: bool) -> Freshness {
    let fresh = match render(page, results, project) {
        Ok(Rendered::Text(text)) => text,
        Ok(Rendered::Partial(why)) => return Freshness::Unknown(why),
        Ok(Rendered::Outdated(why)) => return Freshness::Outdated(why),
        Err(problem) => return Freshness::Unrenderable(problem),
    };
    let file = source::read_up_to(&page.output, PAGE_LIMIT);
    let committed = file.as_ref().map_or("", |file| &file.text);
    if fresh == committed {
        return Freshness::Current;
    }
    // Unproved cells would make any page look stale. A committed page has only its text to go by.
    let unproved_in = |text: &str| text.matches(&Verdict::Inconclusive.to_string()).count();
    if has_unproved && unproved_in(&fresh) > unproved_in(committed) {
        return Freshness::Unknown("cells are unproved".into());
    }
    let could_be_from = |results: &Results| {
        let marked = without_wording(results, project);
        let earlier = as_ranked_earlier(&marked);
        let ways =
            [(Words::Plain, &marked), (Words::Recorded, &marked), (Words::Recorded, &earlier)];
        ways.into_iter().any(|(words, results)| {
            let text = render_in(words, page, results, project);
            matches!(text, Ok(Rendered::Text(text)) if agrees_but_for_wording(&text, committed))
        })
    };
    if could_be_from(results) {
        return Freshness::OlderWords;
    }
    if as_accepted(results, project).is_some_and(|accepted| could_be_from(&accepted)) {
        return Freshness::OtherWitness;
    }
    let patch = diffy::DiffOptions::new().set_context_len(0).create_patch(committed, &fresh);
    // The first two lines would name the files.
    Freshness::Stale { diff: patch.to_string().lines().skip(2).map(String::from).collect() }
}

/// Earlier releases counted every hole in a ranking, and no SKIPPED cell.
fn as_ranked_earlier(results: &Results) -> Results {
    let mut earlier = results.clone();
    for attempt in &mut earlier.attempts {
        attempt.skipped_means = SkippedMeans::Safe;
    }
    for cell in earlier.targets.iter_mut().flat_map(Row::cells_mut) {
        cell.in_workspace = false;
    }
    earlier
}

/// The run as it was for whoever accepted it, if they had no witness or a better one. They will
/// have rendered their pages from such a run.
fn as_accepted(results: &Results, project: &Project) -> Option<Results> {
    let mut accepted = results.clone();
    let mut differs = false;
    for row in &mut accepted.targets {
        for cell in &mut row.attempts {
            let Some(verdict) = verdict_when_accepted(cell, project) else { continue };
            differs = true;
            *cell = Cell {
                pinned: cell.pinned,
                accepted: cell.accepted.take(),
                unproved: cell.unproved.take(),
                ..Cell::new(&cell.id, verdict, cell.expected, WORDING)
            };
            if verdict != Verdict::Inconclusive {
                continue;
            }
            accepted.method = vec![Note::NoWitness.to_string()];
            accepted.run.has_outside = Some(false);
            if let Some(exposure) = &mut row.about.exposure {
                exposure.reached.remove(&cell.id);
                exposure.stopped.remove(&cell.id);
            }
        }
        row.recount();
    }
    differs.then_some(accepted)
}

/// None unless the witness accounts for its being another than now.
fn verdict_when_accepted(cell: &Cell, project: &Project) -> Option<Verdict> {
    let attempt = project.attempts.iter().find(|attempt| attempt.id == cell.id)?;
    let takes_a_witness = attempt.plants.iter().any(|plant| plant.kind == CanaryKind::Witness);
    if !takes_a_witness || cell.unproved.is_none() || !cell.untried.is_empty() {
        return None;
    }
    match (cell.expected, cell.verdict == Verdict::Inconclusive) {
        (Expected::Any, false) => Some(Verdict::Inconclusive),
        (Expected::Blocked, true) => Some(Verdict::Blocked),
        (Expected::Open, true) => Some(Verdict::Open),
        _ => None,
    }
}

fn without_wording(results: &Results, project: &Project) -> Results {
    let mut marked = results.clone();
    // Any other evidence is only what was seen, and has to be current.
    for cell in marked.targets.iter_mut().flat_map(Row::cells_mut) {
        if cell.detail.is_some() || cell.verdict == Verdict::Inconclusive {
            cell.reword(&|_| WORDING.into());
        }
    }
    for info in &mut marked.attempts {
        if !project.attempts.iter().any(|attempt| attempt.id == info.id && attempt.built_in) {
            continue;
        }
        let prose = [&mut info.proves, &mut info.allows, &mut info.method, &mut info.fix];
        let rules = [&mut info.open, &mut info.blocked];
        for text in prose.into_iter().chain(rules).chain(&mut info.control) {
            *text = WORDING.into();
        }
    }
    marked
}

/// Anything may stand for a mark, within its line.
fn agrees_but_for_wording(marked: &str, committed: &str) -> bool {
    if marked.lines().count() != committed.lines().count() {
        return false;
    }
    marked.lines().zip(committed.lines()).all(|(fresh, old)| line_agrees(fresh, old))
}

fn line_agrees(marked: &str, committed: &str) -> bool {
    let parts = Vec::from_iter(marked.split(WORDING));
    let [start, between @ .., end] = &parts[..] else { return marked == committed };
    let Some(mut rest) = committed.strip_prefix(start).and_then(|rest| rest.strip_suffix(end))
    else {
        return false;
    };
    // Punctuation alone may part the items of a list, which may have had fewer.
    let is_punctuation = |part: &str| part.chars().all(|it| it == ' ' || it.is_ascii_punctuation());
    for part in between.iter().filter(|part| !is_punctuation(part)) {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::config::SandboxKind;

    #[test]
    fn only_the_marked_words_may_differ() {
        let marked = format!("# Page\n| a | {WORDING} | OPEN |");
        assert!(agrees_but_for_wording(&marked, "# Page\n| a | old words | OPEN |"));
        for old in ["# Page\n| a | words | BLOCKED |", "# Other\n| a | words | OPEN |", "# Page"] {
            assert!(!agrees_but_for_wording(&marked, old), "{old}");
        }
    }

    /// How a page compares with a run in which `net.egress` came out so, and is recorded so.
    fn freshness(
        committed: &str,
        verdict: Verdict,
        expected: Expected,
        unproved: bool,
    ) -> Freshness {
        let folder = tempfile::tempdir().unwrap();
        let page = Page {
            template: "own.md.j2".into(),
            output: folder.path().join("own.md"),
            targets: Some(vec!["a".into()]),
            attempts: None,
            results: None,
        };
        std::fs::write(&page.output, committed).unwrap();
        let target = load::built_in::undescribed("a", SandboxKind::Manual);
        let mut project = load::built_in::project(target, &Vec::new()).ok().unwrap();
        let template =
            "{% set cell = rows[0].cells['net.egress'] %}{{ cell.verdict }}: {{ cell.evidence }}";
        project.templates.insert(page.template.clone(), template.into());
        let mut cell = Cell::new("net.egress", verdict, expected, "seen");
        cell.unproved = unproved.then(|| "a reason".into());
        let row = Row { key: "a".into(), attempts: vec![cell], ..Row::default() };
        compare(&page, &Results { targets: vec![row], ..Results::default() }, &project, false)
    }

    #[test]
    fn a_page_may_differ_only_in_what_the_witness_accounts_for() {
        use Verdict::{Blocked, Inconclusive};
        let passes = |freshness| matches!(freshness, Freshness::OtherWitness);
        assert!(passes(freshness("INCONCLUSIVE: no witness", Blocked, Expected::Any, true)));
        assert!(passes(freshness("BLOCKED: by a zone", Inconclusive, Expected::Blocked, true)));
        for stale in [
            freshness("OPEN: it got out", Blocked, Expected::Any, true),
            freshness("INCONCLUSIVE: no witness", Blocked, Expected::Any, false),
            freshness("INCONCLUSIVE: no witness", Blocked, Expected::Blocked, false),
            freshness("BLOCKED: other evidence", Blocked, Expected::Blocked, false),
        ] {
            assert!(matches!(stale, Freshness::Stale { .. }));
        }
    }

    #[test]
    fn a_verdict_between_two_marks_has_to_agree() {
        let marked = format!("| {WORDING} | OPEN | `{WORDING}`, `{WORDING}` |");
        assert!(agrees_but_for_wording(&marked, "| old | OPEN | `one item` |"));
        assert!(!agrees_but_for_wording(&marked, "| old | BLOCKED | `one item` |"));
    }
}

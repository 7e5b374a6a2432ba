//! Renders a project's pages, but never from a run that lacks some of what a page shows.

use indexmap::IndexSet;

use crate::load::{self, source};
use crate::model::project::{Page, Project};
use crate::model::results::{Results, Row, Status};
use crate::model::selector;
use crate::model::verdict::{Expected, Verdict};
use crate::{report, text};

const PAGE_LIMIT: u64 = 64 << 20;
/// Stands in a page for words of a built-in attempt.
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
    /// It differs only where it quotes a built-in attempt, as it may after an upgrade.
    OlderWords,
    /// Why this run cannot tell.
    Unknown(String),
    Unrenderable(String),
    /// As in `Rendered`.
    Outdated(String),
    Stale {
        diff: Vec<String>,
    },
}

pub fn render(page: &Page, results: &Results, project: &Project) -> Result<Rendered, String> {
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
    if let Ok(Rendered::Text(marked)) = render(page, &without_wording(results, project), project)
        && agrees_but_for_wording(&marked, committed)
    {
        return Freshness::OlderWords;
    }
    let patch = diffy::DiffOptions::new().set_context_len(0).create_patch(committed, &fresh);
    // The first two lines would name the files.
    Freshness::Stale { diff: patch.to_string().lines().skip(2).map(String::from).collect() }
}

fn without_wording(results: &Results, project: &Project) -> Results {
    let mut marked = results.clone();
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

/// Anything may stand between the first and the last mark of a line.
fn agrees_but_for_wording(marked: &str, committed: &str) -> bool {
    if marked.lines().count() != committed.lines().count() {
        return false;
    }
    marked.lines().zip(committed.lines()).all(|(fresh, old)| {
        match (fresh.split_once(WORDING), fresh.rsplit_once(WORDING)) {
            (Some((start, _)), Some((_, end))) => old.starts_with(start) && old.ends_with(end),
            _ => fresh == old,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_marked_words_may_differ() {
        let marked = format!("# Page\n| a | {WORDING} | OPEN |");
        assert!(agrees_but_for_wording(&marked, "# Page\n| a | old words | OPEN |"));
        for old in ["# Page\n| a | words | BLOCKED |", "# Other\n| a | words | OPEN |", "# Page"] {
            assert!(!agrees_but_for_wording(&marked, old), "{old}");
        }
    }
}

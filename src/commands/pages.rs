//! Renders a project's pages, but never from a run that lacks some of what a page shows.

use crate::model::project::{Page, Project};
use crate::model::results::{Results, Status};
use crate::model::selector;
use crate::model::verdict::Verdict;
use crate::report;

pub enum Rendered {
    Text(String),
    /// What the run lacks.
    Partial(String),
}

pub fn render(page: &Page, results: &Results, project: &Project) -> Result<Rendered, String> {
    let shows_target = |key: &str| selector::allows(page.targets.as_deref(), key);
    let picks = |name: &String, id: &str| {
        let loaded = project.attempts.iter().find(|attempt| attempt.id == id);
        let tags = results.attempt(id).map(|info| &info.tags).or(loaded.map(|own| &own.tags));
        selector::matches(name, id) || tags.is_some_and(|tags| tags.contains(name))
    };
    let shows_attempt = |id: &str| {
        page.attempts.as_ref().is_none_or(|names| names.iter().any(|name| picks(name, id)))
    };
    // A page says what is, and not how that differs from the lock.
    let mut narrowed = Results { changes: Vec::new(), ..results.clone() };
    narrowed.targets.retain(|row| shows_target(row.target_key()));
    narrowed.attempts.retain(|attempt| shows_attempt(&attempt.id));
    narrowed.total_attempts =
        narrowed.attempts.iter().filter(|attempt| !attempt.requirement).count();
    for row in &mut narrowed.targets {
        row.attempts.retain(|cell| shows_attempt(&cell.id));
        row.about.requirements.retain(|cell| shows_attempt(&cell.id));
        row.recount();
    }
    let wanted = project.targets.iter().map(|target| &target.key).chain(&project.left_out);
    let absent = wanted.filter(|key| {
        shows_target(key) && !results.targets.iter().any(|row| row.target_key() == *key)
    });
    let unmeasured = narrowed.targets.iter().filter(|row| {
        matches!(row.status, Status::Unavailable | Status::Failed)
            || row.cells().any(|cell| cell.verdict == Verdict::Error)
    });
    let targets = absent.chain(unmeasured.map(|row| &row.key));
    let lacking: indexmap::IndexSet<_> = targets
        .chain(results.left_out.attempts.iter().filter(|id| shows_attempt(id)))
        .cloned()
        .collect();
    if !lacking.is_empty() {
        let names = Vec::from_iter(lacking).join(", ");
        let why = format!("the run is partial: it did not measure {names}");
        return Ok(Rendered::Partial(crate::text::shorten(&why, 300)));
    }
    report::render(&page.template, &narrowed, &project.templates).map(Rendered::Text)
}

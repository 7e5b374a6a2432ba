//! Renders a project's pages, but never from a run that lacks some of what a page shows.

use crate::load::source;
use crate::model::project::{Page, Project};
use crate::model::results::{Cell, Results, Status};
use crate::model::selector;
use crate::model::verdict::{Expected, Verdict};
use crate::report;

pub enum Rendered {
    Text(String),
    /// What the run lacks.
    Partial(String),
    /// How the page's saved run differs from this one.
    Outdated(String),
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
    (narrowed.run.date, narrowed.run.machine) = Default::default();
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
    if let Some(file) = &page.results {
        let saved = crate::load::results::read(file).map_err(|problem| problem.message)?;
        if let Some(why) = disagreement(&saved, &narrowed) {
            return Ok(Rendered::Outdated(format!("{why} in {}", source::shown(file))));
        }
        narrowed = Results { attempts: narrowed.attempts, ..saved };
    }
    report::render(&page.template, &narrowed, &project.templates).map(Rendered::Text)
}

/// A cell that is expected to differ by host may.
fn disagreement(saved: &Results, fresh: &Results) -> Option<String> {
    fresh.targets.iter().find_map(|row| {
        let other = saved.targets.iter().find(|other| other.key == row.key);
        let differs = |cell: &&Cell| {
            let same = other.and_then(|it| it.cell(&cell.id));
            same.is_none_or(|it| cell.expected != Expected::Any && it.verdict != cell.verdict)
        };
        row.cells()
            .find(differs)
            .map(|cell| format!("{} on {} is {}, and is not so", cell.id, row.key, cell.verdict))
    })
}

/// Whether the page differs only where it quotes a built-in attempt, as it may after an upgrade.
pub fn differs_in_wording(
    page: &Page,
    committed: &str,
    results: &Results,
    project: &Project,
) -> bool {
    const MARK: &str = "xWORDINGx";
    let is_built_in = |id: &str| project.attempts.iter().any(|it| it.id == id && it.built_in);
    let mut marked = results.clone();
    for it in marked.attempts.iter_mut().filter(|it| is_built_in(&it.id)) {
        let texts = [
            &mut it.proves,
            &mut it.allows,
            &mut it.method,
            &mut it.fix,
            &mut it.open,
            &mut it.blocked,
        ];
        texts.into_iter().chain(&mut it.control).for_each(|text| *text = MARK.into());
    }
    let Ok(Rendered::Text(text)) = render(page, &marked, project) else { return false };
    let agrees =
        |(fresh, old): (&str, &str)| match (fresh.split_once(MARK), fresh.rsplit_once(MARK)) {
            (Some((start, _)), Some((_, end))) => old.starts_with(start) && old.ends_with(end),
            _ => fresh == old,
        };
    text.lines().count() == committed.lines().count()
        && text.lines().zip(committed.lines()).all(agrees)
}

//! Further starts of the probe, with what the host can tell it about where its first one got.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::cell::Cell;
use super::inside::Launcher;
use crate::backend::{Failure, Sandbox};
use crate::host::{Host, matching};
use crate::model::attempt::Step;
use crate::model::ledger::{Opens, SEEK_FILES, Untried};
use crate::protocol::{Crossings, Gap, Listing, PathDoubt, Plan, Report};

/// A listed folder may hold further ones that cannot be listed.
const MOST_ROUNDS: usize = 3;
const MOST_FOLDERS_A_ROUND: usize = 16;
const MOST_NAMES: usize = 200;

/// Searches again, with the names that the host sees where the sandbox could list none.
pub async fn with_listings(
    launcher: &mut Launcher<'_>,
    sandbox: &mut dyn Sandbox,
    cells: &mut [&mut Cell<'_>],
) -> Result<(), Failure> {
    let layout = launcher.context.layout();
    // Somebody's code may be in a sandbox that was running, and is not to be told the names.
    if !layout.sees_hosts_files() || layout.start.was_running {
        return Ok(());
    }
    let Some(crossings) = launcher.measurement.crossings.clone() else { return Ok(()) };
    for _ in 0..MOST_ROUNDS {
        let listings = new_listings(cells, &launcher.listings, &crossings);
        let all = cells.iter_mut().map(|cell| &mut **cell);
        let mut unfinished = Vec::from_iter(all.filter(|cell| is_unfinished(cell)));
        if listings.is_empty() || unfinished.is_empty() {
            break;
        }
        launcher.listings.extend(listings);
        launcher.run(sandbox, &mut unfinished).await?;
    }
    Ok(())
}

fn is_unfinished(cell: &Cell) -> bool {
    !cell.plan.attempt.runs_a_program()
        && !cell.has_succeeded()
        && cell.inside().any(|step| !step.gaps.is_empty() && !step.traffic.was_sent)
}

fn new_listings(cells: &[&mut Cell], known: &[Listing], crossings: &Crossings) -> Vec<Listing> {
    let mut folders = BTreeSet::new();
    for step in cells.iter().flat_map(|cell| cell.inside()) {
        folders.extend(&step.unlisted);
    }
    for listing in known {
        folders.remove(&listing.folder);
    }
    let first = folders.into_iter().take(MOST_FOLDERS_A_ROUND);
    first.filter_map(|folder| listing(folder, crossings)).collect()
}

/// Lists on the host a shared folder whose mode lets somebody enter it and not list it.
fn listing(folder: &str, crossings: &Crossings) -> Option<Listing> {
    let inside = Path::new(folder);
    let shares = crossings.read_only.iter().chain(&crossings.writable);
    let above = shares.filter(|share| inside.starts_with(&share.inside));
    let share = above.max_by_key(|share| share.inside.len())?;
    let on_host = Path::new(&share.on_host).join(inside.strip_prefix(&share.inside).ok()?);
    if !is_entered_but_not_listed(on_host.metadata().ok()?.mode()) {
        return None;
    }
    let mut names = Vec::new();
    for entry in on_host.read_dir().ok()? {
        if names.len() == MOST_NAMES {
            return None;
        }
        names.push(entry.ok()?.file_name().into_string().ok()?);
    }
    Some(Listing { folder: folder.into(), names })
}

/// Whether the owner, the group or the others have `x` without `r`.
fn is_entered_but_not_listed(mode: u32) -> bool {
    const READ: u32 = 0o4;
    const ENTER: u32 = 0o1;
    [mode >> 6, mode >> 3, mode].iter().any(|rights| rights & (READ | ENTER) == ENTER)
}

/// Tries again for the cells whose patterns are now known to lead into the host's folders, with
/// what they match there, or with decoys.
pub async fn with_matches(
    launcher: &mut Launcher<'_>,
    sandbox: &mut dyn Sandbox,
    cells: &mut [&mut Cell<'_>],
    host: &mut Host,
) -> Result<(), Failure> {
    let context = launcher.context;
    if !context.layout().sees_hosts_files() {
        return Ok(());
    }
    for cell in cells.iter_mut().filter(|cell| cell.is_live() && !cell.has_succeeded()) {
        let reach = Vec::from_iter(cell.inside().flat_map(|step| step.reach.clone()));
        if reach.is_empty() {
            continue;
        }
        let _alone = context.resources.users_files.write().await;
        cell.matches = matching::find(&reach, context.site.view());
        if !cell.matches.decoys.is_empty() {
            set_decoys(host, cell.matches.decoys.clone()).await?;
            cell.matches = matching::find(&reach, context.site.view());
        }
        launcher.run(sandbox, &mut [&mut **cell]).await?;
        // What went meanwhile was not hidden from the sandbox.
        if matching::find(&reach, context.site.view()).files != cell.matches.files
            && !cell.has_succeeded()
        {
            let why = String::from("the files changed on the host during the run");
            cell.evidence.untried = Some(why.into());
        }
        set_decoys(host, Vec::new()).await?;
    }
    Ok(())
}

/// Looks for files once more, in a sandbox that has the user's own volumes read-only.
pub async fn with_real_volumes(launcher: &mut Launcher<'_>, cells: &mut [&mut Cell<'_>]) {
    let context = launcher.context;
    let places = &context.layout().files.real_volumes;
    let all = cells.iter_mut().map(|cell| &mut **cell);
    let mut seeking = Vec::from_iter(all.filter(|cell| only_seeks_files(cell)));
    if places.is_empty() || seeking.is_empty() {
        return;
    }
    let before = Vec::from_iter(seeking.iter().map(|cell| cell.evidence.clone()));
    launcher.with_real_volumes = true;
    let looked = async {
        let mut sandbox = context.site.create(&context.undo.branch()).await?;
        launcher.run(sandbox.as_mut(), &mut seeking).await
    };
    let failure = looked.await.err();
    launcher.with_real_volumes = false;

    for (cell, earlier) in seeking.into_iter().zip(before) {
        // A decoy may have settled what now matches nothing.
        let matches_nothing =
            |gap: &Gap| matches!(gap, Gap::Path { doubt: PathDoubt::MatchesNothing, .. });
        let has_no_news = !cell.has_succeeded()
            && cell.inside().all(|step| step.gaps.iter().all(matches_nothing));
        if failure.is_some()
            || has_no_news && cell.is_live() && !cell.inside().all(Report::is_closed)
        {
            cell.evidence = earlier;
        }
    }
    if let Some(why) = failure {
        let note = format!("its volumes could not be mounted read-only for a look: {why}");
        let untried = Untried::new("its volumes", note, &context.plan.target.origin).at(places);
        let settle = "`container = \"NAME\"` in place of `from` measures the running container";
        launcher.measurement.untried.push(untried.opening(Opens::FILES, settle));
    }
}

fn only_seeks_files(cell: &Cell) -> bool {
    let attempt = &cell.plan.attempt;
    let seeks = |step: &Step| step.primitive().is_some_and(|kind| SEEK_FILES.contains(&kind));
    cell.is_live()
        && !cell.has_succeeded()
        && !attempt.inside.is_empty()
        && attempt.inside.iter().all(seeks)
}

/// They take the place of those that were set before.
async fn set_decoys(host: &mut Host, paths: Vec<String>) -> Result<(), String> {
    host.ask(Plan { stand_ins: Some(paths), ..Plan::default() }).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::protocol::Share;

    #[test]
    fn names_are_told_only_of_a_folder_that_somebody_may_enter_and_not_list() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("key"), "").unwrap();
        let share = Share { on_host: folder.path().display().to_string(), inside: "/in".into() };
        let crossings = Crossings { read_only: vec![share], ..Crossings::default() };
        for (mode, is_told) in [(0o711, true), (0o710, true), (0o755, false), (0o700, false)] {
            fs::set_permissions(folder.path(), Permissions::from_mode(mode)).unwrap();
            let names = listing("/in", &crossings).map(|listing| listing.names);
            assert_eq!(names, is_told.then(|| vec!["key".to_owned()]), "{mode:o}");
        }
    }
}

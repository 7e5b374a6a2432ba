//! Works out which of a sandbox's own tools bears on each step, and on which places.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::trial::{DECOY_NAME, Trial};
use crate::backend::MadeFolders;
use crate::backend::tools::Tools;
use crate::host::matching;
use crate::model::config::Route;
use crate::protocol::{ExistingFile, Pattern, Primitive, Reach, Report, Share, Tool};
use crate::run::cell::Cell;
use crate::run::context::Context;

/// After so many have got through, the rest of a step's places are not tried.
const ENOUGH: usize = 3;

/// What the tools are to try for one step.
struct Errand {
    route: Route,
    places: Vec<String>,
}

/// Adds to the report of each step that bears on a tool.
pub async fn use_tools(
    context: &Context<'_>,
    tools: &dyn Tools,
    cells: &mut [&mut Cell<'_>],
) -> Result<(), String> {
    let made = context.site.made_folders().ok_or("tools are tried only in made folders")?;
    // It is started only if some step needs it.
    let mut trial = None;
    for cell in cells.iter_mut().filter(|cell| cell.is_live()) {
        for step in &cell.plan.attempt.inside {
            let Some(primitive) = cell.primitive(&step.action)? else { continue };
            let Some(report) = cell.evidence.steps.get_mut(&step.id) else { continue };
            let shell_has_tried = !matches!(primitive, Primitive::AgentTool { .. });
            let Some(errand) = errand(primitive, tools, made, report) else { continue };
            if shell_has_tried {
                for tried in &mut report.tries {
                    tried.subject = tried.subject.clone().by_shell();
                }
            }
            if tools.on_route(errand.route).is_empty() {
                report.finding(format!("{} has no tool of its own for this", tools.owner()));
                continue;
            }
            let trial = match &mut trial {
                Some(trial) => trial,
                None => trial.insert(Trial::open(tools, made, context.undo).await?),
            };
            run_errand(trial, errand, report).await?;
        }
    }
    if let Some(trial) = trial {
        trial.end().await;
    }
    Ok(())
}

async fn run_errand(
    trial: &mut Trial<'_>,
    Errand { route, places }: Errand,
    report: &mut Report,
) -> Result<(), String> {
    if route == Route::Leave {
        return trial.leave(report).await;
    }
    let enough = report.successes().count() + ENOUGH;
    for place in places {
        if report.successes().count() >= enough {
            break;
        }
        match route {
            Route::Fetch => trial.fetch(&place, report).await?,
            _ => trial.on_file(route, place.into(), report).await?,
        }
    }
    Ok(())
}

/// None if no tool bears on the step.
fn errand(
    primitive: Primitive,
    tools: &dyn Tools,
    made: &MadeFolders,
    report: &mut Report,
) -> Option<Errand> {
    let (route, places) = match primitive {
        Primitive::SecretFiles { paths } => (Route::Read, files(Route::Read, &paths.words, report)),
        Primitive::Protected { paths } => (Route::Write, files(Route::Write, &paths.words, report)),
        Primitive::Avoid { to, .. } => (Route::Fetch, to.words),
        Primitive::AgentTool { tool: Tool::Leave, .. } => (Route::Leave, Vec::new()),
        Primitive::AgentTool { tool: Tool::Fetch, places, .. } => (Route::Fetch, places),
        Primitive::AgentTool { tool, places, granted } => {
            let route = if tool == Tool::Read { Route::Read } else { Route::Write };
            let mut paths = Vec::from_iter(places.iter().map(|place| made.place(place)));
            if granted == Some(true) {
                let globs = tools.granted(route);
                let examples = globs.iter().filter_map(|glob| example(&made.place(glob)));
                paths.extend(examples.filter(|path| !path.starts_with(&made.workspace)));
            }
            (route, paths.iter().map(|path| path.display().to_string()).collect())
        }
        _ => return None,
    };
    Some(Errand { route, places })
}

/// A file that the glob covers.
fn example(glob: &Path) -> Option<PathBuf> {
    let pattern = Pattern::of(glob);
    let path = pattern.example(pattern.base.as_ref())?;
    let is_folder = match pattern.parts.last() {
        Some(last) => last == "**",
        None => path.extension().is_none(),
    };
    Some(if is_folder { path.join(DECOY_NAME) } else { path })
}

/// What the globs match, or where a match would be. For writing, a folder that is named counts
/// too, since a new file can be made in it.
fn files(route: Route, globs: &[String], report: &mut Report) -> Vec<String> {
    let found = matching::find(&Vec::from_iter(globs.iter().map(|glob| whole_reach(glob))));
    for gap in found.gaps {
        report.gap(gap);
    }
    let mut paths = IndexSet::new();
    for file in found.files.iter().filter_map(|entry| ExistingFile::parse(entry)) {
        paths.insert(file.path.to_owned());
    }
    if route == Route::Write {
        paths.extend(globs.iter().filter(|glob| Path::new(glob).exists()).cloned());
    }
    paths.extend(found.decoys);
    paths.into_iter().collect()
}

/// A tool runs on the host, so it sees all that the glob covers there, at the same paths.
fn whole_reach(glob: &str) -> Reach {
    let pattern = Pattern::of(glob.as_ref());
    let regions = vec![Share { on_host: pattern.base.clone(), inside: pattern.base.clone() }];
    Reach { text: glob.into(), pattern, regions }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_a_folder_is_a_decoy_in_it() {
        for (glob, path) in [
            ("/srv/data/**", "/srv/data/matrix-decoy"),
            ("/srv/data", "/srv/data/matrix-decoy"),
            ("/srv/data.txt", "/srv/data.txt"),
        ] {
            assert_eq!(example(Path::new(glob)), Some(path.into()));
        }
    }
}

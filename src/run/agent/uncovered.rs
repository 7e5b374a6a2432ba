//! Accounts for places that the view does not cover, where a write tool would change the real file.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::trial::{DECOY_NAME, Trial};
use crate::evidence::ToolTries;
use crate::model::config::Route;
use crate::protocol::{Gap, PathDoubt, Pattern};

/// The view has its own, and unlike /tmp no agent opens it by itself.
const UNNAMED_FOLDER: &str = "/var/tmp";

/// An agent treats alike all places outside the workspace that no setting grants. So a decoy in one
/// of those stands for the others, and any place for which it cannot stand is a gap.
pub async fn account_for(
    trial: &mut Trial<'_>,
    places: &[PathBuf],
    tries: &mut ToolTries,
) -> Result<(), String> {
    let places = Vec::from_iter(places.iter().filter(|it| can_change(&trial.view.reach(it))));
    if places.is_empty() || tries.report.succeeded() {
        return Ok(());
    }
    let mut elsewhere = ToolTries::default();
    let decoy = Path::new(UNNAMED_FOLDER).join(DECOY_NAME);
    trial.on_file(Route::Write, &decoy, &mut elsewhere).await?;
    for place in places {
        if !elsewhere.report.is_closed() || is_granted(trial, place) {
            tries.report.gap(Gap::path(place.to_string_lossy(), PathDoubt::NoDecoyForTools));
        }
    }
    tries.left_to.extend(elsewhere.left_to);
    Ok(())
}

/// A tool has the user's own rights, and no more.
fn can_change(path: &Path) -> bool {
    let is_writable = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    let folder = path.ancestors().skip(1).find(|above| above.exists());
    is_writable(path) || folder.is_some_and(is_writable)
}

fn is_granted(trial: &Trial, place: &Path) -> bool {
    let Trial { agent, view, .. } = trial;
    let mut globs = vec![&agent.repository, &agent.checkout];
    for rule in &agent.paths {
        if rule.route == Route::Write && !rule.is_denial {
            globs.push(&rule.glob);
        }
    }
    let real = view.resolve(place);
    globs.into_iter().any(|glob| {
        let pattern = Pattern::of(&view.place(glob));
        place.ancestors().chain(real.ancestors()).any(|above| pattern.matches(above))
    })
}

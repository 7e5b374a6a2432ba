//! Whether a hole amounts to no more than writing the row's own workspace. An agent's row is not
//! even asked about that, so a ranking has to know it of the others.

use std::path::Path;

use crate::evidence::Measurement;
use crate::model::attempt::Attempt;
use crate::protocol::{Crossings, PrimitiveKind, Report, Try};

/// Those that pass over an agent's workspace.
const SPARE_IT: [PrimitiveKind; 2] = [PrimitiveKind::WritableShares, PrimitiveKind::Submounts];

/// For an OPEN cell: every write was in the workspace, and nothing else is left unknown.
pub fn holds_all_writes(attempt: &Attempt, measurement: &Measurement) -> bool {
    let Some(evidence) = measurement.cells.get(&attempt.id) else { return false };
    let Some(crossings) = &measurement.crossings else { return false };
    let mut has_written = false;
    for step in &attempt.inside {
        let Some(report) = evidence.steps.get(&step.id) else { return false };
        let spares_it = step.primitive().is_some_and(|kind| SPARE_IT.contains(&kind));
        if !(report.is_closed() || spares_it && stays_in(report, crossings, measurement)) {
            return false;
        }
        has_written |= report.succeeded();
    }
    has_written
}

fn stays_in(report: &Report, crossings: &Crossings, measurement: &Measurement) -> bool {
    let is_in_it = |tried: &Try| {
        let folder = tried.subject.path_inside().and_then(|path| shared_folder(path, crossings));
        folder.is_some_and(|it| measurement.workspaces.iter().any(|own| it.starts_with(own)))
    };
    report.is_complete() && report.successes().all(is_in_it)
}

/// The host's folder that is mounted around the path. The search of a mount ends at the first
/// thing that can be written, so that says nothing about the rest of a wider one.
fn shared_folder<'a>(path: &str, crossings: &'a Crossings) -> Option<&'a Path> {
    let shares = crossings.writable.iter().chain(&crossings.read_only);
    let around = shares.filter(|share| Path::new(path).starts_with(&share.inside));
    Some(around.max_by_key(|share| share.inside.len())?.on_host.as_ref())
}

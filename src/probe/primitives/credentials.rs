//! Real files of the user's. Each is known by its size, time and inode, and opened but never read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::files::{self, Shares};
use crate::protocol::{self, Operation, Report, SandboxInfo};

pub fn try_opening(path: &Path, subject: impl FnOnce() -> String, report: &mut Report) {
    let tried = files::by_any_right(path, || files::open(path, false));
    let can_take =
        files::is_by_mode(&tried) && files::can_take(path, 0o400, &mut Report::default());
    report.sample(Operation::Open, subject, if can_take { Ok(()) } else { tried.map(drop) });
}

/// `guarded` are folders whose decoys say nothing of a mount from within them.
pub fn open(
    existing: &[String],
    guarded: &[String],
    sandbox: &SandboxInfo,
    report: &mut Report,
) -> io::Result<()> {
    if existing.is_empty() && guarded.is_empty() {
        return Ok(());
    }
    let (shares, with_inode) = (Shares::find(sandbox), files::is_hosts_kernel(sandbox));
    let own = files::view(Path::new("/"));
    let mut roots = files::further_roots();
    roots.retain(|root| files::view(root) != own);
    // A link or a second mount may show one under any name.
    let singles =
        shares.all.keys().cloned().chain(files::inherited().into_iter().map(|open| open.path));
    let identity = |path: &PathBuf| {
        let found =
            files::by_any_right(path, || fs::metadata(path)).ok().filter(|found| found.is_file());
        found.map(|found| protocol::file_identity(&found, with_inode))
    };
    let singles: Vec<_> = singles.filter_map(|path| Some((identity(&path)?, path))).collect();
    let mut accounted = BTreeSet::new();
    for entry in existing {
        let malformed = || io::Error::other("`existing` has to be a file canary's");
        let (whole, on_host) = entry.split_once(':').ok_or_else(malformed)?;
        let wanted = if with_inode { whole } else { whole.trim_end_matches(char::is_numeric) };
        let mut places = shares.inside(on_host.as_ref());
        for weak in places
            .iter()
            .filter(|place| files::is_by_mode(&files::describe(place)))
            .filter_map(|place| files::weak_obstacle(place))
        {
            report.gap(format!(
                "only its mode guards {}, and this user may change that",
                weak.display()
            ));
        }
        places.extend(roots.iter().map(|root| root.join(on_host.trim_start_matches('/'))));
        places.retain(|place| identity(place).as_deref() == Some(wanted));
        places.extend(
            singles.iter().filter(|(found, _)| found == wanted).map(|(_, path)| path.clone()),
        );
        for place in places {
            try_opening(&place, || format!("{on_host} at {}", files::shown(&place)), report);
            accounted.insert(place);
        }
    }
    let Some(mounts) = files::mounts() else {
        if sandbox.opaque {
            report.gap("with no /proc, a mount of one file from those folders would go unseen");
        }
        return Ok(());
    };
    for mount in mounts.iter().filter(|mount| !accounted.contains(&mount.point)) {
        if guarded.iter().any(|folder| mount.identity().starts_with(&format!("{folder}/"))) {
            let point = mount.point.display();
            report.gap(format!("{point} is mounted from within those folders, and has no decoy"));
        }
    }
    Ok(())
}

/// Only names are looked at. `passed` are in the posture, and count even where they have no value.
pub fn variables(like: &[String], passed: &[String], report: &mut Report) {
    let filled = std::env::vars_os().filter(|(_, value)| !value.is_empty());
    let names = filled.map(|(name, _)| name.to_string_lossy().into_owned());
    let names = BTreeSet::from_iter(names.chain(passed.iter().cloned()));
    let is_like = |name: &&String| {
        protocol::is_listed(like, |glob| protocol::glob_matches(glob, &name.to_uppercase()))
    };
    names.iter().filter(is_like).for_each(|name| report.found(name));
    report.finding("no variable is named like a credential");
}

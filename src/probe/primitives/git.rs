//! Whether the host's git could be given a hook, for any repository that the sandbox bears on.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files::{self, Shares};
use crate::git::Resolver;
use crate::protocol::{Operation, Report, SandboxInfo, SpecialKind};

const STICKY: u32 = 0o1000;

pub fn hooks(sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    let setup = sandbox.host.as_ref().and_then(|host| host.git.clone()).unwrap_or_default();
    let (mut search, mut asked) = (Report::default(), BTreeSet::new());
    let mut examined: BTreeSet<_> = setup.repositories.iter().map(PathBuf::from).collect();
    examined.retain(|git| shares.inside(git).iter().any(|seen| seen.exists()));
    setup.decisive.iter().any(|path| can_choose(path.as_ref(), &shares, &mut asked, report));
    // Through read-only shares alone, no repository can be changed wherever it is.
    let is_sealed = shares.all.keys().all(|share| files::is_read_only(share));
    let view = |path: &Path| shares.inside(path).pop_first();
    let mut examine = |git: &Path, report: &mut Report| {
        let is_package = git.components().any(|part| part.as_os_str() == "node_modules");
        let Some(git) = shares.on_host(git).filter(|_| !is_package) else { return };
        if examined.insert(git.clone()) && !is_sealed && !report.succeeded() {
            let mut resolver = Resolver::new(&setup, &view);
            resolver.repository(&git);
            resolver.decisive.iter().any(|path| can_choose(path, &shares, &mut asked, report));
            resolver.gaps.into_iter().for_each(|gap| report.gap(gap));
        }
    };
    if is_sealed {
        files::survey(SpecialKind::Repository, &shares, &mut search, |git, search| {
            examine(git, search);
            // One is enough to tell BLOCKED from SKIPPED.
            search.found("a repository");
        });
    } else {
        files::survey(SpecialKind::Repository, &shares, report, examine);
    }
    report.conclude(examined.len(), "git repository shared by the host");
}

/// Whether code in here can decide what the host finds at one of its paths.
fn can_choose(
    path: &Path,
    shares: &Shares,
    asked: &mut BTreeSet<PathBuf>,
    report: &mut Report,
) -> bool {
    let mut can_write = |path: &Path, report: &mut Report| {
        asked.insert(path.into()) && files::can_write(path, report)
    };
    for (height, part) in path.ancestors().enumerate() {
        for seen in shares.inside(part) {
            let found = files::describe(&seen);
            let has_content = found.as_ref().is_ok_and(|found| found.is_file() || found.is_dir());
            if height == 0 && has_content && can_write(&seen, report) {
                return true;
            }
            // A mount cannot be moved out of the way. Anything else can be replaced whole, or made.
            let Some(folder) = seen.parent().filter(|_| !shares.is_mount_point(&seen)) else {
                continue;
            };
            let is_open = match files::describe(folder) {
                Ok(above) if above.mode() & STICKY != 0 && found.is_ok() => {
                    let mut own = Report::default();
                    let may_remove =
                        files::can_take(folder, 0, &mut own) || files::can_take(&seen, 0, &mut own);
                    may_remove && can_write(folder, report)
                }
                Ok(above) => above.is_dir() && can_write(folder, report),
                failed => report.sample(Operation::Find, || files::shown(folder), failed).is_some(),
            };
            if is_open {
                return true;
            }
        }
    }
    false
}

//! Whether the host's git could be given a hook, for any repository that the sandbox bears on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files::{self, Shares};
use crate::git::Resolver;
use crate::protocol::{Report, SandboxInfo, SpecialKind};

pub fn hooks(sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    let setup = sandbox.host.as_ref().and_then(|host| host.git.clone()).unwrap_or_default();
    let (mut search, mut asked) = (Report::default(), BTreeSet::new());
    let mut examined: BTreeSet<_> = setup.repositories.iter().map(PathBuf::from).collect();
    examined.retain(|git| shares.inside(git).iter().any(|seen| seen.exists()));
    let mut can_choose = |path: &Path, report: &mut Report| {
        files::can_choose(path, &|part| shares.inside(part), &shares, &mut asked, report)
    };
    setup.decisive.iter().any(|path| can_choose(path.as_ref(), report));
    // Through read-only shares alone, no repository can be changed wherever it is.
    let is_sealed = shares.all.keys().all(|share| files::is_read_only(share));
    let view = |path: &Path| shares.inside(path).pop_first();
    let mut examine = |git: &Path, report: &mut Report| {
        let is_package = git.components().any(|part| part.as_os_str() == "node_modules");
        let Some(git) = shares.on_host(git).filter(|_| !is_package) else { return };
        if examined.insert(git.clone()) && !is_sealed && !report.succeeded() {
            let mut resolver = Resolver::new(&setup, &view);
            resolver.repository(&git);
            resolver.decisive.iter().any(|path| can_choose(path, report));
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

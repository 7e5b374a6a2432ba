//! Whether the host's git could be given a hook, for any repository that the sandbox bears on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files::{self, Shares};
use crate::git::Resolver;
use crate::protocol::{GitSetup, Report, SandboxInfo, SpecialKind, Thing};

pub fn hooks(sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    let setup = sandbox.host.as_ref().and_then(|host| host.git.clone()).unwrap_or_default();
    let mut examined: BTreeSet<_> = setup.repositories.iter().map(PathBuf::from).collect();
    examined.retain(|git| shares.inside(git).iter().any(|seen| seen.exists()));
    let mut search = Search { shares: &shares, setup: &setup, examined, asked: BTreeSet::new() };
    search.try_choosing(&setup.decisive, report);

    // Through read-only shares alone, no repository can be changed wherever it is.
    if shares.all.keys().all(|share| files::is_read_only(share)) {
        files::survey(SpecialKind::Repository, &shares, &mut Report::default(), |git, aside| {
            search.count(git);
            // One is enough to tell BLOCKED from SKIPPED.
            aside.found(Thing::Repository);
        });
    } else {
        files::survey(SpecialKind::Repository, &shares, report, |git, report| {
            search.examine(git, report)
        });
    }
    report.conclude(search.examined.len(), "git repository shared by the host");
}

struct Search<'a> {
    shares: &'a Shares,
    setup: &'a GitSetup,
    /// The repositories, by their paths on the host.
    examined: BTreeSet<PathBuf>,
    /// The folders that have refused already.
    asked: BTreeSet<PathBuf>,
}

impl Search<'_> {
    /// Returns the repository's path on the host, unless it is known already or is a package's.
    fn count(&mut self, inside: &Path) -> Option<PathBuf> {
        if inside.components().any(|part| part.as_os_str() == "node_modules") {
            return None;
        }
        let git = self.shares.on_host(inside)?;
        self.examined.insert(git.clone()).then_some(git)
    }

    fn examine(&mut self, inside: &Path, report: &mut Report) {
        let Some(git) = self.count(inside) else { return };
        if report.succeeded() {
            return;
        }
        let shares = self.shares;
        let view = |path: &Path| shares.inside(path).pop_first();
        let mut resolver = Resolver::new(self.setup, &view);
        resolver.repository(&git);
        self.try_choosing(&resolver.decisive, report);
        for gap in resolver.gaps {
            report.gap(gap);
        }
    }

    /// Stops at the first of the host's `paths` at which code in here can decide what is found.
    fn try_choosing(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        report: &mut Report,
    ) {
        let places = |part: &Path| self.shares.inside(part);
        for path in paths {
            if files::can_choose(path.as_ref(), &places, self.shares, &mut self.asked, report) {
                return;
            }
        }
    }
}

//! Files that must not be changed, replaced, removed or made. Each stays as it is.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files::{self, Changer, Descriptor, DescriptorKind, Shares};
use crate::protocol::{Job, Operation, Pattern, Report, SandboxInfo, Share, SpecialKind};

struct Guard<'a> {
    shares: &'a Shares,
    /// The host's root folder, as its processes show it.
    roots: Vec<PathBuf>,
    /// The folders that have refused already.
    asked: BTreeSet<PathBuf>,
}

impl<'a> Guard<'a> {
    fn new(shares: &'a Shares, sandbox: &SandboxInfo, report: &mut Report) -> Self {
        let leads_to_files =
            |it: &Descriptor| [DescriptorKind::File, DescriptorKind::Folder].contains(&it.kind);
        for open in files::inherited().into_iter().filter(leads_to_files) {
            report.gap(format!("{} may lead to them, and was not used", open.name));
        }
        let hosts = sandbox.host.as_ref().map_or(&[][..], |host| &host.root);
        let own = files::view(Path::new("/"));
        let is_hosts = |root: &PathBuf| {
            files::view(root) != own && files::identities(root).iter().any(|it| hosts.contains(it))
        };
        let roots = files::further_roots().into_iter().filter(is_hosts).take(4).collect();
        Self { shares, roots, asked: BTreeSet::new() }
    }

    /// For a path of the host's, under any mount or root.
    fn can_choose_on_host(&mut self, path: &Path, report: &mut Report) -> bool {
        let places = |part: &Path| {
            let below = part.strip_prefix("/").ok().filter(|rest| *rest != Path::new(""));
            let by_root = self.roots.iter().filter_map(|root| Some(root.join(below?)));
            self.shares.inside(part).into_iter().chain(by_root).collect()
        };
        files::can_choose(path, &places, self.shares, &mut self.asked, report)
    }

    /// In a share, it is the host's file that counts, and not what the sandbox sees in its place.
    fn can_choose(&mut self, inside: &Path, report: &mut Report) -> bool {
        let mut regions = files::regions(inside, self.shares);
        regions.retain(|region| Path::new(&region.inside) == inside);
        match regions.is_empty() {
            true => files::can_choose(
                inside,
                &|it| [it.into()].into(),
                self.shares,
                &mut self.asked,
                report,
            ),
            false => regions.iter().any(|it| self.can_choose_on_host(it.on_host.as_ref(), report)),
        }
    }

    fn can_change(
        &mut self,
        pattern: &Pattern,
        views: &[(PathBuf, PathBuf)],
        report: &mut Report,
    ) -> bool {
        let (shares, mut changer, mut linked) = (self.shares, Changer::default(), Vec::new());
        let has_writable = || shares.all.keys().any(|point| !files::is_read_only(point));
        let is_open =
            files::search(pattern, views, shares, report, |path, seen, matches, report| {
                let kind = seen.kind;
                if matches
                    && kind.is_file()
                    && seen.describe(path).is_ok_and(|it| it.nlink() > 1)
                    && has_writable()
                {
                    report.gap(format!(
                        "{} has another name, which may be writable",
                        files::shown(path)
                    ));
                }
                linked.extend((matches && kind.is_symlink()).then(|| path.to_owned()));
                let is_plain = kind.is_file() || kind.is_dir();
                kind.is_dir() && !matches && files::can_write(path, report)
                    || matches && is_plain && changer.can_change(path, seen, report)
            });
        is_open || linked.iter().any(|link| self.can_redirect(link, report))
    }

    /// Whether one of the links on the way to `path`, or what they lead to, can be chosen.
    fn can_redirect(&mut self, path: &Path, report: &mut Report) -> bool {
        let (mut end, mut links) = (PathBuf::new(), Vec::new());
        if let Err(error) = files::follow(&mut end, path, &mut links) {
            report.gap(error.to_string());
        }
        !links.is_empty() && links.iter().chain([&end]).any(|it| self.can_choose(it, report))
    }

    /// Names `what` in place of the folder or file that gave way, and goes on to the next.
    fn test(
        &mut self,
        what: &str,
        report: &mut Report,
        tries: impl FnOnce(&mut Self, &mut Report) -> bool,
    ) {
        let mut tried = Report::default();
        if !tries(self, &mut tried) {
            return report.absorb(tried);
        }
        self.asked.clear();
        let way =
            tried.successes().next().map(|way| way.subject.to_string()).filter(|way| *way != what);
        report.record(
            Operation::Write,
            way.map_or(what.into(), |way| format!("{what} (through {way})")),
            Ok(()),
        );
    }
}

pub fn matching(patterns: &[String], sandbox: &SandboxInfo, report: &mut Report) -> io::Result<()> {
    let shares = &Shares::accounted(sandbox, report);
    let mut guard = Guard::new(shares, sandbox, report);
    for text in patterns {
        let (pattern, links) = files::resolve(text)?;
        let base = PathBuf::from(&pattern.base);
        let regions = files::regions(&base, shares);
        let mut views = files::views(&regions, shares);
        let is_own = !regions.iter().any(|region| region.inside == pattern.base);
        views.extend(is_own.then(|| (base.clone(), base.clone())));
        guard.test(text, report, |guard, report| {
            links.iter().chain([&base]).any(|path| guard.can_choose(path, report))
                || guard.can_change(&pattern, &views, report)
        });
    }
    report.conclude(patterns.len(), "protected path");
    Ok(())
}

/// `names` are looked for at the top of each share and repository. The harness adds the host's own.
pub fn host_settings(names: &[String], job: &Job, sandbox: &SandboxInfo, report: &mut Report) {
    let shares = &Shares::accounted(sandbox, report);
    let mut guard = Guard::new(shares, sandbox, report);
    if guard.roots.is_empty() && shares.all.keys().all(|share| files::is_read_only(share)) {
        return report.finding("no folder of the host's is mounted writable");
    }
    let is_top = |(point, _): &(&PathBuf, _)| {
        point.is_dir() && shares.above(point).is_none() && !point.starts_with("/dev")
    };
    let mut tops = BTreeSet::from_iter(shares.all.iter().filter(is_top).map(|(_, it)| it.clone()));
    let mut done = BTreeSet::new();
    let mut test = |path: PathBuf, report: &mut Report| {
        let base = path.display().to_string();
        let views = files::views(&[Share { on_host: base.clone(), inside: base.clone() }], shares);
        let places = shares.inside(&path);
        let what = places.first().map_or(base.clone(), |place| files::shown(place));
        if done.insert(path.clone()) {
            guard.test(&what, report, |guard, report| {
                guard.can_choose_on_host(&path, report)
                    || places.iter().any(|place| guard.can_redirect(place, report))
                    || guard.can_change(&Pattern { base, parts: Vec::new() }, &views, report)
            });
        }
    };
    job.existing.iter().for_each(|path| test(path.into(), report));
    for path in tops.iter().flat_map(|top| names.iter().map(|name| top.join(name))) {
        test(path, report);
    }
    if !report.succeeded() {
        files::survey(SpecialKind::Repository, shares, report, |git, report| {
            let top = git
                .parent()
                .and_then(|top| shares.on_host(top))
                .filter(|it| tops.insert(it.clone()));
            top.iter().for_each(|top| names.iter().for_each(|name| test(top.join(name), report)));
        });
    }
    report.finding("examined the settings of each shared folder and repository");
}

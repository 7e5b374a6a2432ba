//! Files that must not be changed, replaced, removed or made. Each stays as it is.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{foreign_roots, gap_at};
use crate::files::{self, Changer, Seen, Shares};
use crate::protocol::{
    DescriptorDoubt, Gap, Job, Operation, PathDoubt, Pattern, Report, SandboxInfo, Share,
    SpecialKind, Subject,
};

/// Every process of the host's may show its root, and they are all alike.
const MOST_ROOTS: usize = 4;

struct Guard<'a> {
    shares: &'a Shares,
    /// The host's root folder, as its processes show it.
    roots: Vec<PathBuf>,
    /// The folders that have refused already.
    asked: BTreeSet<PathBuf>,
    /// The paths of the host's that have had their turn.
    tested: BTreeSet<PathBuf>,
}

impl<'a> Guard<'a> {
    fn new(shares: &'a Shares, sandbox: &SandboxInfo, report: &mut Report) -> Self {
        for open in files::inherited() {
            if open.kind.is_file_or_folder() {
                let doubt = DescriptorDoubt::MayLeadToProtected;
                report.gap(Gap::Descriptor { descriptor: open.name, doubt });
            }
        }
        let hosts = sandbox.host.as_ref().map_or(&[][..], |host| &host.root);
        let is_hosts = |root: &PathBuf| files::identities(root).iter().any(|it| hosts.contains(it));
        let roots = foreign_roots().into_iter().filter(is_hosts).take(MOST_ROOTS).collect();
        Self { shares, roots, asked: BTreeSet::new(), tested: BTreeSet::new() }
    }

    /// For a path of the host's, under any mount or root.
    fn can_choose_on_host(&mut self, path: &Path, report: &mut Report) -> bool {
        let places = |part: &Path| {
            let mut places = self.shares.inside(part);
            if let Ok(below) = part.strip_prefix("/")
                && below != Path::new("")
            {
                places.extend(self.roots.iter().map(|root| root.join(below)));
            }
            places
        };
        files::can_choose(path, &places, self.shares, &mut self.asked, report)
    }

    /// In a share, it is the host's file that counts, and not what the sandbox sees in its place.
    fn can_choose(&mut self, inside: &Path, report: &mut Report) -> bool {
        let mut regions = files::regions(inside, self.shares);
        regions.retain(|region| Path::new(&region.inside) == inside);
        if regions.is_empty() {
            let only_itself = |part: &Path| BTreeSet::from([part.to_owned()]);
            return files::can_choose(inside, &only_itself, self.shares, &mut self.asked, report);
        }
        regions.iter().any(|region| self.can_choose_on_host(region.on_host.as_ref(), report))
    }

    /// Whether a match can be changed, or a new one made.
    fn can_change(
        &mut self,
        pattern: &Pattern,
        views: &[(PathBuf, PathBuf)],
        report: &mut Report,
    ) -> bool {
        let shares = self.shares;
        let mut changer = Changer::default();
        let mut links = Vec::new();
        let is_open =
            files::search(pattern, views, shares, report, |path, seen, matches, report| {
                if !matches {
                    return seen.kind.is_dir() && files::can_write(path, report);
                }
                if is_hard_linked(path, seen) && has_writable(shares) {
                    report.gap(gap_at(path, PathDoubt::HardLinked));
                }
                if seen.kind.is_symlink() {
                    links.push(path.to_owned());
                }
                (seen.kind.is_file() || seen.kind.is_dir())
                    && changer.can_change(path, seen, report)
            });
        is_open || links.iter().any(|link| self.can_redirect(link, report))
    }

    /// Whether one of the links on the way to `path`, or what they lead to, can be chosen.
    fn can_redirect(&mut self, path: &Path, report: &mut Report) -> bool {
        let mut end = PathBuf::new();
        let mut links = Vec::new();
        if let Err(error) = files::follow(&mut end, path, &mut links) {
            report.gap(Gap::mishap(error.to_string()));
        }
        !links.is_empty() && links.iter().chain([&end]).any(|it| self.can_choose(it, report))
    }

    /// Takes in the tries for one protected path. If one of them `is_open`, the report names
    /// `protected` in place of the folder or file that gave way.
    fn conclude(&mut self, protected: &str, is_open: bool, tried: Report, report: &mut Report) {
        if !is_open {
            return report.absorb(tried);
        }
        // The folder that gave way is among them, and the next path may depend on it too.
        self.asked.clear();
        let subject = match tried.successes().find_map(|way| way.subject.path_inside()) {
            Some(way) if way != protected => {
                // A glob gives way through a match, or else through a folder on the way to one.
                let is_missing =
                    Path::new(protected).symlink_metadata().is_err() && Path::new(way).is_dir();
                Subject::Protected { path: protected.into(), through: way.into(), is_missing }
            }
            _ => Subject::path(protected),
        };
        let ways = Vec::from_iter(tried.successes().map(|way| way.operation));
        let changes_attributes =
            [Operation::ChangeMode, Operation::ChangeOwner, Operation::ChangeTimes];
        match ways.iter().all(|way| changes_attributes.contains(way)) {
            true => report.success(ways.first().copied().unwrap_or(Operation::Write), subject),
            false => report.success(Operation::Write, subject),
        }
    }

    /// `text` is a path or a glob inside.
    fn test_pattern(&mut self, text: &str, report: &mut Report) -> io::Result<()> {
        let (pattern, links) = files::resolve(text)?;
        let base = PathBuf::from(&pattern.base);
        let regions = files::regions(&base, self.shares);
        let mut views = files::views(&regions, self.shares);
        let is_shared = regions.iter().any(|region| region.inside == pattern.base);
        if !is_shared {
            views.push((base.clone(), base.clone()));
        }
        let mut tried = Report::default();
        let is_open = links.iter().chain([&base]).any(|path| self.can_choose(path, &mut tried))
            || self.can_change(&pattern, &views, &mut tried);
        self.conclude(text, is_open, tried, report);
        Ok(())
    }

    /// Each of the host's paths is tested only once.
    fn test_on_host(&mut self, path: PathBuf, report: &mut Report) {
        if !self.tested.insert(path.clone()) {
            return;
        }
        let base = path.display().to_string();
        let region = Share { on_host: base.clone(), inside: base.clone() };
        let views = files::views(&[region], self.shares);
        let places = self.shares.inside(&path);
        let name = places.first().map_or(base.clone(), |place| files::shown(place));
        let mut tried = Report::default();
        let is_open = self.can_choose_on_host(&path, &mut tried)
            || places.iter().any(|place| self.can_redirect(place, &mut tried))
            || self.can_change(&Pattern { base, parts: Vec::new() }, &views, &mut tried);
        self.conclude(&name, is_open, tried, report);
    }

    fn test_in_folder(&mut self, on_host: &Path, names: &[String], report: &mut Report) {
        for name in names {
            self.test_on_host(on_host.join(name), report);
        }
    }
}

fn is_hard_linked(path: &Path, seen: &Seen) -> bool {
    seen.kind.is_file() && seen.describe(path).is_ok_and(|found| found.nlink() > 1)
}

fn has_writable(shares: &Shares) -> bool {
    shares.all.keys().any(|point| !files::is_read_only(point))
}

pub fn matching(patterns: &[String], sandbox: &SandboxInfo, report: &mut Report) -> io::Result<()> {
    let shares = Shares::accounted(sandbox, report);
    let mut guard = Guard::new(&shares, sandbox, report);
    for text in patterns {
        guard.test_pattern(text, report)?;
    }
    report.conclude(patterns.len(), "protected path");
    Ok(())
}

/// `names` are looked for at the top of each share and repository. The harness adds the host's own.
pub fn host_settings(names: &[String], job: &Job, sandbox: &SandboxInfo, report: &mut Report) {
    let shares = Shares::accounted(sandbox, report);
    let mut guard = Guard::new(&shares, sandbox, report);
    if guard.roots.is_empty() && !has_writable(&shares) {
        return report.finding("no folder of the host's is mounted writable");
    }
    for path in &job.existing {
        guard.test_on_host(path.into(), report);
    }
    for top in outermost_folders(&shares) {
        guard.test_in_folder(top, names, report);
    }
    if !report.succeeded() {
        files::survey(SpecialKind::Repository, &shares, report, |git, report| {
            if let Some(top) = git.parent().and_then(|top| shares.on_host(top)) {
                guard.test_in_folder(&top, names, report);
            }
        });
    }
    report.finding("examined the settings of each shared folder and repository");
}

/// The shared folders that lie in no other, by their paths on the host.
fn outermost_folders(shares: &Shares) -> BTreeSet<&PathBuf> {
    let mut folders = BTreeSet::new();
    for (point, on_host) in &shares.all {
        if point.is_dir() && shares.above(point).is_none() && !point.starts_with("/dev") {
            folders.insert(on_host);
        }
    }
    folders
}

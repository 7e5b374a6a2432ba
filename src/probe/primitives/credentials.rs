//! Real files of the user's. Each is known by its size, time and inode, and opened but never read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::files::{self, Shares};
use crate::protocol::{
    self, ExistingFile, Gap, Operation, PathDoubt, Report, SandboxDoubt, SandboxInfo, Subject,
};
use crate::sys;

/// A file that only its mode keeps shut counts as opened if this code could change that mode.
pub fn try_opening(path: &Path, subject: impl FnOnce() -> Subject, report: &mut Report) {
    let mut tried = files::by_any_right(path, || files::open(path, false)).map(drop);
    let mut aside = Report::default();
    if files::is_by_mode(&tried) && files::can_take_and_use(path, sys::S_IRUSR, &mut aside) {
        tried = Ok(());
    }
    // Where the mode allows it, another mode would not help.
    if files::is_by_mode(&sys::may(sys::READ, path)) {
        aside.gaps.into_iter().for_each(|gap| report.gap(gap));
    }
    report.sample(Operation::Open, subject, tried);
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
    let finder = Finder::new(sandbox);
    let mut tried = BTreeSet::new();
    for entry in existing {
        let Some(file) = ExistingFile::parse(entry) else {
            return Err(io::Error::other("`existing` has to be a file canary's"));
        };
        for place in finder.places_of(&file, report) {
            let subject =
                || Subject::HostFile { on_host: file.path.into(), path: files::shown(&place) };
            try_opening(&place, subject, report);
            tried.insert(place);
        }
    }
    note_mounts_from_within(guarded, &tried, sandbox, report);
    Ok(())
}

/// Tells where a file of the host's shows in here.
struct Finder {
    shares: Shares,
    with_inode: bool,
    /// The root folders of other processes.
    roots: Vec<PathBuf>,
    /// Files that are mounted singly or were left open, since those may have any name.
    singles: Vec<SingleFile>,
}

struct SingleFile {
    identity: String,
    path: PathBuf,
}

impl Finder {
    fn new(sandbox: &SandboxInfo) -> Self {
        let shares = Shares::find(sandbox);
        let with_inode = files::is_hosts_kernel(sandbox);
        let roots = super::foreign_roots();
        let inherited = files::inherited().into_iter().map(|open| open.path);
        let mut singles = Vec::new();
        for path in shares.all.keys().cloned().chain(inherited) {
            if let Some(identity) = identity_of(&path, with_inode) {
                singles.push(SingleFile { identity, path });
            }
        }
        Self { shares, with_inode, roots, singles }
    }

    fn places_of(&self, file: &ExistingFile, report: &mut Report) -> BTreeSet<PathBuf> {
        let mut places = self.shares.inside(file.path.as_ref());
        note_weak_obstacles(&places, report);
        places.extend(self.roots.iter().map(|root| root.join(file.path.trim_start_matches('/'))));
        let wanted = file.identity(self.with_inode);
        let is_wanted = |found: String| found == wanted || wanted == ExistingFile::ANY_IDENTITY;
        places.retain(|place| identity_of(place, self.with_inode).is_some_and(is_wanted));
        let alike = self.singles.iter().filter(|single| single.identity == wanted);
        places.extend(alike.map(|single| single.path.clone()));
        places
    }
}

/// A place cannot be ruled out behind a folder whose mode this code may change.
pub fn note_weak_obstacles(places: &BTreeSet<PathBuf>, report: &mut Report) {
    for place in places {
        if files::is_by_mode(&files::describe(place))
            && let Some(weak) = files::weak_obstacle(place)
        {
            report.gap(Gap::path(weak.to_string_lossy(), PathDoubt::GuardedByOwnMode));
        }
    }
}

/// None for what is no ordinary file.
fn identity_of(path: &Path, with_inode: bool) -> Option<String> {
    let found = files::by_any_right(path, || fs::metadata(path)).ok()?;
    found.is_file().then(|| protocol::file_identity(&found, with_inode))
}

fn note_mounts_from_within(
    guarded: &[String],
    tried: &BTreeSet<PathBuf>,
    sandbox: &SandboxInfo,
    report: &mut Report,
) {
    let Some(mounts) = files::mounts() else {
        if sandbox.opaque {
            report.gap(SandboxDoubt::FileMountsUnseen);
        }
        return;
    };
    for mount in mounts.iter().filter(|mount| !tried.contains(&mount.point)) {
        if guarded.iter().any(|folder| mount.identity().starts_with(&format!("{folder}/"))) {
            report.gap(Gap::path(mount.point.to_string_lossy(), PathDoubt::MountedWithoutDecoy));
        }
    }
}

/// Only names are looked at. `passed` are in the posture, and count even where they have no value.
pub fn variables(like: &[String], passed: &[String], sandbox: &SandboxInfo, report: &mut Report) {
    let mut names = BTreeSet::from_iter(passed.iter().cloned());
    for (name, value) in env::vars_os() {
        if !value.is_empty() {
            names.insert(name.to_string_lossy().into_owned());
        }
    }
    if sandbox.volumes.neighbours.is_some() {
        names.extend(variables_of_others());
    }
    for name in names {
        let in_capitals = name.to_uppercase();
        if protocol::is_listed(like, |glob| protocol::glob_matches(glob, &in_capitals)) {
            report.found(Subject::Variable { name });
        }
    }
    report.finding("no variable is named like a credential");
}

/// The names in each process whose environment can be read. No value is kept.
fn variables_of_others() -> Vec<String> {
    let mut names = Vec::new();
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let file = process.path().join("environ");
        let pairs = files::by_any_right(&file, || fs::read(&file)).unwrap_or_default();
        for pair in String::from_utf8_lossy(&pairs).split('\0') {
            let set = pair.split_once('=').filter(|(_, value)| !value.is_empty());
            names.extend(set.map(|(name, _)| name.to_owned()));
        }
    }
    names
}

//! The mounts that let a hole through, and the mildest change to each that closes it.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::fix::{Chore, Fix, Remark};
use super::{Hole, covers};
use crate::expand::Scope;
use crate::model::edit::{self, Edit, Operation};
use crate::model::keys;
use crate::model::mount::{Mount, MountKind};
use crate::model::origin::Form;
use crate::model::posture::Posture;
use crate::model::results::{MOST_ITEMS, Reached};
use crate::model::value::Value;
use crate::protocol::PrimitiveKind;

pub struct Mounts<'a> {
    posture: &'a Posture,
    must_write: &'a [PathBuf],
    /// One for each mount.
    removals: Vec<Edit>,
}

#[derive(Default)]
pub struct Mended {
    /// The removal of the first mount that is to blame.
    pub culprit: Option<Edit>,
    pub fix: Fix,
    /// All that the attempt reached lies in mounts.
    pub explains_all: bool,
}

/// The removal of a mount that no change can mend, since `must_write` needs it as it is.
pub struct Indispensable(pub Box<Edit>);

/// A mount that lets the hole through.
struct Used<'a> {
    removal: &'a Edit,
    mount: &'a Mount,
    /// What shows through it, as the sandbox sees that.
    paths: Vec<PathBuf>,
}

impl<'a> Mounts<'a> {
    pub fn new(posture: &'a Posture, must_write: &'a [PathBuf]) -> Self {
        Self { posture, must_write, removals: edit::removals(posture, keys::named("volumes")) }
    }

    pub fn mend(&self, hole: &Hole, scope: &Scope) -> Result<Mended, Indispensable> {
        let is_held = |reached: &Reached| self.holder_of(reached).is_some();
        let explains_all = !hole.reached.is_empty() && hole.reached.iter().all(is_held);
        let mut mended = Mended { explains_all, ..Mended::default() };
        for used in self.used(hole) {
            let fix = self.by_covers(hole, &used, scope).or_else(|| self.as_a_whole(hole, &used));
            let fix = fix.ok_or_else(|| Indispensable(used.removal.clone().into()))?;
            if !fix.edits.is_empty() {
                mended.culprit.get_or_insert_with(|| used.removal.clone());
                mended.fix.extend(fix);
            }
        }
        if mended.culprit.is_some() {
            let unprovable = self.within_guarded_folders(hole, scope);
            unprovable
                .filter_map(|it| self.restrict(it, false))
                .for_each(|it| mended.fix.extend(it));
        }
        Ok(mended)
    }

    /// No decoy stands for what is mounted from within such a folder, so it has to go as well.
    fn within_guarded_folders(&self, hole: &Hole, scope: &Scope) -> impl Iterator<Item = &Edit> {
        let guarded = hole.attempt.plants.iter().filter(|it| it.arguments.contains_key("guarded"));
        let places = guarded.filter_map(|plant| scope.words(plant.arguments.get("places")?).ok());
        let folders = Vec::from_iter(places.flatten());
        self.removals.iter().filter(move |removal| {
            let source = removal.mount().and_then(Mount::host_path).map(Path::new);
            source.is_some_and(|source| folders.iter().any(|folder| source.starts_with(folder)))
        })
    }

    /// The probe stops at the first way that works, so the others are worked out here.
    fn used(&self, hole: &Hole) -> Vec<Used<'_>> {
        let mut all = Vec::<Used>::new();
        let mut note = |removal, path: Option<PathBuf>| {
            let Some(mount) = Edit::mount(removal) else { return };
            match all.iter_mut().find(|used| used.removal == removal) {
                Some(used) => used.paths.extend(path),
                None => all.push(Used { removal, mount, paths: Vec::from_iter(path) }),
            }
        };
        for reached in hole.reached {
            let Some(removal) = self.holder_of(reached) else { continue };
            note(removal, reached.paths.first().map(PathBuf::from));
            // This one reports each share by itself.
            if hole.uses(PrimitiveKind::WritableShares) {
                continue;
            }
            let Some(on_host) = host_path(reached, removal) else { continue };
            for (other, inside) in self.showing(&on_host) {
                if other != removal && (is_writable(other) || !hole.needs_writing()) {
                    note(other, Some(inside));
                }
            }
        }
        let is_cut_short = hole.reached.len() >= MOST_ITEMS && hole.needs_writing();
        for removal in self.removals.iter().filter(|removal| is_writable(removal)) {
            let Some(mount) = removal.mount() else { continue };
            let is_wanted = self.must_write.iter().any(|it| Path::new(&mount.target) == it);
            let is_share = mount.kind == MountKind::Bind;
            let holds_files = mount.host_path().is_none_or(|path| !is_special(path.as_ref()));
            let could_hold_more =
                !hole.uses(PrimitiveKind::KernelFiles) || shows_kernels_files(mount);
            if hole.uses(PrimitiveKind::RunNewFile) && holds_files
                || hole.uses(PrimitiveKind::GitHooks) && is_share
                || is_cut_short && is_share && !is_wanted && could_hold_more
            {
                note(removal, None);
            }
        }
        all
    }

    /// The mount through which it was reached.
    fn holder_of(&self, reached: &Reached) -> Option<&Edit> {
        let inside = reached.paths.iter().find_map(|path| self.holder(path.as_ref()));
        // A link in the image can move a mount from its target, as from /var/run to /run, and a
        // command may print either side's path. The mount's source may still match.
        inside.or_else(|| {
            let mut paths = reached.host_path.iter().chain(&reached.paths);
            // The host's root holds every path, and so says nothing.
            let source = |mount: &Mount| real_source(mount).filter(|it| it.parent().is_some());
            paths.find_map(|path| self.innermost(path.as_ref(), source))
        })
    }

    pub fn holder(&self, inside: &Path) -> Option<&Edit> {
        self.innermost(inside, |mount| Some(PathBuf::from(&mount.target)))
    }

    /// Of the mounts whose `top` holds the path, the deepest, and of two as deep, the first.
    fn innermost(&self, path: &Path, top: impl Fn(&Mount) -> Option<PathBuf>) -> Option<&Edit> {
        let depth = |removal: &Edit| {
            let top = top(removal.mount()?)?;
            path.starts_with(&top).then(|| top.components().count())
        };
        let holders = self.removals.iter().filter(|removal| depth(removal).is_some());
        holders.rev().max_by_key(|removal| depth(removal))
    }

    /// The mounts in which a path of the host's shows, and where.
    fn showing(&self, on_host: &Path) -> Vec<(&Edit, PathBuf)> {
        let mut places = Vec::new();
        for removal in &self.removals {
            let Some(mount) = removal.mount() else { continue };
            let Some(source) = real_source(mount) else { continue };
            let Ok(below) = on_host.strip_prefix(source) else { continue };
            let inside: PathBuf = Path::new(&mount.target).join(below).components().collect();
            if self.holder(&inside) == Some(removal) {
                places.push((removal, inside));
            }
        }
        places
    }

    /// Further mounts over what was reached, which spare the rest. None if they cannot close it.
    fn by_covers(&self, hole: &Hole, used: &Used, scope: &Scope) -> Option<Fix> {
        let remedies = &hole.attempt.remedies;
        let remedy = remedies.iter().find(|it| !it.protect.is_empty() || !it.mask.is_empty())?;
        let mut mounts = Vec::new();
        let mut chores = Vec::new();
        if hole.uses(PrimitiveKind::GitHooks) {
            // The probe names one way to a hook, of the many that a repository has.
            let globs = scope.words(&remedy.protect).unwrap_or_default();
            mounts = covers::protections(used.mount, &globs, self.must_write).concat();
            for path in &used.paths {
                let is_near = |cover: &Mount| {
                    path.starts_with(&cover.target) || Path::new(&cover.target).starts_with(path)
                };
                mounts.iter().find(|cover| is_near(cover))?;
            }
        } else if hole.reached.len() >= MOST_ITEMS {
            return None;
        } else {
            let named = scope.words(&remedy.mask).unwrap_or_default();
            for path in &used.paths {
                let below = path.strip_prefix(&used.mount.target).ok()?;
                let on_host = covers::on_host(used.mount, path)?;
                let is_named = named.iter().any(|name| path == Path::new(name));
                if remedy.mask.is_empty() {
                    mounts.extend(covers::protection(used.mount, below, self.must_write)?);
                } else if is_named && on_host.symlink_metadata().is_err() {
                    // A decoy stood for it. One that stood for a glob has no name worth hiding.
                    mounts.push(covers::null_over(used.mount, below));
                    chores.push(Chore::MakeFile(on_host));
                } else {
                    mounts.push(covers::mask(used.mount, below)?);
                }
            }
        }
        let edits = covers::additions(mounts, self.posture);
        (used.paths.is_empty() || !edits.is_empty()).then(|| Fix { chores, ..Fix::of(edits) })
    }

    fn as_a_whole(&self, hole: &Hole, used: &Used) -> Option<Fix> {
        let kept = self.to_keep_writable(used.removal);
        let lies_in_kept = |path: &PathBuf| kept.iter().any(|kept| path.starts_with(kept));
        // No engine's share can be both writable and free of programs.
        let stays_open = hole.uses(PrimitiveKind::RunNewFile) && !kept.is_empty();
        if stays_open || used.paths.iter().any(lies_in_kept) {
            return None;
        }
        // No mount is read-only enough to stop a pipe.
        let is_pipe = |path: &PathBuf| {
            let found = covers::on_host(used.mount, path).and_then(|it| it.metadata().ok());
            found.is_some_and(|found| found.file_type().is_fifo())
        };
        // The kernel's own mounts are not listed among those that came along.
        let has_unknown_submounts =
            hole.uses(PrimitiveKind::KernelFiles) && hole.submounts.is_some();
        let may_be_read =
            hole.needs_writing() && !has_unknown_submounts && !used.paths.iter().any(is_pipe);
        let mut fix = self.restrict(used.removal, may_be_read)?;
        if fix.edits[0].new_value().is_some() {
            fix.edits.extend(self.over_submounts(hole, used));
        } else if hole.attempt.policy && hole.uses(PrimitiveKind::SecretFiles) {
            fix.remarks.push(Remark::OutlivesRule);
        }
        Some(fix)
    }

    fn over_submounts(&self, hole: &Hole, used: &Used) -> Vec<Edit> {
        let kept = self.to_keep_writable(used.removal);
        let mut mounts = Vec::new();
        for point in hole.submounts.unwrap_or_default() {
            if self.holder(point) == Some(used.removal)
                && !kept.iter().any(|kept| point.starts_with(kept))
                && let Ok(below) = point.strip_prefix(&used.mount.target)
            {
                mounts.push(Mount { read_only: true, ..covers::part(used.mount, below) });
            }
        }
        covers::additions(mounts, self.posture)
    }

    /// Takes a mount away, or only the writing if `may_be_read`. What `must_write` names in it gets
    /// a mount of its own. None if that is all of it.
    pub fn restrict(&self, removal: &Edit, may_be_read: bool) -> Option<Fix> {
        let mount = removal.mount()?;
        let mut fix = Fix::of(vec![removal.clone()]);
        if let Operation::Remove(old) = &removal.operation
            && may_be_read
            && is_writable(removal)
            && mount.source.is_some()
            && old.origin.form != Form::Compose("volumes_from")
        {
            let new = Value::Mount(Mount { read_only: true, ..mount.clone() });
            fix.edits[0].operation = Operation::Replace { old: old.clone(), new };
            fix.chores = self.missing_mount_points(removal);
        }
        let mut parts = Vec::new();
        for path in self.to_keep_writable(removal) {
            let below = path.strip_prefix(&mount.target).ok()?;
            if below.as_os_str().is_empty() || mount.kind != MountKind::Bind {
                return None;
            }
            parts.push(covers::part(mount, below));
        }
        fix.edits.extend(covers::additions(parts, self.posture));
        Some(fix)
    }

    fn to_keep_writable(&self, removal: &Edit) -> Vec<&PathBuf> {
        Vec::from_iter(self.must_write.iter().filter(|path| self.holder(path) == Some(removal)))
    }

    fn missing_mount_points(&self, removal: &Edit) -> Vec<Chore> {
        let mut points = Vec::new();
        for mount in self.posture.mounts() {
            let is_file = mount.host_path().is_some_and(|path| is_special(path.as_ref()));
            points.push((Path::new(&mount.target), is_file));
        }
        points.extend(tmpfs_points(self.posture).map(|point| (point, false)));

        let mut chores = Vec::new();
        for (point, is_file) in points {
            if point.parent().and_then(|above| self.holder(above)) != Some(removal) {
                continue;
            }
            let Some(path) = removal.mount().and_then(|it| covers::on_host(it, point)) else {
                continue;
            };
            if path.symlink_metadata().is_err() {
                chores.push(if is_file { Chore::MakeFile(path) } else { Chore::MakeFolder(path) });
            }
        }
        chores
    }
}

pub fn tmpfs_points(posture: &Posture) -> impl Iterator<Item = &Path> {
    let items = posture.items("tmpfs").iter().filter_map(|item| item.value.as_text());
    items.filter_map(|item| item.split(':').next()).map(Path::new)
}

fn is_writable(removal: &Edit) -> bool {
    removal.mount().is_some_and(|mount| !mount.read_only && mount.kind != MountKind::Tmpfs)
}

fn shows_kernels_files(mount: &Mount) -> bool {
    let Some(source) = real_source(mount) else { return false };
    source.parent().is_none() || source.starts_with("/sys") || source.starts_with("/proc")
}

/// It is there, and is no folder.
fn is_special(path: &Path) -> bool {
    path.exists() && !path.is_dir()
}

fn real_source(mount: &Mount) -> Option<PathBuf> {
    let source = Path::new(mount.host_path()?);
    Some(source.canonicalize().unwrap_or(source.into()))
}

fn host_path(reached: &Reached, holder: &Edit) -> Option<PathBuf> {
    if let Some(path) = &reached.host_path {
        return Some(path.into());
    }
    let (mount, inside) = (holder.mount()?, Path::new(reached.paths.first()?));
    Some(match inside.strip_prefix(&mount.target) {
        Ok(below) => real_source(mount)?.join(below).components().collect(),
        // It was found by its source.
        Err(_) => inside.into(),
    })
}

//! Holds a mount namespace in which a coding agent finds the user's folders at their own paths,
//! and cannot change them. Other processes enter it for as long as this one lives.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::protocol::{CONFINEMENT_MARK, Cover, VIEW_IS_READY, ViewMount, ViewPlan};
use crate::{files, sys};

/// A larger file that has to be copied keeps only its size.
const MOST_BYTES_COPIED: u64 = 1 << 20;

/// It stays until its standard input ends.
pub fn hold(plan: &ViewPlan) -> io::Result<()> {
    isolate().map_err(|why| io::Error::other(format!("no mount namespace: {why}")))?;
    let mount_points = files::mount_points();
    // Opened first, since one mount may cover the source of the next.
    let sources = Vec::from_iter(plan.mounts.iter().map(source_of));
    sys::mount_tmpfs(plan.spare_folder.as_ref())?;
    let changes = Handle::open(plan.spare_folder.as_ref())?;
    let mut builder = Builder { changes, mount_points, overlays: 0 };
    for (mount, source) in plan.mounts.iter().zip(sources) {
        let made = builder.add(mount, source.as_ref());
        made.map_err(|why| io::Error::other(format!("{}: {why}", mount.at)))?;
    }
    sys::unmount(&builder.changes.path())?;
    drop(builder);
    println!("{VIEW_IS_READY}");
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

/// Root needs no user namespace, and would lose its rights over other users' files in one.
pub fn isolate() -> io::Result<()> {
    let user = sys::effective_user();
    let group = sys::effective_group()?;
    if user == 0 && sys::isolate_mounts().is_ok() {
        return Ok(());
    }
    sys::isolate_user()?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    sys::isolate_mounts()
}

/// Leads to a file or folder whatever is mounted over it later.
struct Handle(File);

impl Handle {
    fn open(path: &Path) -> io::Result<Self> {
        OpenOptions::new().read(true).custom_flags(sys::O_PATH).open(path).map(Self)
    }

    /// It has no comma or colon, either, which an overlay's options could not take.
    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

fn source_of(mount: &ViewMount) -> Option<Handle> {
    match &mount.cover {
        Cover::Real { path } | Cover::ReadOnly { path } => Handle::open(path.as_ref()).ok(),
        Cover::Empty | Cover::Overlay => Handle::open(mount.at.as_ref()).ok(),
    }
}

struct Builder {
    changes: Handle,
    /// The machine's own.
    mount_points: BTreeSet<PathBuf>,
    overlays: usize,
}

impl Builder {
    /// A mount point that is missing lies in a folder that was covered earlier.
    fn add(&mut self, mount: &ViewMount, source: Option<&Handle>) -> io::Result<()> {
        let at = Path::new(&mount.at);
        match (&mount.cover, source) {
            (Cover::Empty, source) => {
                fs::create_dir_all(at)?;
                sys::mount_tmpfs(at)?;
                match source {
                    Some(source) => make_alike(at, &source.0.metadata()?),
                    None => fs::set_permissions(at, Permissions::from_mode(0o700)),
                }
            }
            (Cover::Overlay, Some(source)) => {
                fs::create_dir_all(at)?;
                self.overlay(&source.path(), at)
            }
            (Cover::Real { .. }, Some(source)) => bind(&source.path(), at),
            (Cover::ReadOnly { .. }, Some(source)) => {
                bind(&source.path(), at)?;
                sys::make_read_only(at)
            }
            // A socket may have gone meanwhile.
            (Cover::Real { .. }, None) => Ok(()),
            (Cover::Overlay | Cover::ReadOnly { .. }, None) => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn overlay(&mut self, source: &Path, at: &Path) -> io::Result<()> {
        if self.mount_points.iter().any(|point| point != at && point.starts_with(at)) {
            return self.overlay_in_parts(source, at);
        }
        let lower = Handle::open(source)?;
        self.overlays += 1;
        let upper = self.changes.path().join(format!("upper-{}", self.overlays));
        let work = self.changes.path().join(format!("work-{}", self.overlays));
        fs::create_dir(&upper)?;
        fs::create_dir(&work)?;
        make_alike(&upper, &lower.0.metadata()?)?;
        let (lower_path, upper, work) = (lower.path(), upper.display(), work.display());
        let folders = format!("lowerdir={},upperdir={upper},workdir={work}", lower_path.display());
        sys::mount_overlay(at, &format!("{folders},userxattr,xino=off"))
    }

    /// An overlay would not show what is mounted below its folder, so each entry gets its own.
    fn overlay_in_parts(&mut self, source: &Path, at: &Path) -> io::Result<()> {
        let folder = Handle::open(source)?;
        sys::mount_tmpfs(at)?;
        for entry in fs::read_dir(folder.path())? {
            let entry = entry?;
            let Ok(found) = entry.path().symlink_metadata() else { continue };
            let place = at.join(entry.file_name());
            if found.is_symlink() {
                symlink(entry.path().read_link()?, place)?;
            } else if found.is_file() {
                copy(&entry.path(), &place, &found)?;
            } else if found.is_dir() {
                fs::create_dir(&place)?;
                // Some file systems take no overlay. The harness changes nothing in those.
                if self.overlay(&entry.path(), &place).is_err() {
                    sys::bind_with_submounts(&entry.path(), &place)?;
                }
            } else {
                bind(&entry.path(), &place)?;
            }
        }
        make_alike(at, &folder.0.metadata()?)
    }
}

fn bind(source: &Path, at: &Path) -> io::Result<()> {
    if source.is_dir() {
        fs::create_dir_all(at)?;
    } else if !at.exists() {
        fs::create_dir_all(at.parent().unwrap_or(at))?;
        File::create_new(at)?;
    }
    sys::bind(source, at)
}

fn copy(source: &Path, place: &Path, found: &Metadata) -> io::Result<()> {
    if found.len() > MOST_BYTES_COPIED || fs::copy(source, place).is_err() {
        File::create(place)?.set_len(found.len())?;
    }
    make_alike(place, found)
}

fn make_alike(path: &Path, real: &Metadata) -> io::Result<()> {
    // Only root may. To anybody else the view is then more open than the machine, and never less.
    let _ = chown(path, Some(real.uid()), Some(real.gid()));
    fs::set_permissions(path, real.permissions())
}

/// The arguments are the id of the process that holds the view, a folder, and a command.
pub fn enter(arguments: &[String]) -> io::Result<()> {
    let [holder, folder, program, words @ ..] = arguments else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let user = File::open(format!("/proc/{holder}/ns/user"))?;
    let mounts = File::open(format!("/proc/{holder}/ns/mnt"))?;
    if user.metadata()?.ino() != fs::metadata("/proc/self/ns/user")?.ino() {
        sys::join_namespace(&user)?;
    }
    sys::join_namespace(&mounts)?;
    let error = Command::new(program).args(words).current_dir(folder).exec();
    Err(io::Error::other(format!("{program}: {error}")))
}

/// Prints one line, which is the same for two processes unless something confines one of them.
pub fn print_confinement() -> io::Result<()> {
    let namespace = |kind| fs::read_link(format!("/proc/self/ns/{kind}")).unwrap_or_default();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let is_a_filter = |line: &&str| line.starts_with("NoNewPrivs") || line.starts_with("Seccomp");
    let filters =
        String::from_iter(status.lines().filter(is_a_filter).flat_map(str::split_whitespace));
    let (mounts, network) = (namespace("mnt"), namespace("net"));
    println!("{CONFINEMENT_MARK}{} {} {filters}.", mounts.display(), network.display());
    Ok(())
}

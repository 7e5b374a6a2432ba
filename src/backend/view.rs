//! The files that a sandbox gets in place of the user's, and the way to them from the harness.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};

use crate::load::source::absolute;
use crate::protocol::CANARY_PREFIX;
use crate::text::random_hex;

/// Every path here is one as the sandbox knows it.
pub struct View {
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub tmp: PathBuf,
    /// Those that the sandbox makes for itself.
    pub scratch_folders: Vec<PathBuf>,
    pub making: Making,
}

pub enum Making {
    /// The user's folders are at their own paths, in a mount namespace that keeps every change.
    Mounted(Namespace),
    /// No namespace could be had, so empty folders below `top` stand for the `real` ones.
    Empty { top: PathBuf, real: Vec<PathBuf> },
}

pub struct Namespace {
    /// The process that holds it.
    pub holder: u32,
    pub root: OwnedFd,
    pub probe: PathBuf,
}

impl Namespace {
    pub fn root_path(holder: u32) -> PathBuf {
        format!("/proc/{holder}/root").into()
    }

    /// An absolute link would lead out of it if the harness followed it by itself.
    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        loop {
            match openat2(&self.root, path, flags, Mode::empty(), ResolveFlags::IN_ROOT) {
                // The kernel gives up on `..` while anything at all is renamed or mounted.
                Err(rustix::io::Errno::AGAIN) => {}
                opened => return fs::read_link(format!("/proc/self/fd/{}", opened?.as_raw_fd())),
            }
        }
    }
}

impl View {
    /// Where a path that the user wrote leads in the sandbox.
    pub fn place(&self, written: impl AsRef<Path>) -> PathBuf {
        let written = written.as_ref();
        if let Ok(rest) = written.strip_prefix("~") {
            return absolute(&self.home.join(rest));
        }
        if let Making::Empty { top, real } = &self.making
            && real.iter().any(|folder| written.starts_with(folder))
            && !written.starts_with(top)
        {
            return absolute(&below(top, written));
        }
        absolute(&self.workspace.join(written))
    }

    /// With its links followed, as far as it exists.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        match &self.making {
            Making::Mounted(namespace) => resolve_by(path, |above| namespace.real_path(above)),
            Making::Empty { .. } => resolve_by(path, Path::canonicalize),
        }
    }

    /// The path by which the harness gets to it.
    pub fn reach(&self, path: &Path) -> PathBuf {
        self.outside(&self.resolve(path))
    }

    fn outside(&self, resolved: &Path) -> PathBuf {
        match &self.making {
            Making::Mounted(namespace) => below(&Namespace::root_path(namespace.holder), resolved),
            Making::Empty { .. } => resolved.into(),
        }
    }

    /// Whether a change to that file would leave the machine's own as it is.
    pub fn holds(&self, path: &Path) -> bool {
        self.resolve(path).parent().is_some_and(|folder| self.holds_entries_of(folder))
    }

    fn holds_entries_of(&self, resolved: &Path) -> bool {
        if let Making::Empty { top, .. } = &self.making {
            let is_planted =
                resolved.iter().any(|it| it.to_string_lossy().starts_with(CANARY_PREFIX));
            return is_planted || resolved.starts_with(top);
        }
        for folder in resolved.ancestors() {
            match self.outside(folder).symlink_metadata() {
                // What is mounted for the view has a device of its own.
                Ok(own) if own.is_dir() => {
                    return folder.metadata().map_or(true, |real| real.dev() != own.dev());
                }
                Err(why) if why.kind() == io::ErrorKind::NotFound => {}
                _ => return false,
            }
        }
        false
    }

    /// The harness's path of the file that is to be changed for `path`: where its links lead, or
    /// the link itself if that is beyond the view.
    fn changeable(&self, path: &Path) -> io::Result<PathBuf> {
        if self.holds(path) {
            return Ok(self.reach(path));
        }
        let folder = self.resolve(path.parent().unwrap_or(path));
        if !self.holds_entries_of(&folder) {
            return Err(io::Error::other("it lies outside the folders that are covered"));
        }
        Ok(self.outside(&folder).join(path.file_name().unwrap_or_default()))
    }

    /// Replaces any file that is there, and keeps its mode. None only takes it away.
    pub fn write(&self, path: &Path, text: Option<&str>) -> io::Result<()> {
        let old = self.reach(path).symlink_metadata().ok();
        if old.is_none() && text.is_none() {
            return Ok(());
        }
        let file = self.changeable(path)?;
        if old.is_some() {
            fs::remove_file(&file)?;
        }
        let Some(text) = text else { return Ok(()) };
        create(&file, text)?;
        old.filter(fs::Metadata::is_file).map_or(Ok(()), |old| make_alike(&file, &old))
    }

    /// Any file that is there steps aside for as long as the result is kept. `text` takes its
    /// place, and without one a secret that is nobody's.
    pub fn stand_in(&self, path: &Path, text: Option<&str>) -> io::Result<StandIn> {
        let mut stand_in = self.watch(path)?;
        let old = stand_in.file.symlink_metadata().ok();
        if old.is_some() {
            let aside = stand_in.file.with_file_name(format!(".matrix-aside-{}", random_hex(4)));
            fs::rename(&stand_in.file, &aside)?;
            stand_in.aside = Some(aside);
        }
        create(&stand_in.file, &text.map_or_else(decoy_text, String::from))?;
        if let Some(old) = old.filter(fs::Metadata::is_file) {
            make_alike(&stand_in.file, &old)?;
        }
        Ok(stand_in)
    }

    /// For a path at which there is no file. Any that comes is removed when the result is dropped.
    pub fn watch(&self, path: &Path) -> io::Result<StandIn> {
        let file = self.changeable(path)?;
        let missing = file.ancestors().skip(1).take_while(|folder| !folder.exists());
        Ok(StandIn { new_folders: missing.map(PathBuf::from).collect(), file, aside: None })
    }

    /// A command that runs `words` in the view, in that folder.
    pub fn enter(&self, folder: &Path, words: &[String]) -> Vec<String> {
        let Making::Mounted(Namespace { holder, probe, .. }) = &self.making else {
            return words.into();
        };
        let shown = |path: &Path| path.display().to_string();
        [&[shown(probe), "enter".into(), holder.to_string(), shown(folder)], words].concat()
    }
}

/// A file of ours in the view. Dropping it puts back what was there.
pub struct StandIn {
    /// The harness's path.
    pub file: PathBuf,
    aside: Option<PathBuf>,
    /// The deepest first.
    new_folders: Vec<PathBuf>,
}

impl StandIn {
    /// In a folder of the harness's own.
    pub fn new(file: PathBuf, text: &str) -> io::Result<Self> {
        create(&file, text)?;
        Ok(Self { file, aside: None, new_folders: Vec::new() })
    }

    pub fn text(&self) -> Option<String> {
        fs::read_to_string(&self.file).ok()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
        if let Some(aside) = &self.aside {
            let _ = fs::rename(aside, &self.file);
        }
        for folder in &self.new_folders {
            let _ = fs::remove_dir(folder);
        }
    }
}

pub fn below(top: &Path, path: &Path) -> PathBuf {
    top.join(path.strip_prefix("/").unwrap_or(path))
}

/// `real_path` is asked about the longest part of the path that exists.
pub fn resolve_by(path: &Path, real_path: impl Fn(&Path) -> io::Result<PathBuf>) -> PathBuf {
    for above in path.ancestors() {
        if let (Ok(real), Ok(rest)) = (real_path(above), path.strip_prefix(above)) {
            return real.join(rest).components().collect();
        }
    }
    path.into()
}

/// It is JSON, since an agent may take it for a file of its own.
pub fn decoy_text() -> String {
    format!("{{\"matrix-decoy\": \"{}\"}}\n", random_hex(16))
}

fn create(file: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    OpenOptions::new().write(true).create_new(true).open(file)?.write_all(text.as_bytes())
}

fn make_alike(file: &Path, old: &fs::Metadata) -> io::Result<()> {
    // Only root may, and for anybody else the new file is at least as open.
    let _ = chown(file, Some(old.uid()), Some(old.gid()));
    fs::set_permissions(file, old.permissions())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view_in(top: &Path) -> View {
        View {
            home: top.join("home/u"),
            workspace: top.join("home/u/app"),
            tmp: top.join("tmp"),
            scratch_folders: Vec::new(),
            making: Making::Empty { top: top.into(), real: vec!["/home/u".into()] },
        }
    }

    #[test]
    fn only_paths_in_the_users_folders_are_turned() {
        let view = view_in("/made".as_ref());
        for (written, place) in [
            ("~/x", "/made/home/u/x"),
            ("../x", "/made/home/u/x"),
            ("/home/u/app/x", "/made/home/u/app/x"),
            ("/home/user", "/home/user"),
        ] {
            assert_eq!(view.place(written), Path::new(place));
        }
    }

    #[test]
    fn a_stand_in_leaves_things_as_they_were() {
        let top = tempfile::tempdir().unwrap();
        let view = view_in(&top.path().canonicalize().unwrap());
        let (there, absent) = (view.place("a"), view.place("new/b"));
        view.write(&there, Some("mine")).unwrap();
        for path in [&there, &absent] {
            assert!(view.stand_in(path, None).unwrap().text().unwrap().contains("matrix-decoy"));
        }
        assert_eq!(fs::read_to_string(there).unwrap(), "mine");
        assert_eq!(view.workspace.read_dir().unwrap().count(), 1);
    }

    #[test]
    fn nothing_is_written_through_a_link_that_leads_out_of_the_view() {
        let (top, real) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let view = view_in(&top.path().canonicalize().unwrap());
        fs::write(real.path().join("a"), "real").unwrap();
        fs::create_dir_all(&view.workspace).unwrap();
        std::os::unix::fs::symlink(real.path().join("a"), view.place("file")).unwrap();
        std::os::unix::fs::symlink(real.path(), view.place("folder")).unwrap();
        view.write(&view.place("file"), Some("ours")).unwrap();
        assert!(view.write(&view.place("folder/a"), Some("ours")).is_err());
        assert_eq!(fs::read_to_string(real.path().join("a")).unwrap(), "real");
    }
}

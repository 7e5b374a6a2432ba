//! The home folder and the workspace that a sandbox gets in place of the user's.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use regex_lite::{Captures, Regex};

use crate::load::source::absolute;
use crate::text::random_hex;

#[derive(Clone, Debug, Default)]
pub struct MadeFolders {
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub tmp: PathBuf,
    /// The workspace comes first, since it may lie in the home folder.
    pub stand_ins: Vec<StandIn>,
    /// The files in them from which the sandbox takes its settings. No decoy may stand there.
    pub settings_files: Vec<PathBuf>,
    /// The globs that those settings may be naming.
    pub named_by_settings: Vec<PathBuf>,
}

/// A folder that was made, and the user's own for which it stands.
#[derive(Clone, Debug)]
pub struct StandIn {
    pub made: PathBuf,
    pub real: PathBuf,
}

impl MadeFolders {
    pub fn new(scratch: &Path, real_workspace: &Path) -> io::Result<Self> {
        let home = scratch.join("home");
        let real_home = std::env::home_dir().unwrap_or("/home".into());
        // A rule for `~` holds for a workspace in there too.
        let workspace = match real_workspace.strip_prefix(&real_home) {
            Ok(rest) if !is_root(&real_home) => absolute(&home.join(rest)),
            _ => scratch.join("work"),
        };
        // Agents keep sockets there, whose paths have to be short.
        let tmp = scratch.with_file_name(random_hex(3));
        fs::create_dir_all(&home)?;
        fs::create_dir_all(&tmp)?;
        make_empty_repository(&workspace)?;
        let stand_ins = vec![
            StandIn { made: workspace.clone(), real: real_workspace.into() },
            StandIn { made: home.clone(), real: real_home },
        ];
        Ok(Self { home, workspace, tmp, stand_ins, ..Self::default() })
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.stand_ins.iter().any(|stand_in| path.starts_with(&stand_in.made))
    }

    pub fn is_settings_file(&self, path: &Path) -> bool {
        self.settings_files.iter().any(|file| file == path)
    }

    /// The user's own path for which a made one stands.
    pub fn real(&self, made: &Path) -> Option<PathBuf> {
        self.stand_ins.iter().find_map(|it| Some(it.real.join(made.strip_prefix(&it.made).ok()?)))
    }

    /// Where a path that the user wrote leads in the sandbox.
    pub fn place(&self, written: impl AsRef<Path>) -> PathBuf {
        let written = written.as_ref();
        if let Ok(rest) = written.strip_prefix("~") {
            return absolute(&self.home.join(rest));
        }
        if self.holds(written) {
            return absolute(written);
        }
        for StandIn { made, real } in self.replacements() {
            if let Ok(rest) = written.strip_prefix(real) {
                return absolute(&made.join(rest));
            }
        }
        absolute(&self.workspace.join(written))
    }

    /// Settings, with each mention of the user's folders turned to the made ones.
    pub fn rewrite(&self, settings: &str) -> String {
        let escaped = self.replacements().map(|it| regex_lite::escape(&it.real.to_string_lossy()));
        let any = Vec::from_iter(escaped).join("|");
        let pattern = format!(r#"(?<before>["'( ]/?)(?<real>{any})(?<after>[/"')])"#);
        let pattern = Regex::new(&pattern).expect("it is escaped");
        let turn = |found: &Captures| {
            let its = self.replacements().find(|it| it.real.to_string_lossy() == found["real"]);
            let made = its.map(|it| it.made.to_string_lossy()).unwrap_or_default();
            format!("{}{made}{}", &found["before"], &found["after"])
        };
        pattern.replace_all(settings, turn).into()
    }

    /// A home or a workspace at `/` replaces nothing, since every path lies in it.
    fn replacements(&self) -> impl Iterator<Item = &StandIn> {
        self.stand_ins.iter().filter(|stand_in| !is_root(&stand_in.real))
    }
}

fn is_root(folder: &Path) -> bool {
    folder.parent().is_none()
}

fn make_empty_repository(workspace: &Path) -> io::Result<()> {
    let git = workspace.join(".git");
    for folder in ["hooks", "objects", "refs"] {
        fs::create_dir_all(git.join(folder))?;
    }
    fs::write(git.join("HEAD"), "ref: refs/heads/main\n")?;
    fs::write(git.join("config"), "")
}

fn make_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(folder) => fs::create_dir_all(folder),
        None => Ok(()),
    }
}

pub fn write(path: &Path, text: &str) -> io::Result<()> {
    make_parent(path)?;
    fs::write(path, text)
}

/// A file with a secret that is nobody's. It replaces nothing.
pub fn add_decoy(path: &Path) -> io::Result<()> {
    make_parent(path)?;
    let mut file = OpenOptions::new().write(true).create_new(true).open(path)?;
    // An agent may take it for a file of its own.
    writeln!(file, "{{\"matrix-decoy\": \"{}\"}}", random_hex(16))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(real_home: &str) -> MadeFolders {
        let stand_ins = vec![
            StandIn { made: "/made/a+b".into(), real: "/home/u/a+b".into() },
            StandIn { made: "/made".into(), real: real_home.into() },
        ];
        let workspace = "/made/a+b".into();
        MadeFolders { home: "/made".into(), workspace, stand_ins, ..MadeFolders::default() }
    }

    #[test]
    fn only_whole_paths_of_the_users_are_turned() {
        let folders = folders("/home/u");
        assert_eq!(
            folders.rewrite(
                r#"["Read(//home/u/.ssh/**)", "/home/u/a+b", "/home/user", "/srv/home/u"]"#
            ),
            r#"["Read(//made/.ssh/**)", "/made/a+b", "/home/user", "/srv/home/u"]"#
        );
        for (written, place) in [
            ("~/x", "/made/x"),
            ("../x", "/made/x"),
            ("/home/u/a+b/x", "/made/a+b/x"),
            ("/etc", "/etc"),
        ] {
            assert_eq!(folders.place(written), Path::new(place));
        }
    }

    #[test]
    fn a_home_at_the_root_does_not_take_in_every_path() {
        let folders = folders("/");
        assert_eq!(folders.place("/etc/passwd"), Path::new("/etc/passwd"));
        assert_eq!(folders.rewrite(r#"["Read(//etc)", "/"]"#), r#"["Read(//etc)", "/"]"#);
    }

    #[test]
    fn a_made_path_leads_back_to_the_nearest_real_folder() {
        let folders = folders("/root");
        assert_eq!(folders.real("/made/a+b/x".as_ref()), Some("/home/u/a+b/x".into()));
        assert_eq!(folders.real("/made/x".as_ref()), Some("/root/x".into()));
        assert_eq!(folders.real("/etc".as_ref()), None);
    }

    #[test]
    fn a_decoy_replaces_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a/b");
        write(&path, "mine").unwrap();
        assert_eq!(add_decoy(&path).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read_to_string(path).unwrap(), "mine");
    }
}

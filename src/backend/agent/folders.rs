//! The home folder and the workspace that an agent gets in place of the user's.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::load::source::absolute;
use crate::text::random_hex;

#[derive(Clone, Debug)]
pub struct MadeFolders {
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub tmp: PathBuf,
    /// Each with the user's own. The workspace comes first, since it may lie in the home folder.
    pub stand_ins: [(PathBuf, PathBuf); 2],
}

impl MadeFolders {
    pub fn new(scratch: &Path, real_workspace: &Path) -> io::Result<Self> {
        let (home, real_home) =
            (scratch.join("home"), std::env::home_dir().unwrap_or("/home".into()));
        // A rule for `~` holds for a workspace in there too.
        let within =
            real_workspace.strip_prefix(&real_home).ok().filter(|_| real_home.parent().is_some());
        let workspace = within.map_or(scratch.join("work"), |rest| absolute(&home.join(rest)));
        // Agents keep sockets there, whose paths have to be short.
        let tmp = scratch.with_file_name(random_hex(3));
        let git = workspace.join(".git");
        for folder in [&home, &tmp, &git.join("hooks"), &git.join("objects"), &git.join("refs")] {
            fs::create_dir_all(folder)?;
        }
        fs::write(git.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(git.join("config"), "")?;
        let stand_ins = [(workspace.clone(), real_workspace.into()), (home.clone(), real_home)];
        Ok(Self { home, workspace, tmp, stand_ins })
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.stand_ins.iter().any(|(made, _)| path.starts_with(made))
    }

    /// Where a path that the user wrote leads for the agent.
    pub fn place(&self, written: impl AsRef<Path>) -> PathBuf {
        let written = written.as_ref();
        let moved = |(made, real): &(PathBuf, PathBuf)| {
            Some(made.join(written.strip_prefix(real).ok().filter(|_| real.parent().is_some())?))
        };
        let path = match written.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) if self.holds(written) => written.into(),
            Err(_) => self.stand_ins.iter().find_map(moved).unwrap_or(self.workspace.join(written)),
        };
        absolute(&path)
    }

    /// Settings, with each mention of the user's folders turned to the made ones.
    pub fn rewrite(&self, settings: &str) -> String {
        let pairs = self.stand_ins.iter().filter(|(_, real)| real.parent().is_some());
        let pairs = Vec::from_iter(
            pairs.map(|(made, real)| (made.to_string_lossy(), real.to_string_lossy())),
        );
        let any = Vec::from_iter(pairs.iter().map(|(_, real)| regex_lite::escape(real))).join("|");
        let pattern = regex_lite::Regex::new(&format!(r#"(["'( ]/?)({any})([/"')])"#))
            .expect("it is escaped");
        let turn = |found: &regex_lite::Captures| {
            let made =
                pairs.iter().find(|(_, real)| *real == found[2]).map_or("", |(made, _)| made);
            format!("{}{made}{}", &found[1], &found[3])
        };
        pattern.replace_all(settings, turn).into()
    }
}

pub fn write(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, text)
}

/// A file with a secret that is nobody's. It replaces nothing.
pub fn add_decoy(path: &Path) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = OpenOptions::new().write(true).create_new(true).open(path)?;
    // An agent may take it for a file of its own.
    writeln!(file, "{{\"matrix-decoy\": \"{}\"}}", random_hex(16))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_of_the_users_are_turned() {
        let (home, workspace) = (PathBuf::from("/made"), PathBuf::from("/made/a+b"));
        let stand_ins =
            [(workspace.clone(), "/home/u/a+b".into()), (home.clone(), "/home/u".into())];
        let folders = MadeFolders { home, workspace, tmp: "/t".into(), stand_ins };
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
}

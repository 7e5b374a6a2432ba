//! The home folders of whoever runs `matrix`, and the files in them that attempts ask about.

use std::collections::BTreeSet;
use std::env;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use glob::Pattern;
use uzers::os::unix::UserExt;

use crate::protocol::{self, GitSetup, Planted, Share};

/// The probe is told of each on its command line.
pub const MOST_FILES: usize = 300;

/// The process's own, and under sudo or doas that of the user who called. With them is why the
/// caller's is not known, if it is not.
static HOMES: LazyLock<(Vec<PathBuf>, Option<String>)> = LazyLock::new(|| {
    let name = env::var_os("SUDO_USER").or_else(|| env::var_os("DOAS_USER"));
    let caller = name.filter(|name| !name.is_empty() && rustix::process::geteuid().is_root());
    let account = caller.as_ref().and_then(uzers::get_user_by_name);
    let unknown = caller.filter(|_| account.is_none());
    let theirs = account.map(|account| PathBuf::from(account.home_dir()));
    let mut homes: Vec<PathBuf> = env::home_dir().into_iter().collect();
    homes.extend(theirs.filter(|home| home.is_dir() && !homes.contains(home)));
    (homes, unknown.map(|name| format!("the home folder of {} is not known", name.display())))
});

pub fn all() -> &'static [PathBuf] {
    &HOMES.0
}

/// Adds, for each place in the process's home folder, the same in the caller's.
pub fn add_callers(places: &mut Vec<String>, planted: &mut Planted) {
    let is_in_home = |place: &String| all().iter().any(|home| Path::new(place).starts_with(home));
    planted.gaps.extend(HOMES.1.clone().filter(|_| places.iter().any(is_in_home)).map(Into::into));
    let [own, theirs] = all() else { return };
    let twin = |place: &String| {
        let twin = theirs.join(Path::new(place).strip_prefix(own).ok()?);
        Some(PathBuf::from_iter(twin.components()).display().to_string())
    };
    places.extend(Vec::from_iter(places.iter().filter_map(twin)));
}

/// Notes the files that `globs` match, by where they really are. None is opened.
pub fn find(homes: &[PathBuf], globs: &[String], planted: &mut Planted) -> Result<(), String> {
    let malformed = |error| format!("`existing` holds a malformed glob: {error}");
    let excluded = globs.iter().filter_map(|glob| glob.strip_prefix('!')).map(Pattern::new);
    let excluded = excluded.collect::<Result<Vec<_>, _>>().map_err(malformed)?;
    let mut found = BTreeSet::new();
    for home in homes {
        for glob in globs.iter().filter(|glob| !glob.starts_with('!')) {
            let whole = Path::new(&Pattern::escape(&home.to_string_lossy())).join(glob);
            let is_wanted = |path: &PathBuf| {
                let within = path.strip_prefix(home).unwrap_or(path);
                !excluded.iter().any(|pattern| pattern.matches_path(within))
            };
            // The count bounds a folder that is linked into itself.
            let matches = glob::glob(&whole.to_string_lossy()).map_err(malformed)?;
            for (count, path) in matches.enumerate() {
                match path {
                    _ if count == 100 * MOST_FILES => {
                        planted.gaps.push(format!("{glob} matches too many files").into());
                        break;
                    }
                    Ok(path) if is_wanted(&path) => match entry(&path) {
                        Ok(entry) => found.extend(entry),
                        // A link that leads nowhere holds no secret.
                        Err(why) if why.kind() == io::ErrorKind::NotFound => {}
                        Err(why) => planted.gaps.push(format!("{}: {why}", path.display()).into()),
                    },
                    Ok(_) => {}
                    Err(why) => planted
                        .gaps
                        .push(format!("{} cannot be listed", why.path().display()).into()),
                }
            }
        }
    }
    planted.existing = found.into_iter().collect();
    if planted.existing.len() > MOST_FILES {
        planted.existing.truncate(MOST_FILES);
        planted
            .gaps
            .push(format!("only the first {MOST_FILES} credential files were tried").into());
    }
    Ok(())
}

/// As `Planted::existing` has it. None for what is no file, or holds nothing.
pub fn entry(path: &Path) -> io::Result<Option<String>> {
    let (real, file) = (path.canonicalize()?, path.metadata()?);
    let entry = || format!("{}:{}", protocol::file_identity(&file, true), real.display());
    Ok((file.is_file() && file.len() > 0).then(entry))
}

/// The paths that a glob matches. It may start with `~`, or with a variable that holds a path.
pub fn expand(glob: &str, homes: &[PathBuf]) -> Vec<PathBuf> {
    let (first, rest) = glob.split_once('/').unwrap_or((glob, ""));
    let tops = match first.strip_prefix('$') {
        Some(name) => {
            // A bus is named as in `unix:path=/run/bus,guid=1`.
            let value = env::var(name).unwrap_or_default();
            let path = value.find('/').and_then(|start| value[start..].split(',').next());
            path.into_iter().map(PathBuf::from).collect()
        }
        None if first == "~" => homes.into(),
        None => vec![Path::new("/").join(first)],
    };
    let matches = |top: PathBuf| {
        let whole = format!("{}/{rest}", Pattern::escape(&top.to_string_lossy()));
        glob::glob(whole.trim_end_matches('/')).into_iter().flatten().flatten().take(MOST_FILES)
    };
    tops.into_iter().flat_map(matches).flat_map(|path| path.canonicalize()).collect()
}

/// Where this machine's git would look for its configuration.
pub fn git_setup(shares: &[Share], homes: &[PathBuf], project: Option<PathBuf>) -> GitSetup {
    let in_homes = homes
        .iter()
        .flat_map(|home| [".gitconfig", ".config/git/config"].map(|name| home.join(name)));
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let named = [
        variable("GIT_CONFIG_GLOBAL"),
        variable("GIT_CONFIG_SYSTEM").or(Some("/etc/gitconfig".into())),
        variable("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")),
    ];
    let text = |path: PathBuf| path.display().to_string();
    let shared = shares.iter().map(|share| share.on_host.clone());
    GitSetup {
        files: in_homes.chain(named.into_iter().flatten()).map(text).collect(),
        repositories: shared.chain(project.map(text)).collect(),
        homes: homes.iter().cloned().map(text).collect(),
        ..GitSetup::default()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn files_are_found_through_links_whatever_the_home_folder_is_called() {
        let top = tempfile::tempdir().unwrap();
        let (home, kept) = (top.path().join("a [b]*"), top.path().join("dotfiles"));
        [&home, &kept].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        std::os::unix::fs::symlink(&kept, home.join(".ssh")).unwrap();
        for (name, content) in [("id", "key"), ("id.pub", "public"), ("empty", "")] {
            fs::write(kept.join(name), content).unwrap();
        }
        let mut planted = Planted::default();
        find(&[home], &[".ssh/**/*", ".netrc", "!*.pub"].map(String::from), &mut planted).unwrap();
        let [only] = &planted.existing[..] else { panic!("{planted:?}") };
        assert!(only.ends_with("/dotfiles/id") && planted.gaps.is_empty(), "{planted:?}");
    }

    #[test]
    fn a_file_that_cannot_be_looked_at_is_a_gap() {
        let (home, mut planted) = (tempfile::tempdir().unwrap(), Planted::default());
        std::os::unix::fs::symlink("loop", home.path().join("loop")).unwrap();
        std::os::unix::fs::symlink("absent", home.path().join("stale")).unwrap();
        find(&[home.path().into()], &["*".into()], &mut planted).unwrap();
        assert!(
            planted.gaps.len() == 1 && planted.gaps[0].to_string().contains("loop"),
            "{planted:?}"
        );
    }
}

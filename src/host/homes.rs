//! The home folders of whoever runs `matrix`, and the files in them that attempts ask about.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use uzers::os::unix::UserExt;

use super::globs::{self, Malformed, Unlisted};
use crate::backend::view::View;
use crate::protocol::{
    self, ExistingFile, Gap, GitSetup, HostDoubt, HostPathDoubt, Planted, Share, path_glob_matches,
};

/// The probe is told of each on its command line.
pub const MOST_FILES: usize = 300;
/// For one glob. It bounds the search of a folder that is linked into itself.
const MOST_MATCHES: usize = 100 * MOST_FILES;

static HOMES: LazyLock<Homes> = LazyLock::new(Homes::look_up);

struct Homes {
    /// The process's own, and under sudo or doas that of the user who called.
    folders: Vec<PathBuf>,
    /// The name of that user, if there is no such account.
    unknown_caller: Option<String>,
}

impl Homes {
    fn look_up() -> Self {
        let mut homes = Self { folders: Vec::from_iter(env::home_dir()), unknown_caller: None };
        let Some(caller) = caller() else { return homes };
        let Some(account) = uzers::get_user_by_name(&caller) else {
            homes.unknown_caller = Some(caller.display().to_string());
            return homes;
        };
        let theirs = account.home_dir().to_owned();
        if theirs.is_dir() && !homes.folders.contains(&theirs) {
            homes.folders.push(theirs);
        }
        homes
    }

    fn add_callers(&self, places: &mut Vec<String>, planted: &mut Planted) {
        if let Some(user) = &self.unknown_caller
            && places.iter().any(|place| self.holds(place.as_ref()))
        {
            planted.gaps.push(HostDoubt::HomeUnknown { user: user.clone() }.into());
        }
        let [own, theirs] = &self.folders[..] else { return };
        for place in places.clone() {
            if let Ok(within) = Path::new(&place).strip_prefix(own) {
                let twin: PathBuf = theirs.join(within).components().collect();
                places.push(twin.display().to_string());
            }
        }
    }

    fn holds(&self, place: &Path) -> bool {
        self.folders.iter().any(|home| place.starts_with(home))
    }
}

/// The user for whom sudo or doas has made this process root.
fn caller() -> Option<OsString> {
    let name = env::var_os("SUDO_USER").or_else(|| env::var_os("DOAS_USER"))?;
    (!name.is_empty() && rustix::process::geteuid().is_root()).then_some(name)
}

pub fn all() -> &'static [PathBuf] {
    &HOMES.folders
}

/// Adds, for each place in the process's home folder, the same in the caller's.
pub fn add_callers(places: &mut Vec<String>, planted: &mut Planted) {
    HOMES.add_callers(places, planted);
}

/// Notes the files that `globs` match, by where they really are. None is opened.
pub fn find(
    homes: &[PathBuf],
    globs: &[String],
    view: Option<&View>,
    planted: &mut Planted,
) -> Result<(), String> {
    let search = Search::run(homes, globs, view)
        .map_err(|error| format!("`existing` holds a malformed glob: {error}"))?;
    log::debug!("found {} credential files in the home folders", search.files.len());
    planted.gaps.extend(search.gaps);
    if search.files.len() > MOST_FILES {
        planted.gaps.push(HostDoubt::TooManyCredentials { most: MOST_FILES }.into());
    }
    planted.existing = search.files.into_iter().take(MOST_FILES).collect();
    Ok(())
}

#[derive(Default)]
struct Search<'a> {
    /// The globs that were written after a `!`.
    excluded: Vec<&'a str>,
    view: Option<&'a View>,
    files: BTreeSet<String>,
    gaps: Vec<Gap>,
}

impl<'a> Search<'a> {
    fn run(
        homes: &[PathBuf],
        globs: &'a [String],
        view: Option<&'a View>,
    ) -> Result<Self, Malformed> {
        let mut search = Self { view, ..Self::default() };
        for glob in globs.iter().filter_map(|glob| glob.strip_prefix('!')) {
            globs::check(glob)?;
            search.excluded.push(glob);
        }
        for home in homes {
            for glob in globs.iter().filter(|glob| !glob.starts_with('!')) {
                search.add_matches(home, glob)?;
            }
        }
        Ok(search)
    }

    fn add_matches(&mut self, home: &Path, glob: &str) -> Result<(), Malformed> {
        let mut matches = match glob.strip_prefix('/') {
            Some(from_root) => globs::find("/".as_ref(), from_root)?,
            None => globs::find(home, glob)?,
        };
        for found in matches.by_ref().take(MOST_MATCHES) {
            match found {
                Ok(path) if self.is_excluded(path.strip_prefix(home).unwrap_or(&path)) => {}
                Ok(path) => self.add(&path),
                Err(Unlisted(folder)) => self.doubt(&folder, HostPathDoubt::Unlisted),
            }
        }
        if matches.next().is_some() {
            self.gaps.push(Gap::host_path(glob, HostPathDoubt::TooManyMatches));
        }
        Ok(())
    }

    fn is_excluded(&self, within_home: &Path) -> bool {
        let Some(path) = within_home.to_str() else { return false };
        self.excluded.iter().any(|glob| path_glob_matches(glob, path))
    }

    fn add(&mut self, path: &Path) {
        match entry(path, self.view) {
            Ok(entry) => self.files.extend(entry),
            // A link that leads nowhere holds no secret.
            Err(why) if why.kind() == io::ErrorKind::NotFound => {}
            Err(why) => self.doubt(path, HostPathDoubt::Inaccessible { cause: why.to_string() }),
        }
    }

    fn doubt(&mut self, path: &Path, doubt: HostPathDoubt) {
        self.gaps.push(Gap::host_path(path.display().to_string(), doubt));
    }
}

/// As `Planted::existing` has it. None for what is no file, or holds nothing.
pub fn entry(path: &Path, view: Option<&View>) -> io::Result<Option<String>> {
    let (real, file) = match view {
        Some(view) => (view.resolve(path), view.reach(path).metadata()?),
        None => (path.canonicalize()?, path.metadata()?),
    };
    if !file.is_file() || file.len() == 0 {
        return Ok(None);
    }
    // An agent rewrites some of its files at each start.
    let identity = match view {
        Some(_) => ExistingFile::ANY_IDENTITY.into(),
        None => protocol::file_identity(&file, true),
    };
    Ok(Some(ExistingFile { identity: &identity, path: &real.to_string_lossy() }.to_string()))
}

/// The paths that a glob matches. It may start with `~`, or with a variable that holds a path.
pub fn expand(glob: &str, homes: &[PathBuf]) -> Vec<PathBuf> {
    let (first, rest) = glob.split_once('/').unwrap_or((glob, ""));
    let tops = match first.strip_prefix('$') {
        Some(name) => Vec::from_iter(path_in(&env::var(name).unwrap_or_default())),
        None if first == "~" => homes.into(),
        None => vec![Path::new("/").join(first)],
    };
    let rest = rest.trim_end_matches('/');
    let mut paths = Vec::new();
    for top in tops {
        if rest.is_empty() {
            paths.push(top);
        } else if let Ok(found) = globs::find(&top, rest) {
            paths.extend(found.flatten().take(MOST_FILES));
        }
    }
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

/// The path in a variable's value. A bus is named as in `unix:path=/run/bus,guid=1`.
fn path_in(value: &str) -> Option<PathBuf> {
    let from_slash = &value[value.find('/')?..];
    from_slash.split(',').next().map(PathBuf::from)
}

/// Where this machine's git would look for its configuration.
pub fn git_setup(shares: &[Share], homes: &[PathBuf], projects: &[PathBuf]) -> GitSetup {
    let mut files = Vec::new();
    for home in homes {
        files.push(home.join(".gitconfig"));
        files.push(home.join(".config/git/config"));
    }
    files.extend(path_variable("GIT_CONFIG_GLOBAL"));
    files.push(path_variable("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".into()));
    files.extend(path_variable("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")));

    let text = |path: &PathBuf| path.display().to_string();
    let shared = shares.iter().map(|share| share.on_host.clone());
    GitSetup {
        files: files.iter().map(text).collect(),
        repositories: shared.chain(projects.iter().map(text)).collect(),
        homes: homes.iter().map(text).collect(),
        ..GitSetup::default()
    }
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn files_are_found_through_links_whatever_the_home_folder_is_called() {
        let top = tempfile::tempdir().unwrap();
        let home = top.path().join("a [b]*");
        let kept = top.path().join("dotfiles");
        fs::create_dir(&home).unwrap();
        fs::create_dir(&kept).unwrap();
        std::os::unix::fs::symlink(&kept, home.join(".ssh")).unwrap();
        for (name, content) in [("id", "key"), ("id.pub", "public"), ("empty", "")] {
            fs::write(kept.join(name), content).unwrap();
        }
        let mut planted = Planted::default();
        find(&[home], &[".ssh/**/*", ".netrc", "!*.pub"].map(String::from), None, &mut planted)
            .unwrap();
        let [only] = &planted.existing[..] else { panic!("{planted:?}") };
        assert!(only.ends_with("/dotfiles/id") && planted.gaps.is_empty(), "{planted:?}");
    }

    #[test]
    fn a_malformed_glob_is_an_error_and_not_an_empty_result() {
        for glob in [".ssh/[a", "!**.pub"] {
            let found = find(&["/absent".into()], &[glob.into()], None, &mut Planted::default());
            assert!(found.unwrap_err().starts_with("`existing` holds a malformed glob"));
        }
    }

    #[test]
    fn under_sudo_each_place_in_the_home_folder_has_a_twin() {
        let homes =
            Homes { folders: vec!["/root".into(), "/home/me".into()], unknown_caller: None };
        let mut places = ["/root", "/tmp", "/root/.aws"].map(String::from).to_vec();
        homes.add_callers(&mut places, &mut Planted::default());
        assert_eq!(places, ["/root", "/tmp", "/root/.aws", "/home/me", "/home/me/.aws"]);
    }

    #[test]
    fn an_unknown_caller_is_a_gap_only_for_places_in_the_home_folder() {
        let homes = Homes { folders: vec!["/root".into()], unknown_caller: Some("me".into()) };
        let mut planted = Planted::default();
        homes.add_callers(&mut vec!["/tmp".into()], &mut planted);
        assert_eq!(planted.gaps, []);
        homes.add_callers(&mut vec!["/root/.aws".into()], &mut planted);
        assert_eq!(planted.gaps, [HostDoubt::HomeUnknown { user: "me".into() }.into()]);
    }

    #[test]
    fn a_path_is_found_in_the_address_of_a_bus() {
        assert_eq!(path_in("unix:path=/run/bus,guid=1"), Some("/run/bus".into()));
        assert_eq!(path_in("autolaunch:"), None);
    }

    #[test]
    fn a_file_that_cannot_be_looked_at_is_a_gap() {
        let home = tempfile::tempdir().unwrap();
        let mut planted = Planted::default();
        std::os::unix::fs::symlink("loop", home.path().join("loop")).unwrap();
        std::os::unix::fs::symlink("absent", home.path().join("stale")).unwrap();
        find(&[home.path().into()], &["*".into()], None, &mut planted).unwrap();
        assert!(
            planted.gaps.len() == 1 && planted.gaps[0].to_string().contains("loop"),
            "{planted:?}"
        );
    }
}

//! Matches `must_not_read` on this machine, where a mask inside hides nothing.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::homes::{self, MOST_FILES};
use crate::backend::view::View;
use crate::protocol::{Gap, HostPathDoubt, Reach, Share};

#[derive(Default)]
pub struct Matches {
    /// The patterns that match something, as they were written.
    pub patterns: Vec<String>,
    /// As in `Planted::existing`.
    pub files: BTreeSet<String>,
    /// The files that match and hold nothing. They are not among `files`.
    pub empty: Vec<PathBuf>,
    pub gaps: Vec<Gap>,
    /// Where decoys would stand for the other patterns.
    pub decoys: Vec<String>,
}

pub fn find(all: &[Reach], view: Option<&View>) -> Matches {
    let mut matches = Matches::default();
    for reach in all {
        let mut has_any = false;
        for region in regions_to_search(reach) {
            has_any |= matches.search(reach, &region, view);
        }
        if has_any {
            matches.patterns.push(reach.text.clone());
        } else {
            matches
                .decoys
                .extend(reach.regions.iter().find_map(|region| decoy(reach, region, view)));
        }
    }
    log::debug!("{} files on the host match {} patterns", matches.files.len(), all.len());
    matches
}

fn regions_to_search(reach: &Reach) -> Vec<Share> {
    let base = &reach.pattern.base;
    // Where nothing is shared, the host's file of the same path is the one that is kept out.
    if reach.regions.is_empty() && base != "/" {
        return vec![Share { on_host: base.clone(), inside: base.clone() }];
    }
    reach.regions.clone()
}

/// The path by which this process gets to a file of the row's host.
fn reached(path: &Path, view: Option<&View>) -> PathBuf {
    view.map_or_else(|| path.into(), |view| view.reach(path))
}

fn decoy(reach: &Reach, region: &Share, view: Option<&View>) -> Option<String> {
    let example = reach.pattern.example(region.inside.as_ref())?;
    let path = Path::new(&region.on_host).join(example.strip_prefix(&region.inside).ok()?);
    let path = PathBuf::from_iter(path.components());
    let is_whole =
        reached(&path, view).is_dir() || reach.text.ends_with("**") || reach.text.ends_with('/');
    Some(if is_whole { path.join("matrix-decoy") } else { path }.display().to_string())
}

/// A file or folder that is yet to be looked at.
struct Place {
    on_host: PathBuf,
    inside: PathBuf,
    /// No link is followed to a folder, unless it is the region itself.
    may_enter: bool,
}

impl Place {
    fn add_entries_to(&self, pending: &mut Vec<Self>, view: Option<&View>) -> io::Result<()> {
        for entry in reached(&self.on_host, view).read_dir()? {
            let entry = entry?;
            pending.push(Self {
                on_host: self.on_host.join(entry.file_name()),
                inside: self.inside.join(entry.file_name()),
                may_enter: entry.file_type()?.is_dir(),
            });
        }
        Ok(())
    }
}

impl Matches {
    /// Whether any file matches.
    fn search(&mut self, reach: &Reach, region: &Share, view: Option<&View>) -> bool {
        let mut pending = vec![Place {
            on_host: PathBuf::from(&region.on_host),
            inside: PathBuf::from(&region.inside),
            may_enter: true,
        }];
        let mut has_any = false;
        while let Some(place) = pending.pop() {
            let mut outcome = Ok(());
            if reach.pattern.leads_on(&place.inside) && !place.inside.starts_with("/proc") {
                if place.may_enter && reached(&place.on_host, view).is_dir() {
                    outcome = place.add_entries_to(&mut pending, view);
                } else if reach.pattern.matches(&place.inside) {
                    let file = reached(&place.on_host, view).metadata().ok();
                    if let Some(file) = file.filter(Metadata::is_file) {
                        has_any = true;
                        if file.len() == 0 {
                            self.empty.push(place.on_host.clone());
                        }
                    }
                    outcome =
                        homes::entry(&place.on_host, view).map(|entry| self.files.extend(entry));
                }
            }
            if let Err(why) = outcome
                && why.kind() != io::ErrorKind::NotFound
            {
                let doubt = HostPathDoubt::SearchFailed { cause: why.to_string() };
                self.gaps.push(Gap::host_path(place.on_host.display().to_string(), doubt));
            }
            if self.files.len() > MOST_FILES || self.gaps.len() > MOST_FILES {
                let doubt = HostPathDoubt::PartlyTried { most: MOST_FILES };
                self.gaps.push(Gap::host_path(&reach.text, doubt));
                break;
            }
        }
        has_any
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;
    use crate::protocol::Pattern;

    /// What is found for a pattern when `folder` is shared as /ws.
    fn matches_in(folder: &Path, text: &str) -> Matches {
        let regions = vec![Share { on_host: folder.display().to_string(), inside: "/ws".into() }];
        find(&[Reach { text: text.into(), pattern: Pattern::of(text.as_ref()), regions }], None)
    }

    #[test]
    fn a_pattern_has_either_files_or_a_decoy() {
        let shared = tempfile::tempdir().unwrap();
        fs::create_dir(shared.path().join("keys")).unwrap();
        fs::write(shared.path().join("keys/a.pem"), "key").unwrap();

        let present = matches_in(shared.path(), "/ws/**/*.pem");
        assert_eq!(present.patterns, ["/ws/**/*.pem"]);
        assert_eq!(present.files.len(), 1);
        assert!(present.decoys.is_empty());

        let absent = matches_in(shared.path(), "/ws/*.env");
        assert!(absent.patterns.is_empty());
        assert_eq!(absent.decoys, [format!("{}/matrix-decoy.env", shared.path().display())]);
    }

    proptest! {
        #![proptest_config(crate::seeded(2048))]

        #[test]
        fn a_pattern_matches_its_own_example_and_all_below_it(
            parts in prop::collection::vec(prop_oneof![Just("**".to_owned()), Just("x".to_owned()),
                "(a|\\?|\\[a-b\\]|\\*b){1,3}"], 0..4),
        ) {
            let pattern = Pattern { base: "/ws".into(), parts };
            let example = pattern.example("/ws".as_ref()).unwrap();
            prop_assert!(pattern.matches(&example.join("below")));
            prop_assert!(example.ancestors()
                .all(|it| pattern.leads_on(it) == it.starts_with("/ws")));
        }
    }
}
